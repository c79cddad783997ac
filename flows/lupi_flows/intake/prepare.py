"""Preparing a table's rows: classes coded, groups and folds drawn, and all written to one file."""

import hashlib
import logging
import re
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs import Recipe
from lupi_core.arrays import Ints
from lupi_core.protocol.dataset import UNLABELLED
from lupi_core.protocol.splits import FEWEST_ROWS, fold_numbers
from lupi_core.seeds import seed_from
from lupi_flows.errors import LupiError
from lupi_flows.intake.account import account_of, selection_effect
from lupi_flows.intake.groups import group_numbers, repeats
from lupi_flows.intake.rows_file import BATCH_ROWS, LEARNED_FROM, RowsFile, matrix, matrix_column
from lupi_flows.intake.scan import Scan
from lupi_flows.intake.targets import sorted_classes, typed_classes
from lupi_flows.report.summary import Account, SelectionEffect

log = logging.getLogger(__name__)

_ROWS_FILE = re.compile(r"rows-[0-9a-f]{32}\.(arrow|parquet)(\.[0-9a-f]{12})?")


class Prepared(NamedTuple):
    file: RowsFile
    recipe: Recipe  # without the columns that proved useless
    account: Account
    selection: SelectionEffect | None
    fields: dict[str, pa.Field]  # how the table describes the file's id, ra and dec


def prepare(
    scan: Scan,
    temporary: Path,
    folder: str,
    *,
    seed: int,
    n_folds: int,
    classes: Sequence[Any] | None = None,
) -> Prepared:
    """Read a table, and write its rows under `folder`.

    To score a model, give its `classes`: then no column is dropped, and a class may be rare.
    """
    copy = temporary / "usable.arrows"
    scan.copy_to(copy)
    recipe, notes = scan.recipe, list[str]()
    _require_labelled_rows(scan)
    if classes is None:
        names = _classes_to_learn(scan)
        recipe, notes = _without_useless(scan)
        if recipe.features != scan.recipe.features:
            # A feature that is left out must have no say in which rows are usable.
            scan = scan.with_recipe(recipe)
            scan.copy_to(copy)
            _require_labelled_rows(scan)
            names = _classes_to_learn(scan)
    else:
        names = _known_classes(scan, classes)

    def column(name: str) -> pa.ChunkedArray:
        # Taking copies the column out of its batch, whose memory can then be freed.
        return pa.chunked_array([b[name].take(np.arange(len(b))) for b in _read(copy)])

    coded = (pc.index_in(b["label"], pa.array(names)).fill_null(UNLABELLED) for b in _read(copy))
    codes = np.concatenate([part.cast(pa.int8()).to_numpy() for part in coded])
    links = {
        part: repeats(column(part), recipe.cleaning.sentinels)
        for part in ("id", "group")
        if getattr(recipe, part)
    }
    group = group_numbers(list(links.values()), len(codes))
    if "id" in links and (n_repeats := links["id"].shape[1]):
        notes.append(f"{n_repeats:,} rows repeat an ID in {recipe.id}, and no split divides them")
    if classes is None and group is not None:
        _require_groups(codes, group, names, recipe)
    folds = fold_numbers(codes, n_folds, seed_from(seed, "held-out folds"), group).astype(np.int8)
    added = {"code": codes, "fold": folds} | ({} if group is None else {"group": group})
    path, content = _write(_final_batches(copy, scan, recipe, added), folder)
    copy.unlink()

    sizes = tuple(scan.class_sizes[name] for name in names)
    file = RowsFile(path, content, sizes, scan.counts["unlabelled"])
    typed = typed_classes(names) if classes is None else list(classes)
    described = {"id": recipe.id, **dict(zip(("ra", "dec"), scan.position, strict=False))}
    return Prepared(
        file,
        recipe,
        account_of(scan, recipe, file, typed, notes),
        selection_effect(scan, recipe, seed),
        {part: scan.view.field(name) for part, name in described.items() if name},
    )


def remove_other_rows_files(folder: Path, current: RowsFile) -> None:
    for file in folder.glob("rows-*"):
        if _ROWS_FILE.fullmatch(file.name) and current.content not in file.name:
            file.unlink()


def _require_labelled_rows(scan: Scan) -> None:
    if scan.class_sizes:
        return
    recipe, counts = scan.recipe, scan.counts
    if counts["read"] and counts["read"] == counts["filtered"]:
        raise LupiError(f"none of the {counts['read']:,} rows meets --where {recipe.where}")
    lacking = Counter[str]()
    for (name, _), count in scan.bad_values.items():
        lacking[name] += count * (name in recipe.features)
    worst = "".join(f"; {name} is bad in {n:,}" for name, n in (+lacking).most_common(1))
    target = f"a label in {recipe.label}" if recipe.label else "votes"
    raise LupiError(
        f"none of the {counts['read']:,} rows has both {target} and valid features{worst}"
    )


