"""How stages say how far they are."""

from collections.abc import Callable

# Called with the name of a step, the units done and the units in all.
Progress = Callable[[str, int, int], None]


def silent(step: str, done: int, total: int) -> None:
    """Report nothing."""
