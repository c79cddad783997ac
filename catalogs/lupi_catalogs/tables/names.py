"""Finding a column by its name, in any letter case."""

import difflib
from collections import Counter
from collections.abc import Sequence

from lupi_catalogs.errors import CatalogError


def resolve_column(name: str, columns: Sequence[str], source: str) -> str:
    if found := find_column(name, columns):
        return found
    by_lower_case = {column.lower(): column for column in columns}
    near = [column for column in columns if column.lower().startswith(f"{name.lower()}[")]
    near += [by_lower_case[n] for n in difflib.get_close_matches(name.lower(), by_lower_case)]
    if near:
        hint = f"did you mean {' or '.join(dict.fromkeys(near))}?"
    else:
        hint = f"it has {', '.join(columns[:30])}{', ...' if len(columns) > 30 else '.'}"
    raise CatalogError(f"{source} has no column {name!r}; {hint}")


def find_column(name: str, columns: Sequence[str]) -> str | None:
    """Find a name among columns; the exact spelling wins over another letter case."""
    if name in columns:
        return name
    matches = [column for column in columns if column.lower() == name.strip().lower()]
    if len(matches) > 1:
        raise CatalogError(f"column {name!r} could be {' or '.join(matches)}; spell it exactly")
    return matches[0] if matches else None


def require_distinct(columns: Sequence[str], source: str) -> None:
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise CatalogError(f"{source} has more than one column named {repeated[0]!r}")
