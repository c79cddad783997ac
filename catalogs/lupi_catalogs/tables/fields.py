"""A column's unit, description and UCD, as Arrow carries them."""

import pyarrow as pa


def described(
    name: str, kind: pa.DataType, unit: str = "", description: str = "", ucd: str = ""
) -> pa.Field:
    about = {"unit": unit, "description": description, "ucd": ucd}
    return pa.field(name, kind, metadata={key: text for key, text in about.items() if text} or None)


def description_of(field: pa.Field) -> dict[str, str]:
    """Give whichever of `unit`, `description` and `ucd` a field has."""
    metadata = field.metadata or {}
    keys = [key for key in (b"unit", b"description", b"ucd") if metadata.get(key)]
    return {key.decode(): metadata[key].decode(errors="replace") for key in keys}
