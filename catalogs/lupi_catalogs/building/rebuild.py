"""Making a catalogue again from its manifest, and saying how the two differ."""

import operator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.building.folder import settle
from lupi_catalogs.building.manifest import Manifest, read_manifest
from lupi_catalogs.errors import CatalogError, reading
from lupi_catalogs.formats.parquet.reader import ParquetTable
from lupi_catalogs.outputs.checksums import checksum
from lupi_catalogs.settings import Progress
from lupi_catalogs.tables.ids import joined_key, key_columns
from lupi_catalogs.tables.parquet import CATALOG_FILE
from lupi_catalogs.tables.table import read_whole


def rebuild_catalog(
    folder: Path,
    out: Path,
    progress: Progress = lambda step, done, total: None,
    **changes: object,
) -> list[str]:
    """Build the catalogue of `folder` again in `out`, and list the differences, if any.

    Parameters
    ----------
    folder : pathlib.Path
        Its manifest and ID list are enough; with catalog.parquet too, differences are given by
        column.
    out : pathlib.Path
        The folder for the new catalogue.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.
    **changes
        Replace recorded settings, such as the archive's address: `skyserver` or `service`. A
        manifest holds no password, so give the address again if it needs one.

    Returns
    -------
    list of str
    """
    folder, out = Path(folder), Path(out)
    if folder.resolve() == out.resolve():
        raise CatalogError(f"rebuild {folder} into another folder, so that the two can be compared")
    settle(folder)
    old = read_manifest(folder)
    changes = {name: value for name, value in changes.items() if value is not None}
    if strange := changes.keys() - dict(old.settings):
        raise CatalogError(f"{folder} was not made with a setting {min(strange)}")
    settings = old.settings.model_validate(old.settings.model_dump() | changes)
    new = settings.for_rebuild(folder).build(out, progress)

    differences = [
        f"{path} has changed"
        for path, digest in old.inputs.items()
        if new.inputs.get(path, digest) != digest
    ]
    table = folder / CATALOG_FILE
    if table.exists() and checksum(table) != old.files.get(CATALOG_FILE):
        differences.append(f"{table} has changed since it was written")
    if old.simulated != new.simulated:
        differences.append(f"only the {'old' if old.simulated else 'new'} catalogue is simulated")
    if old.content_hash != new.content_hash:
        with reading(str(folder)):
            differences += _row_differences(table, out / CATALOG_FILE, old, new)
    return differences


def _row_differences(old_file: Path, new_file: Path, old: Manifest, new: Manifest) -> list[str]:
    """Compare one column at a time, which bounds the memory."""
    if not old_file.exists():
        return [f"the rows differ: {old.rows:,} before, {new.rows:,} now"]

    def column(file: Path, name: str) -> pa.ChunkedArray:
        return pq.read_table(file, columns=[name])[name]

    # Rows are paired by ID where that names them, and otherwise by place.
    old_ids, new_ids = _distinct_ids(old_file), _distinct_ids(new_file)
    if old_ids is None or new_ids is None:
        old_ids, new_ids = pa.array(range(old.rows)), pa.array(range(new.rows))
    kept, stayed = pc.is_in(old_ids, new_ids), pc.is_in(new_ids, old_ids)
    partners = pc.index_in(old_ids.filter(kept), new_ids)
    differences = [
        f"{what} rows: {len(ids):,}, such as {ids[0]}"
        for what, ids in [
            ("lost", old_ids.filter(pc.invert(kept))),
            ("new", new_ids.filter(pc.invert(stayed))),
        ]
        if len(ids)
    ]
    if not old_ids.filter(kept).equals(new_ids.filter(stayed)):
        differences.append("the rows are in another order")
    for name in old.columns | new.columns:
        before, now = old.columns.get(name, "absent"), new.columns.get(name, "absent")
        if before != now:
            differences.append(f"column {name} was {before} and is {now}")
            continue
        then, since = column(old_file, name).filter(kept), column(new_file, name).take(partners)
        if then.equals(since):
            continue
        unequal = pc.coalesce(_unequal(then, since), pc.xor(then.is_null(), since.is_null()))
        if (first := pc.index(unequal, True).as_py()) < 0:
            continue
        differences.append(
            f"changed values of {name}: {pc.sum(unequal).as_py():,}, such as "
            f"{old_ids.filter(kept)[first]}: {then[first]} before, {since[first]} now"
        )
    return differences


def _distinct_ids(file: Path) -> pa.Array | None:
    table = ParquetTable(str(file))
    if not table.roles or not table.roles.id:
        return None
    ids = joined_key(read_whole(table, key_columns(table.roles.id, table.columns)), sentinels=[])
    return ids if pc.count_distinct(ids).as_py() == len(ids) else None


def _unequal(then: pa.ChunkedArray, since: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(then.type):
        return pa.array(map(operator.ne, then.to_pylist(), since.to_pylist()))
    if then.type != pa.float64():
        return pc.not_equal(then, since)
    # Logarithms and roots differ in the last bit between libraries and between processors.
    tolerance = pc.multiply(pc.add(pc.abs(then), 1), 1e-14)
    return pc.greater(pc.abs(pc.subtract(then, since)), tolerance)
