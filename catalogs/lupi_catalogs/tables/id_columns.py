"""Telling which column identifies a table's objects, from its name, its UCD and its values."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.fields import description_of

PLAIN_IDS = ("dr7objid", "objid", "id", "name")
_OBJECT = "(obj|object|source|src|target|targ|gal|galaxy|star|cat|cata)"
# In order of preference, matched to a name in lower case with no underscores.
_OBJECT_IDS = [
    "dr7objid",
    "lsid",
    "(obj|object)id",
    f"{_OBJECT}id|id{_OBJECT}",
    "(?!spec).*(obj|object)id",
    "id|idstr",
    "name",
    f".*{_OBJECT}(id|name)|iauname|designation",
]
_STATED_RANK = _OBJECT_IDS.index("id|idstr") - 0.5  # of the UCD meta.id;meta.main
# What many objects share. A name with one of these words is not an object's ID.
_SHARED = re.compile(
    "(field|tile|plate|brick|tract|patch|region|zone|stripe|mosaic|pointing|sector|cell|block|"
    "healpix|hpx?|htm|pix(el)?|gr|exp(osure)?|visit|run|rerun|night|obs(ervation)?|scan|"
    "image|img|frame|file|ccd|chip|det(ector)?|cam(era|col)?|fib(er|re)|mask|slit|filter|band|"
    "survey|prog(ram(me)?)?|prop(osal)?|release|solution|batch|fold|split|user|parent|host|ref|"
    "group|cluster|halo|class|type|kind|label|category|morph|template|model|flag|val)"
    r"(id|name)?\d*"
)
_FEWEST_OBJECTS = 21


def id_columns(schema: pa.Schema) -> list[str]:
    """List the columns that may identify objects, the likeliest first."""
    ranks = {field.name: rank for field in schema if (rank := _rank(field)) is not None}
    found = sorted(ranks, key=ranks.__getitem__)
    # The Legacy Surveys number their objects afresh in each brick.
    brick = next((name for name in schema.names if name.lower() == "brickid"), None)
    return [f"{brick},{name}" if brick and name.lower() == "objid" else name for name in found]


def names_objects(field: pa.Field) -> bool:
    """Whether a column's name or UCD says that it identifies objects, and not only something."""
    rank = _rank(field)
    return rank is not None and rank < len(_OBJECT_IDS)


def identifies(ids: pa.Array, says_so: bool) -> bool:
    """Whether IDs are present and varied enough. One that `says_so` by name may repeat more."""
    known, distinct = len(ids) - ids.null_count, pc.count_distinct(ids).as_py()
    if says_so:
        varied = 100 * distinct >= len(ids)
    else:
        varied = distinct == known or (10 * distinct >= known and distinct >= _FEWEST_OBJECTS)
    return bool(varied and 2 * known >= len(ids))


def _rank(field: pa.Field) -> float | None:
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", field.name)
    words = re.findall(r"[a-z\d]+", spaced.lower())
    ucd = set(description_of(field).get("ucd", "").lower().replace(" ", "").split(";"))
    if not words or any(map(_SHARED.fullmatch, words)):
        return None
    ranks: list[float] = [n for n, p in enumerate(_OBJECT_IDS) if re.fullmatch(p, "".join(words))]
    if ucd in ({"meta.id", "meta.main"}, {"id_main"}):
        ranks.append(_STATED_RANK)
    could_be = ucd == {"meta.id"} or words[0] == "id" or words[-1].endswith("id")
    if could_be and (pa.types.is_integer(field.type) or is_text(field.type)):
        ranks.append(len(_OBJECT_IDS))
    return min(ranks, default=None)
