"""The target of classes, read from a column of votes for each."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from lupi_catalogs import Recipe, clean_numbers
from lupi_catalogs.tables.arrow_types import matrix, matrix_column
from lupi_catalogs.tables.fields import described
from lupi_core.arrays import Floats
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.model.contract import Judgement
from lupi_core.protocol.splits import FEWEST_ROWS
from lupi_flows.errors import LupiError
from lupi_flows.targets.classes import Classes, typed_classes

log = logging.getLogger(__name__)

# Volunteers' answers about one galaxy differ from the truth in the same ways, so n votes are worth
# n / (1 + (n - 1) * rho) independent labels (Kish's design effect): three at most.
_VOTE_CORRELATION = 1 / 3
_ROUNDED_ONE = 1.05


@dataclass(frozen=True)
class Votes(Classes):
    """Classes whose shares of the votes are learned. A row's true class is the one with most."""

    scale: str = "fractions"  # or percentages, or counts

    roles: ClassVar[tuple[str, ...]] = ("votes", "vote_count")

    def name(self, recipe: Recipe) -> str:
        return "the votes"

    def truth(self, batch: pa.RecordBatch, recipe: Recipe) -> pa.Array:
        return self.read(batch, recipe)["truth"]

    def read(self, batch: pa.RecordBatch, recipe: Recipe) -> dict[str, Any]:
        """Also give the votes as stored, and then their count. A row with a gap gets zeros."""
        by_class = _columns(recipe)
        columns = [*by_class.values(), *filter(None, [recipe.vote_count])]
        values = clean_numbers(batch, columns, recipe.cleaning)[0]
        for name, column in zip(columns, values.T, strict=True):
            if len(negative := column[column < 0]):
                raise LupiError(
                    f"{name} holds {negative[0]:g}, but votes cannot be negative; "
                    f"if that means 'none', add --sentinel {negative[0]:g}"
                )
        votes = values[:, : len(by_class)]
        count = np.nan_to_num(values[:, -1], nan=1) if recipe.vote_count else np.ones(len(values))
        unusable = np.isnan(votes).any(axis=1) | (count == 0)
        stored = np.where(unusable[:, None], 0, np.column_stack([votes, count]))
        # A tie goes to the class that sorts first, whatever the order of the flags.
        most = pa.array(stored[:, :-1].argmax(axis=1), mask=stored[:, :-1].sum(axis=1) == 0)
        return {"truth": pa.array(list(by_class)).take(most), "votes": matrix_column(stored)}

    def answered(self, read: dict[str, Any], answers: pa.Array, recipe: Recipe) -> dict[str, Any]:
        """Count an answer as a unanimous vote."""
        names, stored = list(_columns(recipe)), matrix(read["votes"]).copy()
        for place in np.flatnonzero(answers.is_valid()):
            if (answer := answers[place].as_py()) not in names:
                raise LupiError(f"the answer {answer!r} is none of --votes: {', '.join(names)}")
            # A count of 100 is at least one label, whatever the scale of the other rows.
            stored[place] = [*(name == answer for name in names), 100]
        return super().answered(read, answers, recipe) | {"votes": matrix_column(stored)}

    def surveyed(self, rows: Iterable[pa.RecordBatch], recipe: Recipe) -> Self:
        if self.names and list(_columns(recipe)) != self.texts:
            raise LupiError(
                f"--votes must name each of the model's classes: {', '.join(self.texts)}"
            )
        scale = _scale((matrix(batch["votes"]) for batch in rows), recipe)
        log.info("The votes are read as %s.", scale)
        return replace(self, names=self.names or typed_classes(recipe.votes), scale=scale)

    def coded(self, rows: pa.RecordBatch) -> dict[str, Any]:
        """Give each class's share of the listed answers, times the labels that they are worth."""
        stored = matrix(rows["votes"])
        votes, count = stored[:, :-1], stored[:, -1]
        listed = votes.sum(axis=1)
        n = listed * {"fractions": count, "percentages": count / 100, "counts": 1}[self.scale]
        worth = n / (1 + (n - 1) * _VOTE_CORRELATION)
        return {"votes": votes * (worth / np.where(listed > 0, listed, 1))[:, None]}

    def _too_small(self, sizes: str, recipe: Recipe) -> str:
        return (
            f"a class needs {FEWEST_ROWS} rows in which it has the most votes, but {sizes}; "
            "leave it out of --votes"
        )

    def held_out(self, rows: pa.Table, judged: Judgement) -> HeldOut:
        votes = matrix(rows["votes"])
        return replace(super().held_out(rows, judged), shares=votes / votes.sum(axis=1)[:, None])

    def truth_columns(self, held: HeldOut) -> list[tuple[pa.Field, Any]]:
        return super().truth_columns(held) + [
            (described(f"votes_{name}", pa.float64(), "", f"Vote share of {name}"), shares)
            for name, shares in zip(self.names, held.outcomes.T, strict=True)
        ]


def _columns(recipe: Recipe) -> dict[str, str]:
    return {name: recipe.votes[name] for name in map(str, typed_classes(recipe.votes))}


def _scale(batches: Iterable[Floats], recipe: Recipe) -> str:
    """Tell fractions, percentages and counts apart."""
    columns = list(_columns(recipe).values())
    highest, whole, within_count = np.zeros(len(columns)), np.ones(len(columns), dtype=bool), True
    for stored in batches:
        stored = np.asfortranarray(stored)  # NumPy is slow along short rows
        votes, count = stored[:, :-1], stored[:, -1]
        highest = np.maximum(highest, votes.max(axis=0, initial=0))
        whole &= (votes == np.rint(votes)).all(axis=0)
        # A count of 1 may stand for a missing one, and says nothing of the scale.
        within_count &= bool(((votes.sum(axis=1) <= count) | (count == 1)).all())
    large = highest > _ROUNDED_ONE
    if (fractions := ~large & ~whole).any() and highest.max() > 2:
        raise LupiError(
            f"{columns[fractions.argmax()]} holds fractions, but {columns[highest.argmax()]} "
            f"reaches {highest.max():g}; put the votes on one scale with --define, or remove bad "
            "values with --range"
        )
    if not large.any() or (highest.max() <= 2 and not whole.all()):
        return "fractions"  # debiasing can carry one past 1
    counts = within_count if recipe.vote_count else whole.all()
    return "counts" if counts or highest.max() > 100 * _ROUNDED_ONE else "percentages"
