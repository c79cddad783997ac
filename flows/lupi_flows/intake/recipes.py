"""Making a recipe from settings, and finding its columns in a table."""

import logging
import re
from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa

from lupi_catalogs import CatalogError, Recipe, Table, View, exact_ids, known_roles
from lupi_catalogs.flags import all_of
from lupi_catalogs.recipe.missing import LearnedCleaning
from lupi_catalogs.recipe.roles import BAND_ROLES, ColumnRoles
from lupi_catalogs.recipe.units import factor_between, unit_of
from lupi_catalogs.tables.id_columns import PLAIN_IDS, id_columns, identifies, names_objects
from lupi_catalogs.tables.ids import without_placeholders
from lupi_catalogs.tables.names import elements_of
from lupi_catalogs.tables.table import Roles
from lupi_flows.errors import LupiError
from lupi_flows.intake.settings import RecipeSettings
from lupi_flows.targets import KINDS, kind_of

log = logging.getLogger(__name__)

ROW = "row"
MAX_FEATURES = 1_000
FEWEST_PIXELS = 41


def training_recipe(
    table: Table, settings: RecipeSettings, widen: bool = False, own_bands: bool = False
) -> tuple[Recipe, int | None]:
    """Take each column from the settings, or else from the catalogue.

    With `widen`, a catalogue offers all its spectral candidates, and with `own_bands` its bands.
    Also returns how many of the privileged columns to select. The table's codes are not yet known.
    """
    roles = known_roles(table)
    recipe = Recipe(**settings.model_dump(include={*ColumnRoles.model_fields}, exclude_none=True))
    if not _names_target(settings) and roles.votes:
        recipe.votes, recipe.vote_count = roles.votes, roles.vote_count
    elif not _names_target(settings):
        recipe.label = roles.label
    if own_bands and roles.mags and not (recipe.bands or settings.features):
        recipe.mags, roles = dict(roles.mags), _beside_bands(roles)
        settings = settings.model_copy(update={"features": roles.features})
    features = settings.features or ([] if recipe.bands else roles.features)
    has_target = getattr(recipe, kind_of(recipe).roles[0])
    for flag, value in (
        ("--quantity, --label or --votes", has_target),
        ("--mags, --fluxes or --features", features or recipe.bands),
    ):
        if not value:
            raise LupiError(f"give {flag}: {table.source} has {', '.join(table.columns[:40])}")
    privileged, select = settings.privileged, settings.select
    if privileged is None:
        privileged = roles.privileged
        if roles.privileged_candidates and (widen or select):
            privileged, select = roles.privileged_candidates, select or len(roles.privileged)
    # A short array, such as a line's five measures, is so many columns and no spectrum.
    parts = ((name, elements_of(name, table.columns)) for name in privileged)
    privileged = [
        n for name, own in parts for n in (own if 0 < len(own) < FEWEST_PIXELS else [name])
    ]
    for what, names in (("features", features), ("privileged columns", privileged)):
        if len(names) > MAX_FEATURES:
            raise LupiError(f"there are {len(names):,} {what}, and the limit is {MAX_FEATURES:,}")

    recipe.features, recipe.privileged, recipe.derive = features, privileged, roles.derive
    recipe.define, recipe.where = settings.define, settings.where
    recipe.cleaning = LearnedCleaning(sentinels=[], ranges=roles.ranges).joined_with(
        settings.cleaning
    )
    recipe.magnitude = recipe.magnitude or roles.magnitude or usual_magnitude(table, recipe)
    view = View(table.schema, table.source, recipe)
    view.check_ranges(settings.cleaning, known=roles.ranges)
    for name in recipe.define:
        view.add(name)  # a mistake in one that only a later table will use is still a mistake
    recipe.id = chosen_id(table, recipe, settings.id, [roles.id], skip_spoiled=True)
    recipe = recipe.renamed(view.add)
    # A later table may lack a column that the recipe uses, but needs no other formula.
    used = {name.lower() for name in (*view.inputs, *view.definitions_used)}
    recipe.derive = {name: sql for name, sql in roles.derive.items() if name.lower() in used}
    _refuse_double_parts(recipe)
    if select and (arrays := list(filter(view.is_array, recipe.privileged))):
        raise LupiError(f"--select chooses among columns, but {arrays[0]} holds whole spectra")
    recipe.band_scales = _band_scales(view, recipe)
    return on_fair_sample(table, recipe), select


def _band_scales(view: View, recipe: Recipe) -> dict[str, float]:
    """Give the factors that put stated units into microjanskys or magnitudes, if they are not 1."""
    wanted, scales = "uJy" if recipe.fluxes else "mag", dict[str, float]()
    for band, error in recipe.bands.items():
        units = {name: unit_of(view.field(view.add(name))) for name in (band, error) if name}
        scale = (units[band] and factor_between(units[band], wanted)) or 1.0
        scales[band] = scale
        if error:
            relative = all(units.values()) and factor_between(units[error], units[band])
            scales[error] = scale * (relative or 1.0)
    return {name: scale for name, scale in scales.items() if scale != 1}


