"""The YAML in which astropy keeps units and descriptions, in ECSV, Parquet and FITS files.

Reading and writing it here spares a Parquet job the import of astropy.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import yaml

from lupi_catalogs.tables.fields import description_of
from lupi_catalogs.tables.sky_frames import Frame, frame_of, with_frame

PARQUET_KEY = b"table_meta_yaml"
FITS_BEGIN = "--BEGIN-ASTROPY-SERIALIZED-COLUMNS--"
FITS_END = "--END-ASTROPY-SERIALIZED-COLUMNS--"


def read_header(text: str | bytes) -> dict[str, dict[str, str]]:
    """Give each column's unit, description, UCD and array shape, as far as they are stated."""
    # The base loader builds only text, lists and dictionaries, whatever the tags say.
    header = _mapping(yaml.load(text, yaml.BaseLoader))
    objects = _mapping(_mapping(header.get("meta")).get("__serialized_columns__"))
    columns = {}
    for column in header.get("datatype", []):
        stated = _mapping(_mapping(objects.get(column["name"])).get("__info__")) | column
        shape = re.search(r"\[([\d, ]+)\]", column.get("subtype", ""))
        coordinates = _mapping(objects.get(column["name"].rpartition(".")[0]))
        about = {
            "unit": stated.get("unit"),
            "description": with_frame(stated.get("description"), _frame(coordinates)),
            "ucd": _mapping(stated.get("meta")).get("ucd"),
            "shape": shape and shape[1],
        }
        columns[column["name"]] = {k: v for k, v in about.items() if v and isinstance(v, str)}
    return columns


def write_header(schema: pa.Schema, meta: Mapping[str, Any], **entries: str) -> list[str]:
    """Give the lines, all ASCII, that describe some columns and hold a table's `meta`."""
    columns = [
        {"name": field.name, "datatype": _datatype(field.type), **column_attributes(field)}
        for field in schema
    ]
    header = {**entries, "datatype": columns, "meta": json.loads(json.dumps(meta, default=str))}
    text: str = yaml.safe_dump(header, sort_keys=False, default_flow_style=None, width=1 << 30)
    return text.splitlines()


def column_attributes(field: pa.Field) -> dict[str, Any]:
    """Give a field's unit, description and UCD as an astropy column holds them."""
    about: dict[str, Any] = description_of(field)
    if "ucd" in about:
        about["meta"] = {"ucd": about.pop("ucd")}
    return about


def _frame(coordinates: dict[str, Any]) -> Frame | None:
    """Read the frame of a SkyCoord, whose equinox is stored as a Julian date in two parts."""
    if "frame" not in coordinates:
        return None
    equinox = _mapping(coordinates.get("equinox"))
    days = sum(float(equinox.get(part, 0)) for part in ("jd1", "jd2")) - 2451545
    # A Besselian year is within 0.003 of the Julian one.
    return frame_of(coordinates["frame"], equinox and f"{2000 + days / 365.25:.2f}")


def _datatype(kind: pa.DataType) -> str:
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    return str(kind) if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else "string"


def _mapping(node: Any) -> dict[str, Any]:
    """Read a YAML mapping, or an `!!omap`, which is a list of mappings of one entry each."""
    entries = node if isinstance(node, list) else [node]
    return {k: v for entry in entries if isinstance(entry, dict) for k, v in entry.items()}
