"""A table compared with the labelled rows, and the figures that follow for it."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.evaluation.intervals import ALPHA
from lupi_core.shift.bounds import Bounds, Figure, Weighting, bounded
from lupi_core.shift.explanation import DOUBT, Explanation, Pooled
from lupi_core.shift.grid import N_LEVELS, Levels
from lupi_core.shift.noise import excess_scatter, scatter_of
from lupi_core.shift.overlap import Frontier, empty_end, summed, voids_of
from lupi_core.shift.record import Record, Sample
from lupi_core.shift.search import explanations

_FEWEST_LABELS = 5
_DECISIVE = 3.0  # log odds against no shift
_NOTABLE_SHARE = 0.02
_MOST_UNCOVERED, _MOST_NOISIER, _LEAST_WORTH = 0.5, 0.2, 15  # for any figure to be given
_SLACK = 0.5  # the most that excess scatter moved a figure in trials, for each unit of it


class Shift:
    """How a table differs from the labelled rows, and so what is true of it.

    Parameters
    ----------
    record : Record
    sample : Sample
    truth : array of shape (n_record_rows,)
        Classes, or ranges of a quantity. With only one, the mix is taken not to have changed.
    held, table : arrays of shape (n_record_rows, n_classes) and (n_sample_rows, n_classes)
        The model's probabilities of them.

    Attributes
    ----------
    held, table : arrays
        The same, recalibrated and for this table's mix.
    log_mix : array of shape (n_classes,)
        What to add to the model's log probabilities for this table's mix.
    frontier : Frontier
    beyond : array of shape (n_sample_rows,)
        The rows that lie where there are no labels.
    noisier : float
        The fraction by which the table's rows scatter more than any selection explains.
    explanations : list of Explanation
        Those that fit, the likeliest first. Empty if too few labels lie among the table's rows.
    """

    def __init__(
        self, record: Record, sample: Sample, truth: Ints, held: Floats, table: Floats
    ) -> None:
        self.record, self.sample, self._truth = record, sample, truth
        logs = [np.log(p.clip(1e-7), dtype=np.float64) for p in (held, table)]
        sharpness, offsets = _calibration(logs[0], truth, record.weight)
        self.held, self.table = (softmax(sharpness * p + offsets, axis=1) for p in logs)

        self._labelled = labelled = record.levels * sample.known
        self._confidence = np.r_[held.max(axis=1), table.max(axis=1)].clip(max=0.999)
        self._used = summed(voids_of(sample.levels, labelled), labelled) == 0
        voids = voids_of(labelled[self._used], sample.levels) | voids_of(labelled, sample.levels)
        self._explain(Frontier(voids, np.zeros(voids.shape)))
        if self.explanations and (nearer := self._nearer_frontier()) is not self.frontier:
            self._explain(nearer)

        for explanation in self.explanations:
            explanation.balance()
        mix, self.noisier = np.zeros(held.shape[1]), 0.0
        for best in self.explanations[:1]:
            mix, self.noisier = best.log_mix, excess_scatter(best, self._scatter)
        self.held, self.table = tilted(self.held, mix), tilted(self.table, mix)
        self.log_mix = mix / max(sharpness, 1)
        self._weightings = [Weighting.of(e, record.group[self._used]) for e in self.explanations]

    def _explain(self, frontier: Frontier) -> None:
        self.frontier = frontier
        self.beyond = frontier.beyond(self.sample.levels, self.sample.outlying)
        self._used &= ~(self.record.outlying & frontier.outliers)
        self.explanations: list[Explanation] = []
        used, inside, self._odds = self._used, ~self.beyond, 0.0
        if used.sum() >= _FEWEST_LABELS and inside.any():
            weight = self.record.weight[used]
            levels = np.vstack([self._labelled[used], self.sample.levels[inside]])
            self._scatter = scatter_of(levels[:, self.record.grid.independent])
            derived = map(_ranked, (self._confidence[np.r_[used, inside]], self._scatter[:, -1]))
            rows = Pooled(
                np.asfortranarray(np.column_stack([levels, *derived])),
                np.vstack([self.held[used], self.table[inside]]),
                np.r_[weight * weight.sum() / (weight @ weight), np.ones(inside.sum())],
                self._truth[used],
            )
            self.explanations, self._odds = explanations(rows)

    def _nearer_frontier(self) -> Frontier:
        """Also exclude what no single column shows: corners without labels, and outliers."""
        best, frontier, inside = self.explanations[0], self.frontier, ~self.beyond
        own = summed(effects := self._effects, self._labelled[self._used])
        if effects.any() and _outruns(own, summed(effects, self.sample.levels[inside])):
            frontier = replace(frontier, scarcity=effects, limit=float(own.max()))
        weights, outlying = best.weights, self.record.outlying[self._used]
        one_row = weights @ weights + 1 / inside.sum()
        most = (np.sqrt(weights @ outlying + one_row) + 1.5 * np.sqrt(one_row)) ** 2  # Poisson
        if self.sample.outlying[inside].mean() > most + _NOTABLE_SHARE:
            frontier = replace(frontier, outliers=True)
        return frontier

    @property
    def _effects(self) -> Floats:
        """log g in the grid's columns, without the two that are derived here."""
        return self.explanations[0].effects[:DOUBT] if self.explanations else self.frontier.scarcity

    @property
    def weights(self) -> Floats:
        """Weights, summing to 1 or all 0, under which the record's rows are like the table's."""
        weights = np.zeros(len(self.record))
        if self.explanations:
            weights[self._used] = self._weightings[0].weights
        return weights

    @property
    def worth(self) -> float:
        """How many labels drawn at random from the table these are worth (Kish)."""
        return float(1 / (self.weights @ self.weights)) if self.explanations else 0.0

    @property
    def known(self) -> bool:
        """Whether enough is known of the table to give any figure."""
        own = self.record.weight.sum() ** 2 / (self.record.weight @ self.record.weight)
        enough = self.worth >= min(_LEAST_WORTH, own / 5)
        return bool(
            enough and self.beyond.mean() <= _MOST_UNCOVERED and self.noisier <= _MOST_NOISIER
        )

    @property
    def differs(self) -> bool:
        """Whether the table is surely unlike the labelled rows, and by enough to matter."""
        if self.noisier or self.sample.shallower:
            return True
        before = self.record.weight / self.record.weight.sum()
        moved = abs(self.weights - before).sum() / 2
        if self._odds > _DECISIVE and (moved > 2 * _NOTABLE_SHARE or np.ptp(self.log_mix) > 0.5):
            return True
        return bool(max(self.beyond.mean(), before @ ~self._used) > _NOTABLE_SHARE)

    @property
    def selecting(self) -> list[int]:
        """The grid's columns in which the labelled rows differ from the table's."""
        unused = _shares_in(voids_of(self.sample.levels, self._labelled), self._labelled)
        shares = np.maximum(unused, _shares_in(self.frontier.voids, self.sample.levels))
        cut = [int(shares.argmax())] if shares.max() > _NOTABLE_SHARE else []
        return list(dict.fromkeys([*cut, *(c for c in self._selecting if c < len(shares))]))

    @property
    def on_doubt(self) -> bool:
        """Whether they also differ in how sure the model is of them."""
        return len(self.record.grid.columns) in self._selecting

    @property
    def _selecting(self) -> list[int]:
        return self.explanations[0].columns if self._odds > _DECISIVE else []

    def scarcity(self, levels: Levels, outlying: Bools) -> Floats:
        """Give the log of the table's density over the labels', plus a constant, at these rows.

        It is infinite where there are no labels.
        """
        beyond = self.frontier.beyond(levels, outlying)
        return np.where(beyond, np.inf, summed(self._effects, levels))

    def mean(self, figure: Figure, over: Figure | None = None, tail: float = ALPHA / 2) -> Bounds:
        """Estimate the table's mean of each column of `figure`, or its ratio to that of `over`.

        The estimate is doubly robust: what the model expects of the table, plus the weighted mean
        of what it missed on the held-out rows. The interval spans the explanations that fit, all
        that the rows beyond the labels could be, and what unexplained noise could do.
        """
        rows = self._used, self.beyond, self.sample.size
        found = bounded(figure, over, self._weightings if self.known else [], *rows, tail)
        return found.widened(_SLACK * self.noisier)


