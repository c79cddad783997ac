"""Reading what a model is to learn: a column of labels, or columns of votes."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs import Recipe, clean_numbers
from lupi_core.arrays import Floats
from lupi_flows.errors import LupiError

# Volunteers' answers about one galaxy differ from the truth in the same ways, so n votes are worth
# n / (1 + (n - 1) * rho) independent labels (Kish's design effect): three at most.
_VOTE_CORRELATION = 1 / 3
_ROUNDED_ONE = 1.05


def class_names(batch: pa.RecordBatch, recipe: Recipe) -> pa.Array:
    """Give each row's label as text, or with votes their majority. Null is no label."""
    if recipe.votes:
        votes = read_votes(batch, recipe)[:, :-1]
        # A tie goes to the class that sorts first, whatever the order of the flags.
        return pa.array(sorted_classes(recipe.votes), pa.string()).take(
            pa.array(votes.argmax(axis=1), mask=votes.sum(axis=1) == 0)
        )
    kind = batch[recipe.label].type
    try:
        text = pc.utf8_trim_whitespace(batch[recipe.label].cast(pa.string()))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise LupiError(f"column {recipe.label} holds {kind}, which cannot be classes") from None
    none = ["", "nan", "NaN", *(f"{value:g}" for value in recipe.cleaning.sentinels)]
    text = pc.if_else(pc.is_in(text, pa.array(none)), None, text)
    if pa.types.is_floating(kind):
        text = pc.if_else(pc.equal(text, "-0"), "0", text)  # as round(-0.3) gives
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        numbers = clean_numbers(batch, [str(recipe.label)], recipe.cleaning)[0][:, 0]
        return pc.if_else(np.isnan(numbers), None, text)
    return text


def sorted_classes(names: Collection[str]) -> list[str]:
    return sorted(names, key=int) if _are_whole_numbers(names) else sorted(names)


def typed_classes(names: list[str]) -> list[Any]:
    """Give classes as integers if all are written as such."""
    return [int(name) for name in names] if _are_whole_numbers(names) else names


def _are_whole_numbers(names: Collection[str]) -> bool:
    return all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names)


def read_votes(batch: pa.RecordBatch, recipe: Recipe) -> Floats:
    """Give each class's votes as stored, and then the count. A row with a gap gets zeros."""
    columns = [recipe.votes[name] for name in sorted_classes(recipe.votes)]
    columns += filter(None, [recipe.vote_count])
    values = clean_numbers(batch, columns, recipe.cleaning)[0]
    for name, column in zip(columns, values.T, strict=True):
        if len(negative := column[column < 0]):
            raise LupiError(
                f"{name} holds {negative[0]:g}, but votes cannot be negative; "
                f"if that means 'none', add --sentinel {negative[0]:g}"
            )
    votes = values[:, : len(recipe.votes)]
    count = np.nan_to_num(values[:, -1], nan=1) if recipe.vote_count else np.ones(len(values))
    unusable = np.isnan(votes).any(axis=1) | (count == 0)
    return np.where(unusable[:, None], 0, np.column_stack([votes, count]))


class VoteScale:
    """Tells fractions, percentages and counts apart, from every row of a table."""

    def __init__(self, recipe: Recipe) -> None:
        self.columns = [recipe.votes[name] for name in sorted_classes(recipe.votes)]
        self.counted = recipe.vote_count is not None
        self.highest = np.zeros(len(self.columns))
        self.whole = np.ones(len(self.columns), dtype=bool)
        self.within_count = True

    def see(self, stored: Floats) -> None:
        votes, count = stored[:, :-1], stored[:, -1]
        self.highest = np.maximum(self.highest, votes.max(axis=0, initial=0))
        self.whole &= (votes == np.rint(votes)).all(axis=0)
        # A count of 1 may stand for a missing one, and says nothing of the scale.
        self.within_count &= bool(((votes.sum(axis=1) <= count) | (count == 1)).all())

    @property
    def kind(self) -> str:
        large = self.highest > _ROUNDED_ONE
        if not large.any():
            return "fractions"
        if (fractions := ~large & ~self.whole).any() and self.highest.max() > 2:
            raise LupiError(
                f"{self.columns[fractions.argmax()]} holds fractions, but "
                f"{self.columns[self.highest.argmax()]} reaches {self.highest.max():g}; "
                "put the votes on one scale with --define, or remove bad values with --range"
            )
        if self.highest.max() <= 2 and not self.whole.all():
            return "fractions"  # debiasing can carry one past 1
        counts = self.within_count if self.counted else self.whole.all()
        return "counts" if counts or self.highest.max() > 100 * _ROUNDED_ONE else "percentages"

    def evidence(self, stored: Floats) -> Floats:
        """Give each class's share of the listed answers, times the labels that they are worth."""
        votes, count = stored[:, :-1], stored[:, -1]
        listed = votes.sum(axis=1)
        n = listed * {"fractions": count, "percentages": count / 100, "counts": 1}[self.kind]
        worth = n / (1 + (n - 1) * _VOTE_CORRELATION)
        return np.asarray(votes * (worth / np.where(listed > 0, listed, 1))[:, None])
