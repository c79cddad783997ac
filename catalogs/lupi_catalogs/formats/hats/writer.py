"""A HATS catalogue with the partitions of another, each written by its own worker."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.hats.reader import (
    PARTITIONS_FILE,
    PROPERTIES_FILES,
    Hats,
    parse_properties,
    partition_path,
)
from lupi_catalogs.formats.parquet.writer import write_batches
from lupi_catalogs.formats.plain_columns import stored_schema
from lupi_catalogs.outputs.atomic import replacing
from lupi_catalogs.outputs.ledger import LEDGER, Ledger, files_in
from lupi_catalogs.tables.table import Table
from lupi_catalogs.urls import redact

_RELEASED_FILE = re.compile(
    r"(hats\.)?properties|partition_info\.csv"
    r"|dataset/(_(common_)?metadata|Norder=\d+/Dir=\d+/Npix=\d+\.parquet)"
)
_INHERITED = ("hats_col_healpix", "hats_col_healpix_order", "hats_max_rows", "hats_frame")
_OF_A_MARGIN = ("hats_margin_threshold", "hats_primary_table_url")
_SKY_MAP_ORDER = 8  # pixels of 14 arcminutes, in 3 MB


def write_partition(
    folder: Path, partition: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> None:
    """Write one `Piece.partition`, whole or not at all. Writing it again replaces it.

    The schema must include the input's `hats.carried`. The batches are read once.
    """
    with replacing(folder / partition) as temporary:
        write_batches(temporary, stored_schema(schema), batches, statistics=True)


def finish_catalog(
    folder: Path,
    source: Table,
    schema: pa.Schema,
    notes: dict[str, Any],
    name: str,
    checksums: dict[str, str] | None = None,
) -> None:
    """Write the files that describe a catalogue, from its partitions' footers and spatial index.

    Partitions that the HATS catalogue `source` lacks, and unfinished ones, are removed. Each note
    becomes a property `lupi_NAME`. The folder may be renamed afterwards.
    """
    if source.hats is None:
        raise CatalogError(f"{source.source} is not a HATS catalogue, so it has no partitions")
    if lacking := [column for column in source.hats.carried if column not in schema.names]:
        raise CatalogError(f"a HATS catalogue must keep the column {lacking[0]}")
    pixels, dataset = source.hats.pixels, folder / "dataset"
    files = [folder / partition_path(pixel) for pixel in pixels]
    for stale in {folder / name for name in files_in(folder)}.difference(files):
        stale.unlink()

    footers = [pq.read_metadata(file) for file in files]
    for file, footer in zip(files, footers, strict=True):
        footer.set_file_path(file.relative_to(dataset).as_posix())
    pq.write_metadata(stored_schema(schema), dataset / "_common_metadata")
    pq.write_metadata(stored_schema(schema), dataset / "_metadata", footers)
    lines = ["Norder,Npix", *(f"{order},{number}" for order, number in pixels)]
    (folder / PARTITIONS_FILE).write_text("\n".join(lines) + "\n")

    theirs = source.hats.properties
    kind = theirs.get("dataproduct_type")
    if kind == "margin":
        own: dict[str, Any] = {key: redact(theirs.get(key, "")) for key in _OF_A_MARGIN}
    else:
        own = _write_sky_map(folder, files, source.hats)
    properties = {
        "obs_collection": name,
        "dataproduct_type": kind if kind in ("margin", "source") else "object",
        **own,
        "hats_nrows": sum(footer.num_rows for footer in footers),
        **dict(zip(("hats_col_ra", "hats_col_dec"), source.hats.position or (), strict=False)),
        **{key: theirs[key] for key in _INHERITED if key in theirs},
        "hats_npix_suffix": ".parquet",
        "hats_order": max(order for order, _ in pixels),
        "moc_sky_fraction": f"{sum(1 / (12 * 4**order) for order, _ in pixels):.5f}",
        "hats_builder": f"lupi v{version('lupi')}",
        "hats_creation_date": datetime.now(UTC).strftime("%Y-%m-%dT%H:%MUTC"),
        "hats_estsize": sum(file.stat().st_size for file in files) // 1024,
        "hats_version": theirs.get("hats_version", "v0.1"),
        **{"lupi_" + re.sub(r"^lupi_|\W", "", key): value for key, value in notes.items()},
    }
    text = "".join(f"{key}={_escaped(str(value))}\n" for key, value in properties.items())
    for file_name in PROPERTIES_FILES:
        (folder / file_name).write_text(f"#HATS catalog\n{text}", encoding="ascii")
    Ledger(folder).record_all(checksums)


def _write_sky_map(folder: Path, files: list[Path], hats: Hats) -> dict[str, int]:
    """Count the rows in each HEALPix pixel, if they have a spatial index; give the properties."""
    from astropy.io import fits

    if not hats.index:
        return {}
    order = min(_SKY_MAP_ORDER, finest := int(hats.properties.get("hats_col_healpix_order", 29)))
    counts = np.zeros(12 * 4**order, np.int32)
    for file in files:
        pixels = pq.ParquetFile(file).read([hats.index])[0].drop_null().to_numpy()
        np.add.at(counts, pixels >> 2 * (finest - order), 1)
    table = fits.BinTableHDU(counts.view([("T", np.int32)]))
    table.header.update(PIXTYPE="HEALPIX", ORDERING="NESTED", COORDSYS="CEL", NSIDE=2**order)
    table.header.update(INDXSCHM="IMPLICIT", FIRSTPIX=0, LASTPIX=len(counts) - 1)
    for name in ("skymap.fits", "point_map.fits"):  # LSDB takes the coverage from the second.
        table.writeto(folder / name)
    return {"hats_skymap_order": order}


def require_replaceable(folder: Path) -> None:
    """Refuse a folder that holds anything but a catalogue as lupi wrote it."""
    ledger, names = Ledger(folder), [name for name in files_in(folder) if name != LEDGER]
    if not ledger.sums and PROPERTIES_FILES[0] in names:
        builder = parse_properties((folder / PROPERTIES_FILES[0]).read_bytes()).get("hats_builder")
        if builder in ("lupi v0.1.0", "lupi v0.2.0"):  # which kept no ledger
            ledger.adopt(filter(_RELEASED_FILE.fullmatch, names))
    ledger.require_free([*names, PARTITIONS_FILE])


def _escaped(text: str) -> str:
    """Escape as a Java properties file does, in units of UTF-16."""

    def escape(found: re.Match[str]) -> str:
        units = found[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
        return "".join(f"\\u{unit}" for unit in units)

    return re.sub(r"[^ -~]|\\", escape, text)
