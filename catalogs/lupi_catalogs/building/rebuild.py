"""Making a catalogue again from its manifest, and saying how the two differ."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.building.folder import IDS_FILE, settle
from lupi_catalogs.building.importing import import_catalog
from lupi_catalogs.building.manifest import Manifest, read_manifest
from lupi_catalogs.errors import CatalogError, reading
from lupi_catalogs.outputs.checksums import checksum
from lupi_catalogs.sdss.archive.fetcher import Progress
from lupi_catalogs.sdss.build import build_catalog
from lupi_catalogs.settings import CatalogSettings, ImportSettings
from lupi_catalogs.tables.parquet import CATALOG_FILE


def rebuild_catalog(
    folder: Path,
    out: Path,
    progress: Progress = lambda step, done, total: None,
    *,
    skyserver: str | None = None,
    min_interval: float | None = None,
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
    skyserver : str, optional
        Replaces the recorded URL.
    min_interval : float, optional
        Replaces the recorded seconds between requests.

    Returns
    -------
    list of str
    """
    folder, out = Path(folder), Path(out)
    if folder.resolve() == out.resolve():
        raise CatalogError(f"rebuild {folder} into another folder, so that the two can be compared")
    settle(folder)
    old = read_manifest(folder)
    if isinstance(old.settings, ImportSettings):
        new = import_catalog(old.settings, out)
    else:
        changes: dict[str, object] = {"skyserver": skyserver, "min_interval": min_interval}
        settings = old.settings.model_dump() | {k: v for k, v in changes.items() if v is not None}
        if old.settings.ids:
            settings |= {"ids": folder / IDS_FILE, "id_column": None}
        new = build_catalog(CatalogSettings.model_validate(settings), out, progress)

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

    if isinstance(old.settings, CatalogSettings):
        old_ids, new_ids = column(old_file, "dr7objid"), column(new_file, "dr7objid")
    else:
        old_ids, new_ids = pa.array(range(old.rows)), pa.array(range(new.rows))
    kept, stayed = pc.is_in(old_ids, new_ids), pc.is_in(new_ids, old_ids)
    differences = [
        f"{what} rows: {len(ids):,}, such as {ids[0]}"
        for what, ids in [
            ("lost", old_ids.filter(pc.invert(kept))),
            ("new", new_ids.filter(pc.invert(stayed))),
        ]
        if len(ids)
    ]
    for name in old.columns | new.columns:
        before, now = old.columns.get(name, "absent"), new.columns.get(name, "absent")
        if before != now:
            differences.append(f"column {name} was {before} and is {now}")
            continue
        then, since = column(old_file, name).filter(kept), column(new_file, name).filter(stayed)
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


def _unequal(then: pa.ChunkedArray, since: pa.ChunkedArray) -> pa.ChunkedArray:
    if then.type != pa.float64():
        return pc.not_equal(then, since)
    # Logarithms and roots differ in the last bit between libraries and between processors.
    tolerance = pc.multiply(pc.add(pc.abs(then), 1), 1e-14)
    return pc.greater(pc.abs(pc.subtract(then, since)), tolerance)
