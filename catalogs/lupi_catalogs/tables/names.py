"""Finding a column by its name, in any letter case."""

import difflib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count, takewhile

from lupi_catalogs.errors import CatalogError

_MOST_SUGGESTED = 12


def resolve_column(name: str, columns: Sequence[str], source: str) -> str:
    if found := find_column(name, columns):
        return found
    by_lower_case = {column.lower(): column for column in columns}
    near = [column for column in columns if column.lower().startswith(f"{name.lower()}[")]
    if len(near) > _MOST_SUGGESTED:
        raise CatalogError(
            f"{name} in {source} is an array of {len(near):,} values, which only --privileged "
            f"takes whole; name one, such as {near[0]}"
        )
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


def elements_of(name: str, columns: Sequence[str]) -> list[str]:
    """Give the columns `name[0]`, `name[1]` and so on, unless one has the name itself."""
    if name in columns or not (first := find_column(f"{name}[0]", columns)):
        return []
    elements = (f"{first[:-3]}[{place}]" for place in count())
    return (
        [] if find_column(name, columns) else list(takewhile(set(columns).__contains__, elements))
    )


def resolve_columns(names: Iterable[str], columns: Sequence[str], source: str) -> list[str]:
    known = set(columns)
    return [name if name in known else resolve_column(name, columns, source) for name in names]


def require_distinct(columns: Sequence[str], source: str) -> None:
    if repeated := [name for name, times in Counter(columns).items() if times > 1]:
        raise CatalogError(f"{source} has more than one column named {repeated[0]!r}")
