"""The spellings of a class: in other letter cases, and as typed in a sheet."""

import logging
import re
from collections import Counter
from difflib import SequenceMatcher

from lupi_core.protocol.splits import FEWEST_ROWS
from lupi_flows.errors import LupiError

log = logging.getLogger(__name__)

# In Hubble types the case has a meaning: SB is barred, and Sb is a stage.
_BAR_FAMILY = re.compile(r"S(AB|A|B)(?=[a-dm0]*$)")
_SHORTEST_WORD = 5  # shorter names, such as Sa and Sab, are often rightly alike


def folded(name: str) -> str:
    family = match[0] if (match := _BAR_FAMILY.match(name)) else ""
    return family + name.removeprefix(family).casefold()


def commonest_spellings(counts: Counter[str]) -> list[str]:
    """Give one spelling of each class, where labels differ only in letter case."""
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (counts[name], name), reverse=True):
        if (usual := chosen.setdefault(folded(name), name)) != name:
            log.warning("%r is read as the class %r, in %s rows", name, usual, f"{counts[name]:,}")
    return list(chosen.values())


def classes_meant(given: Counter[str], known: Counter[str]) -> dict[str, str | None]:
    """Give the class of each answer, from the counts of the answers and of the table's labels.

    A new class is allowed. One that is still too small to learn gives None.
    """
    sizes, meant = known.copy(), {}
    for answer, count in sorted(given.items(), key=lambda pair: (-pair[1], pair[0])):
        same = (name for name in sizes if folded(name) == folded(answer))
        meant[answer] = name = answer if answer in sizes else next(same, answer)
        if name not in sizes and (like := next((n for n in sizes if _alike(name, n)), None)):
            raise LupiError(
                f"the answer {answer!r} looks like a misspelling of {like!r}; correct it, or give "
                "a new class a more distinct name"
            )
        sizes[name] += count
    waiting = {name for name in meant.values() if sizes[name] < FEWEST_ROWS and name not in known}
    for name in sorted(waiting):
        log.warning(
            "%r is a new class with too few answers, and is left out until it has %s",
            name,
            FEWEST_ROWS,
        )
    return {answer: None if name in waiting else name for answer, name in meant.items()}


def _alike(first: str, second: str) -> bool:
    shorter, longer = sorted((first.casefold(), second.casefold()), key=len)
    if re.findall(r"\d+|\b[iv]+$", shorter) != re.findall(r"\d+|\b[iv]+$", longer):
        return False  # as in type 1 and type 2
    if len(longer) < _SHORTEST_WORD:
        return len(longer) > 2 and shorter != longer and sorted(shorter) == sorted(longer)
    return len(longer) - len(shorter) < 2 and SequenceMatcher(None, shorter, longer).ratio() >= 0.75
