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
        about = {
            "unit": stated.get("unit"),
            "description": stated.get("description"),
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


def _datatype(kind: pa.DataType) -> str:
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    return str(kind) if pa.types.is_integer(kind) or pa.types.is_boolean(kind) else "string"


def _mapping(node: Any) -> dict[str, Any]:
    """Read a YAML mapping, or an `!!omap`, which is a list of mappings of one entry each."""
    entries = node if isinstance(node, list) else [node]
    return {k: v for entry in entries if isinstance(entry, dict) for k, v in entry.items()}
