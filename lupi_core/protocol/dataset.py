"""The rows that a variant learns from, or is tested on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lupi_core.arrays import Aligned, Bools, Floats, Ints, Labels, row_sums
from lupi_core.inputs import Inputs

UNLABELLED = -1


@dataclass(frozen=True)
class Dataset(Aligned):
    """Features, targets and privileged columns, row for row.

    Attributes
    ----------
    inputs : Inputs
    codes : array of shape (n_rows,)
        Strata from 0 up, or -1 for no label: a class, or with votes the class that has most.
    Z : array of shape (n_rows, n_privileged)
        NaN where a value is missing.
    votes : array of shape (n_rows, n_classes), optional
        Each class's share of a row's votes, times the number of labels that they are worth.
    quantity : array of shape (n_rows,), optional
        What is learned in place of the codes, with NaN for no label.
    weight : array of shape (n_rows,), optional
        How much a row counts, in fits and in scores.
    group : array of shape (n_rows,), optional
        Numbers from 0 up. No split or fold divides a group.
    reserved : array of shape (n_rows,), optional
        The rows to test on, in place of a random share.
    spectra : array of shape (n_rows, n_bins), optional
        The shapes of whole spectra, whose levels are columns of Z. `Trials` reduces them.
    """

    inputs: Inputs
    codes: Ints
    Z: Floats
    votes: Floats | None = None
    weight: Floats | None = None
    group: Ints | None = None
    reserved: Bools | None = None
    spectra: Floats | None = None
    quantity: Floats | None = None

    @property
    def X(self) -> Floats:
        return self.inputs.values

    @property
    def y(self) -> Labels:
        return self.codes if self.quantity is None else self.quantity

    @property
    def labelled(self) -> Bools:
        labelled: Bools = self.codes != UNLABELLED
        return labelled

    @property
    def complete(self) -> Bools:
        """The rows that have every feature."""
        return np.asarray(~np.isnan(self.X).any(axis=1))

    @property
    def shares(self) -> Floats | None:
        """Each class's share of the votes; zeros for an unlabelled row."""
        if self.votes is None:
            return None
        totals = row_sums(self.votes)[:, None]
        return np.asarray(self.votes / np.where(totals > 0, totals, 1))

    @property
    def evidence(self) -> Floats | None:
        """The weight of each row for a learner of vote shares: more votes count for more."""
        if self.votes is None:
            return self.weight
        worth = np.where(self.labelled, row_sums(self.votes), 1.0)
        return worth if self.weight is None else worth * self.weight

    def with_labels_hidden(self, hidden: Bools) -> Self:
        votes = None if self.votes is None else self.votes * ~hidden[:, None]
        quantity = None if self.quantity is None else np.where(hidden, np.nan, self.quantity)
        codes = np.where(hidden, UNLABELLED, self.codes)
        return replace(self, codes=codes, votes=votes, quantity=quantity)

    def without(self, held: Bools) -> Self:
        """Leave out some rows, and every other row of their groups, labelled or not."""
        if self.group is not None:
            held = np.isin(self.group, self.group[held])
        return self[~held]
