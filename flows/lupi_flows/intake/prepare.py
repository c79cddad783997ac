"""Preparing a table's rows: the target coded, groups and folds drawn, all written to one file."""

import hashlib
import re
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import fsspec
import numpy as np
import pyarrow as pa

from lupi_catalogs import Recipe, Table
from lupi_catalogs.tables.arrow_types import matrix, matrix_column
from lupi_catalogs.tables.ids import without_placeholders
from lupi_core.protocol.dataset import UNLABELLED
from lupi_core.protocol.splits import fold_numbers
from lupi_core.seeds import seed_from
from lupi_flows.errors import LupiError
from lupi_flows.intake.account import Account, account_of
from lupi_flows.intake.groups import blanks_as_nulls, group_numbers, repeats
from lupi_flows.intake.rows_file import BATCH_ROWS, INPUTS, LEARNED_FROM, RowsFile
from lupi_flows.intake.scan import Scan
from lupi_flows.targets import Target

if TYPE_CHECKING:
    from distributed import Client

_CODES_LISTED = 12
_ROWS_FILE = re.compile(r"rows-[0-9a-f]{32}\.(arrow|parquet)(\.[0-9a-f]{12})?")


class Prepared(NamedTuple):
    table: Table
    file: RowsFile
    recipe: Recipe  # without the columns that proved useless
    target: Target
    account: Account
    unlabelled: pa.Table  # a sample of the usable rows without a label
    fields: dict[str, pa.Field]  # how the table describes the file's id, ra and dec
    answered: list[int]  # the rows whose labels came from sheets


def prepare(
    scan: Scan,
    client: "Client | None",
    temporary: Path,
    folder: str,
    *,
    seed: int,
    n_folds: int,
    learning: bool,
) -> Prepared:
    """Read a table, and write its rows under `folder`.

    Unless they are for `learning`, no column is dropped, and a stratum may be rare.
    """
    copy = temporary / "usable"
    target = _scanned(scan, client, copy)
    recipe, notes = _without_useless(scan) if learning else (scan.recipe, [])
    if recipe.gap_names != scan.recipe.gap_names:
        # A feature that is left out must have no say in which rows are usable.
        scan = replace(scan, recipe=recipe)
        target = _scanned(scan, client, copy)
    notes = [*_codes_found(recipe), *notes] if learning else notes

    def column(name: str) -> pa.ChunkedArray:
        # Taking copies the column out of its batch, whose memory can then be freed.
        return pa.chunked_array([b[name].take(np.arange(len(b))) for b in _read(copy)])

    coded = (target.codes(batch["truth"]).fill_null(UNLABELLED) for batch in _read(copy))
    codes = np.concatenate([part.cast(pa.int8()).to_numpy() for part in coded])
    links = {
        part: repeats(known(column(part), recipe.cleaning.sentinels))
        for part, known in (("id", without_placeholders), ("group", blanks_as_nulls))
        if getattr(recipe, part)
    }
    group = group_numbers(list(links.values()), len(codes))
    if "id" in links and (n_repeats := links["id"].shape[1]):
        notes.append(f"{n_repeats:,} rows repeat an ID in {recipe.id}, and no split divides them")
    if learning:
        target.require_learnable(codes, group, recipe)
    folds = fold_numbers(codes, n_folds, seed_from(seed, "held-out folds"), group).astype(np.int8)
    added = {"code": codes, "fold": folds} | ({} if group is None else {"group": group})
    if scan.answers and (chosen := scan.answers.at(column("row").to_numpy())[1]).any():
        n_usable = scan.counts["labelled"] + scan.counts["unlabelled"] + scan.counts["unused"]
        added["stands_for"] = scan.answers.stands_for(chosen, codes != UNLABELLED, n_usable)
        notes.append(
            f"the model chose {chosen.sum():,} of the labelled rows, so in scores each counts "
            "only for itself, and the others for the rest of the table"
        )
    teaching = [scan.recipe.privileged.index(name) for name in recipe.privileged]
    path, content = _write(_final_batches(copy, target, teaching, added), folder)
    shutil.rmtree(copy)

    sizes = np.bincount(codes[codes != UNLABELLED], minlength=len(target.strata))
    file = RowsFile(path, content, tuple(sizes.tolist()), scan.counts["unlabelled"])
    described = {"id": recipe.id, **dict(zip(("ra", "dec"), scan.position, strict=False))}
    return Prepared(
        scan.table,
        file,
        recipe,
        target,
        account_of(scan, recipe, target, file, notes, learning),
        scan.unlabelled.table(),
        {part: scan.view.field(name) for part, name in described.items() if name},
        scan.answers.rows.tolist() if scan.answers else [],
    )


def remove_other_rows_files(folder: Path, current: list[RowsFile]) -> None:
    for file in folder.glob("rows-*"):
        if _ROWS_FILE.fullmatch(file.name) and not any(c.content in file.name for c in current):
            file.unlink()


