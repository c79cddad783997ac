"""Making a recipe from settings, and finding its columns in a table."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs import IMAGING_DEFINITIONS, CatalogError, Recipe, Roles, Table, View, exact_ids
from lupi_flows.errors import LupiError
from lupi_flows.fitting.settings import TrainSettings

ROW = "row"
MAX_FEATURES = 1_000
_SINGLE_PARTS = ("label", "vote_count", "weight", "group", "id", "magnitude")
_USUAL_IDS = ("dr7objid", "objid", "id", "name")


def training_recipe(
    table: Table, settings: TrainSettings, widen: bool = False
) -> tuple[Recipe, int | None]:
    """Take each column from the settings, or else from the catalogue.

    With `widen`, a catalogue offers all its spectral candidates. Also returns how many of the
    privileged columns to select.
    """
    roles = table.roles or Roles()
    label = None if settings.votes else settings.label or roles.label
    features = settings.features or roles.features
    for flag, value in (("--label or --votes", label or settings.votes), ("--features", features)):
        if not value:
            raise LupiError(f"give {flag}: {table.source} has {', '.join(table.columns[:40])}")
    privileged, select = settings.privileged, settings.select
    if privileged is None:
        privileged = roles.privileged
        if roles.privileged_candidates and (widen or select):
            privileged, select = roles.privileged_candidates, select or len(roles.privileged)
    for what, names in (("features", features), ("privileged columns", privileged)):
        if len(names) > MAX_FEATURES:
            raise LupiError(f"there are {len(names):,} {what}, and the limit is {MAX_FEATURES:,}")

    shared = ("votes", "vote_count", "weight", "group", "define", "where", "cleaning")
    recipe = Recipe(
        **{name: getattr(settings, name) for name in shared},
        features=features,
        privileged=privileged,
        label=label,
        magnitude=settings.magnitude or roles.magnitude,
        derive=IMAGING_DEFINITIONS,
    )
    view = View(table.schema, table.source, recipe)
    view.check_ranges(settings.cleaning)
    for name in recipe.define:
        view.add(name)  # a mistake in one that only a later table will use is still a mistake
    if recipe.magnitude is None and "mag_r" in map(str.lower, [*table.columns, *recipe.define]):
        recipe.magnitude = "mag_r"
    taken = {name.lower() for name in (*features, *privileged, label or "")}
    likely = [name for name in (roles.id, *_USUAL_IDS) if name and name.lower() not in taken]
    recipe.id = chosen_id(table, recipe, settings.id, likely, skip_spoiled=True)
    recipe = spelled(recipe, view)
    _refuse_double_parts(recipe)
    return recipe, select


def spelled(recipe: Recipe, view: View) -> Recipe:
    """Add a recipe's columns to a view, and spell them as it does."""
    changes: dict[str, object] = {
        part: view.add(name) for part in _SINGLE_PARTS if (name := getattr(recipe, part))
    }
    for part in ("features", "privileged"):
        changes[part] = list(dict.fromkeys(map(view.add, getattr(recipe, part))))
    changes["votes"] = {name: view.add(column) for name, column in recipe.votes.items()}
    return recipe.model_copy(update=changes)


def refuse_unused_definitions(given: Iterable[str], view: View, stored: Recipe) -> None:
    """A misspelt name would leave a model's own definition, or column, silently in force."""
    parts = [getattr(stored, part) or "" for part in _SINGLE_PARTS]
    parts += [*stored.privileged, *stored.votes.values(), *stored.define, *stored.define.values()]
    for name in given:
        named = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", " ".join(parts))
        if not named and name not in view.definitions_used:
            raise LupiError(
                f"--define {name} has no effect: the model needs {', '.join(stored.features)}; "
                "to carry a new column to a table of predictions, add it to --keep"
            )


def chosen_id(
    table: Table,
    recipe: Recipe,
    asked: str | None,
    likely: Iterable[str | None] = (),
    skip_spoiled: bool = False,
) -> str | None:
    """Give the column asked for, or the first likely one that identifies most of the first rows.

    None means that rows are numbered. IDs that a float has rounded are refused, or passed over.
    """
    unfiltered = recipe.model_copy(update={"where": None})
    if asked:
        view = View(table.schema, table.source, unfiltered)
        return None if asked == ROW and not view.has(ROW) else view.add(asked)
    for name in filter(None, likely if skip_spoiled else [*likely, *_USUAL_IDS]):
        view = View(table.schema, table.source, unfiltered)
        try:
            column = view.add(name) if view.has(name) else None
        except CatalogError:
            continue  # it is defined from columns that this table lacks
        if column is None:
            continue
        first = next(table.batches(view.inputs or table.columns[:1]), None)
        try:
            if first is None or _identifies(exact_ids(view.apply(first)[0][column], column)):
                return column
        except CatalogError as error:
            if not skip_spoiled:
                raise CatalogError(f"{error}; or number the rows with --id {ROW}") from None
    return None


def _identifies(ids: pa.Array) -> bool:
    if pa.types.is_string(ids.type):
        ids = pc.if_else(pc.equal(ids, ""), None, ids)
    distinct = pc.count_distinct(ids).as_py()
    return bool(2 * ids.null_count <= len(ids) and 100 * distinct >= len(ids))


def _refuse_double_parts(recipe: Recipe) -> None:
    parts: dict[str, str] = {}
    roles: Iterable[tuple[str, Iterable[str | None]]] = (
        ("the label", [recipe.label]),
        *((f"the votes for {name}", [column]) for name, column in recipe.votes.items()),
        ("the ID", [recipe.id]),
        ("a feature", recipe.features),
        ("privileged", recipe.privileged),
    )
    for part, names in roles:
        for name in filter(None, names):
            if parts.setdefault(name, part) != part:
                raise LupiError(f"column {name} cannot be both {parts[name]} and {part}")