def _names_target(settings: RecipeSettings) -> bool:
    return any(getattr(settings, kind.roles[0]) for kind in KINDS)


def on_fair_sample(table: Table, recipe: Recipe) -> Recipe:
    """Keep to a catalogue's random sample, if the recipe reads the catalogue's own votes."""
    roles = known_roles(table)
    if not (roles.fair and {*recipe.votes.values()} & {*roles.votes.values()}):
        return recipe
    return recipe.model_copy(update={"where": all_of([recipe.where, roles.fair])})


def on_own_labels(table: Table, recipe: Recipe, settings: RecipeSettings) -> Recipe:
    """Give the recipe for a catalogue's labels, if `recipe` took its votes without being asked."""
    roles = known_roles(table)
    if _names_target(settings) or not (roles.votes and roles.label):
        return recipe
    # The rows that only the random sample brought in are not to teach either.
    where = all_of([settings.where, roles.fair and f"{roles.label} IS NOT NULL"])
    changes: dict[str, object] = {"label": roles.label, "votes": {}, "vote_count": None}
    return recipe.model_copy(update=changes | {"where": where})


def caution_for(table: Table, recipe: Recipe) -> str | None:
    """Say why scores flatter a model, if it meets only the easy rows of a catalogue."""
    roles = known_roles(table)
    easy = not roles.votes if recipe.votes else recipe.label and recipe.label == roles.label
    return roles.caution if easy else None


def _beside_bands(roles: Roles) -> Roles:
    """Drop a catalogue's own colours. A later table may lack what its features do not need."""

    def words(name: str) -> set[str]:
        return set(re.findall(r"\w+", roles.derive.get(name, name)))

    features = [name for name in roles.features if not words(name) <= {*roles.mags}]
    optional = {*roles.mags, *roles.mags.values()}.difference(*map(words, roles.features))
    derive = dict.fromkeys(sorted(optional), "NULL") | roles.derive
    return roles.model_copy(update={"features": features, "derive": derive})


def usual_magnitude(table: Table, recipe: Recipe) -> str | None:
    with suppress(CatalogError):
        return View(table.schema, table.source, recipe).add("mag_r")
    return recipe.input_names[0] if recipe.mags else None


def refuse_unused_definitions(given: Iterable[str], view: View, stored: Recipe) -> None:
    """A misspelt name would leave a model's own definition, or column, silently in force."""
    parts = [*(name for _, name in stored.columns()), *stored.define, *stored.define.values()]
    for name in given:
        named = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", " ".join(parts))
        if not named and name not in view.definitions_used:
            raise LupiError(
                f"--define {name} has no effect: the model needs {', '.join(stored.needed)}; "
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
    stated = list(filter(None, likely))
    defined = [pa.field(name, pa.null()) for name in recipe.define if name not in table.columns]
    fields = {field.name: field for field in (*defined, *table.schema)}
    roles = (kind_of(recipe).roles[0], "features", "privileged")
    taken = {name.lower() for _, name in recipe.columns(roles)}
    for name in dict.fromkeys([*stated, *id_columns(pa.schema(fields.values()))]):
        view = View(table.schema, table.source, unfiltered)
        try:
            column = view.add(name) if view.has(name) and name.lower() not in taken else None
        except CatalogError:
            continue  # it is defined from columns that this table lacks
        if column is None:
            continue
        first = next(table.batches(view.inputs or table.columns[:1]), None)
        if first is None:
            return column
        says_so = name in stated or name not in fields or names_objects(fields[name])
        try:
            ids = exact_ids(view.apply(first)[0][column], column)
        except CatalogError as error:
            if not skip_spoiled and (name in stated or name.lower() in PLAIN_IDS):
                raise CatalogError(f"{error}; or number the rows with --id {ROW}") from None
            log.warning("%s is not used as the ID: %s", column, error)
            continue
        if identifies(without_placeholders(ids, recipe.cleaning.sentinels), says_so):
            return column
    return None


def _exclusive_roles(recipe: Recipe) -> tuple[str, ...]:
    return kind_of(recipe).roles[0], "id", *BAND_ROLES, "features", "privileged"


def _refuse_double_parts(recipe: Recipe) -> None:
    words = {"id": "the ID", "features": "a feature", "privileged": "privileged"}
    words |= dict.fromkeys(BAND_ROLES, "a feature")  # one that repeats a band is left out later
    parts: dict[str, str] = {}
    for role, name in recipe.columns(_exclusive_roles(recipe)):
        part = words.get(role, f"the {role}")
        if name in parts and not parts[name] == part == "a feature":
            raise LupiError(f"column {name} cannot be both {parts[name]} and {part}")
        parts[name] = part
