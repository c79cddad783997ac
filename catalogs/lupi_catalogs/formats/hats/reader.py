"""HATS catalogues and collections, read as their properties say.

References
----------
Caplar et al. (2025), "Using LSDB to enable large-scale catalog distribution, cross-matching, and
analytics", arXiv:2501.02103.
"""

import csv
import re
from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.parquet.folders import list_parquet
from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.id_columns import names_objects
from lupi_catalogs.tables.names import find_column
from lupi_catalogs.tables.positions import find_position

Pixel = tuple[int, int]  # A HEALPix order, and a pixel's number in the nested scheme.

PROPERTIES_FILES = ("hats.properties", "properties")
PARTITIONS_FILE = "partition_info.csv"


class Hats:
    """What makes a table a HATS catalogue: its properties, and each partition's pixel."""

    def __init__(self, properties: dict[str, str], pixels: list[Pixel], schema: pa.Schema) -> None:
        self.properties, self.pixels = properties, pixels
        ra, dec, self.index = (
            find_column(properties.get(f"hats_col_{role}", usual), schema.names)
            for role, usual in [("ra", ""), ("dec", ""), ("healpix", "_healpix_29")]
        )
        self.position = (ra, dec) if ra and dec else find_position(schema)
        # The columns that a catalogue with the same partitions must keep.
        self.carried = list(filter(None, [self.index, *(self.position or ())]))


def find_id(properties: dict[str, str], schema: pa.Schema) -> str | None:
    """Give the column that a catalogue is sorted by, if its name says that it identifies objects.

    HATS names no ID column, but by convention sorts by it, or else by a tile or a date.
    """
    name = find_column(properties.get("hats_cols_sort", ""), schema.names)
    if not name or not names_objects(schema.field(name)):
        return None
    kind = schema.field(name).type
    return name if pa.types.is_integer(kind) or is_text(kind) else None


def find_catalog(storage: Any, folder: str) -> tuple[str, dict[str, str]] | None:
    """Give the folder and properties of the catalogue that a folder stands for, if it is HATS."""
    if storage.exists(collection := f"{folder}/collection.properties"):
        primary = parse_properties(storage.cat_file(collection)).get("hats_primary_table_url", "")
        # Some collections give a whole path or URL, as it was where they were built.
        for name in (primary, primary.rstrip("/").rpartition("/")[2]):
            if name and (found := _catalog_at(storage, f"{folder}/{name.removeprefix('./')}")):
                return found
        raise CatalogError(f"{collection} names the catalogue {primary!r}, which is not beside it")
    return _catalog_at(storage, folder.removesuffix("/dataset")) or _catalog_at(storage, folder)


def list_partitions(storage: Any, folder: str, suffix: str) -> dict[Pixel, list[str]]:
    """Give each partition's files. With the suffix "/", a partition is a folder of them."""
    pixels, files = None, defaultdict(list)
    if storage.exists(listing := f"{folder}/{PARTITIONS_FILE}"):
        rows = csv.DictReader(storage.cat_file(listing).decode("utf-8-sig").splitlines())
        pixels = [(int(row["Norder"]), int(row["Npix"])) for row in rows]
    if pixels is None or suffix == "/":
        for file in _files_in(storage, f"{folder}/dataset"):
            if found := re.search(r"/Norder=(\d+)/Dir=\d+/Npix=(\d+)", file.removeprefix(folder)):
                files[int(found[1]), int(found[2])].append(file)
    if not (pixels := sorted(pixels or files)):
        raise CatalogError(f"{folder} has no partitions of the sky; is it a HATS index?")
    usual = {pixel: [f"{folder}/{partition_path(pixel, suffix.strip('/'))}"] for pixel in pixels}
    return {pixel: files.get(pixel, paths) for pixel, paths in usual.items()}


def _files_in(storage: Any, dataset: str) -> list[str]:
    """A web server need not list folders, so its files are taken from the summary of footers."""
    if "http" not in storage.protocol:
        return list_parquet(storage, dataset)
    with storage.open(f"{dataset}/_metadata") as file:
        summary = pq.read_metadata(file)
    groups = map(summary.row_group, range(summary.num_row_groups))
    return list(dict.fromkeys(f"{dataset}/{group.column(0).file_path}" for group in groups))


def partition_path(pixel: Pixel, suffix: str = ".parquet") -> str:
    order, number = pixel
    return f"dataset/Norder={order}/Dir={number // 10_000 * 10_000}/Npix={number}{suffix}"


def parse_properties(content: bytes) -> dict[str, str]:
    """Read the `key=value` lines of a Java properties file."""
    text = content.decode("utf-8-sig", errors="replace")
    pairs = re.findall(r"^[ \t]*([\w.]+)[ \t]*[=:][ \t]*(.*?)\s*$", text, re.MULTILINE)
    return {key: re.sub(r"\\u([0-9a-fA-F]{4})|\\(.)", _unescaped, value) for key, value in pairs}


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else escape[2]


def _catalog_at(storage: Any, folder: str) -> tuple[str, dict[str, str]] | None:
    for name in PROPERTIES_FILES:
        if storage.isfile(file := f"{folder}/{name}"):
            properties = parse_properties(storage.cat_file(file))
            if name != "properties" or "obs_collection" in properties:
                return folder.rstrip("/"), properties
    return None
