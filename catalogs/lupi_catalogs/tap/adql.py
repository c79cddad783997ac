"""Writing ADQL, in which a user's names and IDs stay names and text."""

import math
import re
from itertools import accumulate

UPLOAD = "lupi_list"
_NAME = r'(?:[A-Za-z][A-Za-z0-9_]*|"(?:[^"]|"")+")'


def column(name: str) -> str:
    """Quote only what needs it, since quotes make a name's letter case matter."""
    return name if re.fullmatch(_NAME, name) else '"{}"'.format(name.replace('"', '""'))


def table(name: str) -> str:
    return name if re.fullmatch(rf"{_NAME}(\.{_NAME})*", name) else column(name)


def literal(value: int | str) -> str:
    return f"{value:d}" if isinstance(value, int) else "'{}'".format(value.replace("'", "''"))


def is_one_condition(where: str) -> bool:
    """Whether it stays inside the brackets that are put around it."""
    code = re.sub(r"""'[^']*'|"[^"]*"|--.*""", "", where)
    depths = [0, *accumulate((c == "(") - (c == ")") for c in code)]
    return min(depths) == depths[-1] == 0 and not re.search("""['";]""", code)


def cone(position: list[str], ra: object, dec: object, degrees: float) -> str:
    point = f"POINT('ICRS', {', '.join(position)})"
    return f"1 = CONTAINS({point}, CIRCLE('ICRS', {ra}, {dec}, {degrees:.12f}))"


def box(position: list[str], ra: float, dec: float, degrees: float) -> str:
    """Enclose a cone, for a service that has no geometry."""
    band = f"{position[1]} BETWEEN {dec - degrees} AND {dec + degrees}"
    if abs(dec) + degrees >= 90:
        return f"({band})"
    half = math.degrees(math.asin(math.sin(math.radians(degrees)) / math.cos(math.radians(dec))))
    west, east = (ra - half) % 360, (ra + half) % 360
    joint = "AND" if west < east else "OR"
    return f"({band} AND ({position[0]} >= {west} {joint} {position[0]} <= {east}))"
