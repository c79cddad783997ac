"""Finding the columns that hold a table's right ascension and declination."""

import re

import pyarrow as pa

from lupi_catalogs.tables.fields import description_of

# In order of preference; names are compared without case or underscores.
_USUAL_NAMES = [
    ("ra", "dec"),
    ("raj2000", "dej2000"),
    ("raj2000", "decj2000"),
    ("raicrs", "deicrs"),
    ("radeg", "dedeg"),
    ("radeg", "decdeg"),
    ("alphaj2000", "deltaj2000"),
    ("coordra", "coorddec"),
    ("ramean", "decmean"),
    ("targetra", "targetdec"),
    ("rightascension", "declination"),
    ("ra", "de"),
    ("ra", "decl"),
    ("rab1950", "deb1950"),
    ("ra1950", "de1950"),
    ("ra1950", "dec1950"),
]


def find_position(schema: pa.Schema) -> tuple[str, str] | None:
    """Give the columns named ra and dec, or else a SkyCoord's, or those of UCDs or usual names."""
    spelling = {name.lower().replace("_", ""): name for name in reversed(schema.names)}
    named = [
        (spelling[ra], spelling[dec]) for ra, dec in _USUAL_NAMES if {ra, dec} <= spelling.keys()
    ]
    coordinates = [
        (name, dec)
        for name in schema.names
        if name.endswith(".ra") and (dec := f"{name[:-3]}.dec") in schema.names
    ]
    plain = [pair for pair in named if (pair[0].lower(), pair[1].lower()) == ("ra", "dec")]
    tagged = zip(_tagged(schema, "ra"), _tagged(schema, "dec"), strict=False)
    return next(iter([*plain, *coordinates, *tagged, *named]), None)


def _tagged(schema: pa.Schema, axis: str) -> list[str]:
    """List the columns whose UCD is that of an axis, with the main one first."""
    ucds = {field.name: description_of(field).get("ucd", "").lower() for field in schema}
    found = [name for name, ucd in ucds.items() if re.match(rf"pos.eq.{axis}(;|_main|$)", ucd)]
    return sorted(found, key=lambda name: "main" not in ucds[name])
