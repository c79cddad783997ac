"""The recipe that a model stores, so that every later table is prepared as the first was."""

from typing import Self

from pydantic import BaseModel

from lupi_catalogs.recipe.missing import Cleaning


class Recipe(BaseModel, extra="forbid"):
    """Which columns play which part, and the expressions and cleaning that make them.

    Attributes
    ----------
    features, privileged : list of str
        Columns that prediction needs, and columns for training only.
    label : str or None
        The column of classes, unless there are `votes`.
    votes : dict of str to str
        The column of each class's votes.
    vote_count, weight, group, id, magnitude : str or None
        Columns of the number of votes, of row weights, of groups that no split may divide, of
        identifiers, and of the magnitude that scores are plotted against.
    define : dict of str to str
        SQL expressions for new columns, which hide a table's columns of the same names.
    derive : dict of str to str
        SQL expressions that are used only where a table lacks the column.
    where : str or None
        The condition that training rows met. It does not apply at prediction.
    cleaning : Cleaning
        The values that count as missing.
    """

    features: list[str] = []
    privileged: list[str] = []
    label: str | None = None
    votes: dict[str, str] = {}
    vote_count: str | None = None
    weight: str | None = None
    group: str | None = None
    id: str | None = None
    magnitude: str | None = None
    define: dict[str, str] = {}
    derive: dict[str, str] = {}
    where: str | None = None
    cleaning: Cleaning = Cleaning()

    def for_another_table(
        self, define: dict[str, str], where: str | None, cleaning: Cleaning
    ) -> Self:
        """Replace the definitions given and the row filter, and add to the cleaning."""
        changes = {"define": self.define | define, "cleaning": self.cleaning.joined_with(cleaning)}
        return self.model_copy(update={**changes, "where": where})
