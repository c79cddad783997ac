"""The recipe that a model stores, so that every later table is prepared as the first was."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, Self

from pydantic import Field, PositiveFloat

from lupi_catalogs.recipe.missing import Cleaning, LearnedCleaning
from lupi_catalogs.recipe.roles import BAND_ROLES, NUMBERS, ColumnRoles
from lupi_catalogs.tables.table import Roles

_ROLES = (*ColumnRoles.model_fields, "id")


class Recipe(ColumnRoles):
    """Which columns play which part, and the expressions and cleaning that make them.

    It has every role that the settings of training have, such as `label`, `mags` and `weight`.
    """

    features: list[str] = Field(default=[])
    privileged: list[str] = Field(default=[])
    id: str | None = None
    define: dict[str, str] = Field(default={})  # SQL for columns, which hide a table's own
    derive: dict[str, str] = Field(default={})  # SQL that is used where a table lacks the column
    where: str | None = None  # what training rows met; it does not apply at prediction
    # Factors that put the bands into microjanskys or magnitudes, where they are not 1.
    band_scales: dict[str, PositiveFloat] = Field(default={})
    cleaning: LearnedCleaning = LearnedCleaning()

    @property
    def needed(self) -> list[str]:
        """The columns that prediction needs: the bands, their errors and the other features."""
        names = [*self.bands, *filter(None, self.bands.values()), *self.features]
        return list(dict.fromkeys(names))

    @property
    def input_names(self) -> list[str]:
        """What a model is described by: one magnitude, the colours and the other features."""
        if not (bands := list(self.bands)):
            return self.features
        middle = bands[len(bands) // 2]
        colours = [f"{blue} - {red}" for blue, red in pairwise(bands)]
        return [middle if self.mags else f"mag({middle})", *colours, *self.features]

    @property
    def gap_names(self) -> list[str]:
        """What a row can lack: the bands and the other features."""
        return [*self.bands, *self.features]

    def columns(self, roles: Iterable[str] = _ROLES) -> Iterator[tuple[str, str]]:
        """Yield each role with each column that it names."""
        for role in roles:
            named = getattr(self, role)
            names = named.values() if isinstance(named, dict) else named
            if role in BAND_ROLES:
                names = [*named, *filter(None, names)]
            yield from ((role, n) for n in ([names] if isinstance(names, str) else names or []))

    def columns_of_numbers(self) -> dict[str, str]:
        """Give, by role, the single columns that are read as numbers."""
        fields = ColumnRoles.model_fields
        return dict(self.columns(role for role in fields if NUMBERS in fields[role].metadata))

    def renamed(self, spell: Callable[[str], str]) -> Self:
        """Pass the name of every role's columns through a function, such as `View.add`."""

        def spelled(named: Any) -> Any:
            if isinstance(named, dict):
                return {key: spelled(name) for key, name in named.items()}
            if isinstance(named, list):
                return list(dict.fromkeys(map(spell, named)))
            return spell(named) if named else None

        roles = {role: spelled(getattr(self, role)) for role in _ROLES}
        for role in BAND_ROLES:
            roles[role] = {spell(band): error for band, error in roles[role].items()}
        return self.model_copy(update=roles)

    def for_another_table(
        self, roles: Roles, define: dict[str, str], where: str | None, cleaning: Cleaning
    ) -> Self:
        """Replace the definitions given and the row filter, and add to the cleaning.

        The table's `roles` may say how to derive a feature that it lacks, and from which values.
        """
        raw = {name: span for name, span in roles.ranges.items() if name not in self.needed}
        joined = self.cleaning.model_copy(update={"ranges": raw})
        joined = joined.joined_with(self.cleaning).joined_with(cleaning)
        new = [name for name, sql in define.items() if sql != self.define.get(name)]
        joined.unconverted = [*joined.unconverted, *new]
        changes = {"define": self.define | define, "derive": roles.derive | self.derive}
        return self.model_copy(update={**changes, "cleaning": joined, "where": where})
