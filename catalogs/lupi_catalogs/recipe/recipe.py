"""The recipe that a model stores, so that every later table is prepared as the first was."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from pydantic import Field

from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.recipe.roles import NUMBERS, ColumnRoles
from lupi_catalogs.tables.table import Roles

_ROLES = (*ColumnRoles.model_fields, "id")


class Recipe(ColumnRoles):
    """Which columns play which part, and the expressions and cleaning that make them.

    It has every role that the settings of training have, such as `label` and `weight`.

    Attributes
    ----------
    features, privileged : list of str
        Columns that prediction needs, and columns for training only.
    id : str or None
        The column of identifiers.
    define : dict of str to str
        SQL expressions for new columns, which hide a table's columns of the same names.
    derive : dict of str to str
        SQL expressions that are used only where a table lacks the column.
    where : str or None
        The condition that training rows met. It does not apply at prediction.
    cleaning : Cleaning
        The values that count as missing.
    """

    features: list[str] = Field(default=[])
    privileged: list[str] = Field(default=[])
    id: str | None = None
    define: dict[str, str] = Field(default={})
    derive: dict[str, str] = Field(default={})
    where: str | None = None
    cleaning: Cleaning = Cleaning()

    def columns(self, roles: Iterable[str] = _ROLES) -> Iterator[tuple[str, str]]:
        """Yield each role with each column that it names."""
        for role in roles:
            named = getattr(self, role)
            names = named.values() if isinstance(named, dict) else named
            yield from ((role, n) for n in ([names] if isinstance(names, str) else names or []))

    def columns_of_numbers(self) -> dict[str, str]:
        """Give, by role, the single columns that are read as numbers."""
        fields = ColumnRoles.model_fields
        return dict(self.columns(role for role in fields if NUMBERS in fields[role].metadata))

    def renamed(self, spell: Callable[[str], str]) -> Self:
        """Pass the name of every role's columns through a function, such as `View.add`."""

        def spelled(named: Any) -> Any:
            if isinstance(named, dict):
                return {key: spell(name) for key, name in named.items()}
            if isinstance(named, list):
                return list(dict.fromkeys(map(spell, named)))
            return spell(named) if named else None

        return self.model_copy(update={role: spelled(getattr(self, role)) for role in _ROLES})

    def for_another_table(
        self, roles: Roles, define: dict[str, str], where: str | None, cleaning: Cleaning
    ) -> Self:
        """Replace the definitions given and the row filter, and add to the cleaning.

        The table's `roles` may say how to derive a feature that it lacks, and from which values.
        """
        raw = {name: span for name, span in roles.ranges.items() if name not in self.features}
        own = Cleaning(sentinels=[], ranges=raw).joined_with(self.cleaning)
        changes = {"define": self.define | define, "cleaning": own.joined_with(cleaning)}
        return self.model_copy(
            update={**changes, "derive": roles.derive | self.derive, "where": where}
        )