def tilted(probabilities: Floats, log_mix: Floats) -> Floats:
    """Give the probabilities that Bayes's rule makes of these under another mix of classes."""
    scaled = probabilities * np.exp(log_mix - log_mix.max())
    return np.asarray(scaled / scaled.sum(axis=1, keepdims=True))


def _shares_in(voids: Bools, levels: Levels) -> Floats:
    """Give the share of the rows that lie in each column's voids."""
    return np.array([void[column].mean() for void, column in zip(voids, levels.T, strict=True)])


def _ranked(values: Floats) -> Levels:
    edges = np.quantile(values, np.linspace(0, 1, N_LEVELS)[1:-1])
    return np.asarray(1 + np.searchsorted(edges, values), np.uint8)


def _outruns(labelled: Floats, table: Floats) -> bool:
    """Tell whether more of the table's values exceed all the labelled ones than by chance."""
    in_table = np.argsort(-np.r_[labelled, table], kind="stable") >= len(labelled)
    return empty_end((~in_table).astype(float), in_table.astype(float)) > 0


def _calibration(logs: Floats, truth: Ints, weight: Floats) -> tuple[float, Floats]:
    """Fit a temperature and offsets, since a model of votes does not give a majority's chance."""
    from lupi_core.evaluation.recalibration import fit_correction

    correction = fit_correction(HeldOut(truth, truth, np.exp(logs), weight=weight))
    return correction[0, 0], correction[-1]