def _scanned(scan: Scan, client: "Client | None", copy: Path) -> Target:
    """Copy the usable rows, and let the target survey them."""
    scan.copy_to(copy, client)
    if scan.counts["labelled"]:
        return scan.target.described_by(scan.view, scan.recipe).surveyed(_read(copy), scan.recipe)
    recipe, counts = scan.recipe, scan.counts
    if counts["read"] and counts["read"] == counts["filtered"]:
        raise LupiError(f"none of the {counts['read']:,} rows meets --where {recipe.where}")
    lacking = Counter[str]()
    for (name, _), count in scan.bad_values.items():
        lacking[name] += count * (name in recipe.gap_names)
    worst = "".join(f"; {name} is bad in {n:,}" for name, n in (+lacking).most_common(1))
    raise LupiError(
        f"none of the {counts['read']:,} rows has both a label in {scan.target.name(recipe)} and "
        f"valid features{worst}"
    )


def _without_useless(scan: Scan) -> tuple[Recipe, list[str]]:
    useless, given = scan.useless_columns(), scan.recipe
    repeats = dict.fromkeys(scan.repeating_bands(), "as a feature only repeats the bands")
    bands = {band: error for band, error in given.bands.items() if band not in useless}
    useless = repeats | useless
    kept: dict[str, Any] = {
        part: [name for name in names if name not in useless]
        for part, names in (("features", given.features), ("privileged", given.privileged))
    }
    for part, names in kept.items():
        if not (names or (bands and part == "features")) and (lost := getattr(given, part)):
            reasons = "; ".join(f"{name} {useless[name]}" for name in lost[:5])
            raise LupiError(f"no column is left in --{part}: {reasons}")
    notes = [f"{name} {reason}, and is left out" for name, reason in useless.items()]
    kept["mags" if given.mags else "fluxes"] = bands
    return given.model_copy(update=kept), notes


def _codes_found(recipe: Recipe) -> Iterator[str]:
    found = [
        f"{name} is {code} in {count:,} row{'s' * (count > 1)}"
        for name, column in recipe.cleaning.columns.items()
        for code, count in column.found.items()
    ]
    if found:
        more = f", and {len(found) - _CODES_LISTED:,} more" if len(found) > _CODES_LISTED else ""
        limits = ", or as an upper limit where a magnitude is undetected" if recipe.mags else ""
        yield (
            f"{', '.join(found[:_CODES_LISTED])}{more}. Such a code stands apart from the real "
            f"values, and is read as missing{limits}; if it is real, give a --range that holds it"
        )


def _read(copy: Path) -> Iterator[pa.RecordBatch]:
    for path in sorted(copy.iterdir()):
        with pa.memory_map(str(path)) as file:  # so that a column which is not used is not read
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
    copy: Path, target: Target, teaching: list[int], added: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    """`teaching` gives the places of the privileged columns to keep."""
    for number, batch in enumerate(_even_batches(copy)):
        kept = (name for name in batch.schema.names if name not in ("truth", "group"))
        columns = {name: batch[name] for name in kept} | target.coded(batch)
        columns |= {name: matrix(batch[name]) for name in (*INPUTS, "spectra") if name in columns}
        if teaching:
            columns["privileged"] = matrix(batch["privileged"]).take(teaching, axis=1)
        rows = slice(number * BATCH_ROWS, (number + 1) * BATCH_ROWS)
        yield columns | {name: whole[rows] for name, whole in added.items()}


def _write(batches: Iterator[dict[str, Any]], folder: str) -> tuple[str, str]:
    """Write the file under the digest of what can be learned from it; return both."""
    storage, root = fsspec.core.url_to_fs(folder)
    storage.makedirs(root, exist_ok=True)
    partial, hasher = f"{root}/rows-{'0' * 32}.arrow.{uuid.uuid4().hex[:12]}", hashlib.sha256()
    with ExitStack() as stack:
        file, writer = stack.enter_context(storage.open(partial, "wb")), None
        hashing = stack.enter_context(ThreadPoolExecutor(1))  # while the batch is written
        for columns in batches:
            for name in (name for name in LEARNED_FROM if name in columns):
                values = np.ascontiguousarray(columns[name])
                for part in (f"{name}{values.shape}".encode(), values.data):
                    hashed = hashing.submit(hasher.update, part)
                columns[name] = matrix_column(values) if values.ndim == 2 else values
            batch = pa.record_batch(columns)
            writer = writer or stack.enter_context(pa.ipc.new_file(file, batch.schema))
            writer.write_batch(batch)
            hashed.result()
    content = hasher.hexdigest()[:32]
    storage.mv(partial, f"{root}/rows-{content}.arrow")
    return f"{folder}/rows-{content}.arrow", content