def _classes_to_learn(scan: Scan) -> list[str]:
    recipe, sizes = scan.recipe, scan.class_sizes
    names = sorted_classes(recipe.votes or sizes)
    if len(names) == 1:
        raise LupiError(f"{recipe.label} has only one class, {names[0]!r}; learning needs two")
    if small := [f"{name!r} has {sizes[name]}" for name in names if sizes[name] < FEWEST_ROWS]:
        if recipe.votes:
            raise LupiError(
                f"a class needs {FEWEST_ROWS} rows in which it has the most votes, but "
                f"{', '.join(small[:5])}; leave it out of --votes"
            )
        raise LupiError(
            f"a class of {recipe.label} needs {FEWEST_ROWS} usable rows to be split, but "
            f"{', '.join(small[:5])}; merge it with another or blank its labels"
        )
    return names


def _known_classes(scan: Scan, classes: Sequence[Any]) -> list[str]:
    names, recipe = list(map(str, classes)), scan.recipe
    if recipe.votes and sorted_classes(recipe.votes) != names:
        raise LupiError(f"--votes must name each of the model's classes: {', '.join(names)}")
    if strangers := sorted(set(scan.class_sizes) - set(names)):
        raise LupiError(
            f"{recipe.label} has {', '.join(map(repr, strangers[:5]))}, but the model knows only "
            f"{', '.join(names)}; rename classes with --define, or leave rows out with --where"
        )
    return names


def _without_useless(scan: Scan) -> tuple[Recipe, list[str]]:
    useless, given = scan.useless_columns(), scan.recipe
    kept = {
        part: [name for name in names if name not in useless]
        for part, names in (("features", given.features), ("privileged", given.privileged))
    }
    for part, names in kept.items():
        if not names and (lost := getattr(given, part)):
            reasons = "; ".join(f"{name} {useless[name]}" for name in lost[:5])
            raise LupiError(f"no column is left in --{part}: {reasons}")
    notes = [f"{name} {reason}, and is left out" for name, reason in useless.items()]
    return given.model_copy(update=kept), notes


def _require_groups(codes: Ints, group: Ints, names: list[str], recipe: Recipe) -> None:
    for code, name in enumerate(names):
        if (count := len(np.unique(group[codes == code]))) < FEWEST_ROWS:
            columns = " and ".join(filter(None, [recipe.group, recipe.id]))
            raise LupiError(
                f"a class must lie in {FEWEST_ROWS} groups to be split, but by {columns} "
                f"{name!r} lies in {count}; choose another --group, or --id row"
            )


def _read(copy: Path) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(copy)) as file:
        yield from pa.ipc.open_stream(file)


def _even_batches(copy: Path) -> Iterator[pa.RecordBatch]:
    """Yield batches of one size, so that sums over them do not depend on the table's files."""
    waiting: list[pa.RecordBatch] = []
    for batch in _read(copy):
        waiting.append(batch)
        if sum(map(len, waiting)) >= BATCH_ROWS:
            joined = batch if len(waiting) == 1 else pa.concat_batches(waiting)
            yield joined[:BATCH_ROWS]
            waiting = [joined[BATCH_ROWS:]] if len(joined) > BATCH_ROWS else []
    if sum(map(len, waiting)):
        yield pa.concat_batches(waiting)


def _final_batches(
    copy: Path, scan: Scan, recipe: Recipe, added: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    for number, batch in enumerate(_even_batches(copy)):
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        values = matrix(columns.pop("values"))
        del columns["label"]
        columns.pop("group", None)
        for part in ("features", "privileged"):
            if places := [scan.names.index(name) for name in getattr(recipe, part)]:
                columns[part] = values.take(places, axis=1)
        if recipe.votes:
            columns["votes"] = scan.vote_scale.evidence(matrix(columns["votes"]))
        rows = slice(number * BATCH_ROWS, (number + 1) * BATCH_ROWS)
        yield columns | {name: whole[rows] for name, whole in added.items()}


def _write(batches: Iterator[dict[str, Any]], folder: str) -> tuple[str, str]:
    """Write the file under the digest of what can be learned from it; return both."""
    storage, root = fsspec.core.url_to_fs(folder)
    storage.makedirs(root, exist_ok=True)
    partial, hasher = f"{root}/rows-{'0' * 32}.arrow.{uuid.uuid4().hex[:12]}", hashlib.sha256()
    with ExitStack() as stack:
        file, writer = stack.enter_context(storage.open(partial, "wb")), None
        for columns in batches:
            for name in (name for name in LEARNED_FROM if name in columns):
                values = np.ascontiguousarray(columns[name])
                hasher.update(f"{name}{values.shape}".encode())
                hasher.update(values.data)
                columns[name] = matrix_column(values) if values.ndim == 2 else values
            batch = pa.record_batch(columns)
            writer = writer or stack.enter_context(pa.ipc.new_file(file, batch.schema))
            writer.write_batch(batch)
    content = hasher.hexdigest()[:32]
    storage.mv(partial, f"{root}/rows-{content}.arrow")
    return f"{folder}/rows-{content}.arrow", content
