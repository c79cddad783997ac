"""A table's error, class shares and pure samples."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from lupi_core.arrays import Floats
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.evaluation.purity import THRESHOLDS, Cut
from lupi_core.model.contract import Judgement
from lupi_core.shift.bounds import Figure
from lupi_core.shift.comparison import Shift, tilted
from lupi_core.shift.record import Record, Sample, Values, rounded

# A threshold is chosen by looking at all their bounds, so each has less than 5% to spend.
_PURITY_TAIL = 0.03
_STEPS = 16  # to which a recorded probability's logarithm is rounded


class Adaptation(NamedTuple):
    """Predictions for another mix of classes. The labels of least balanced error do not change."""

    log_mix: Floats
    balanced: bool

    def __call__(self, judged: Judgement) -> Judgement:
        if not self.log_mix.any():
            return judged
        p = tilted(judged.p, self.log_mix)
        labels = judged.labels if self.balanced else p.argmax(axis=1)
        return replace(judged, labels=labels, probabilities=p)


def recorded(held: HeldOut) -> Values:
    """Give the values that a record of classes keeps."""
    p = rounded((held.p / held.p.max(axis=1, keepdims=True)).clip(1e-12), _STEPS)
    codes = {"truth": held.truth.astype(np.int8), "label": held.labels.astype(np.int8)}
    return codes | {"p": (p / p.sum(axis=1, keepdims=True)).astype(np.float32)}


def rejudged(record: Record, clean: Judgement, noisy: Judgement) -> Values:
    """Give the values of the recorded rows once they are noisier.

    The model that judged them was trained on them. What that gained it on the clean rows is taken
    back, in so far as noise leaves its opinions unchanged.
    """
    held, before, after = np.log(np.clip([record.values["p"], clean.p, noisy.p], 1e-6, 1))
    doubts = [1 - side.p.max(axis=1).mean() + 1e-9 for side in (clean, noisy)]
    kept = min(doubts[0] / doubts[1], 1) ** 2  # log odds shrink as the square of the blur
    p = softmax(after + kept * (held - before), axis=1)
    # A model of the least balanced error may not give the likeliest class.
    labels = np.where(noisy.labels == noisy.p.argmax(axis=1), p.argmax(axis=1), noisy.labels)
    return record.values | {"label": labels, "p": p}


class ClassFigures:
    """What a record of classes says of the table that a sample comes from."""

    def __init__(self, record: Record, sample: Sample, names: list[str]) -> None:
        self.names, self._truth = names, record.values["truth"].astype(np.int64)
        self._held = Judgement(record.values["label"], record.values["p"].astype(np.float64))
        self._table = sample.judged
        self.shift = Shift(record, sample, self._truth, self._held.p, self._table.p)

    def adapt(self, balanced: bool) -> Adaptation:
        """From now on, describe the predictions as this adapts them to the table's mix."""
        adaptation = Adaptation(
            self.shift.log_mix * (self.shift.differs and self.shift.known), balanced
        )
        self._held, self._table = adaptation(self._held), adaptation(self._table)
        return adaptation

    def stated(self) -> dict[str, Any]:
        """Give the error, and each class's share, purity and completeness."""
        shift, one_hot = self.shift, np.eye(len(self.names), dtype=bool)
        members = Figure(one_hot[self._truth], shift.held, shift.table, np.ones_like(shift.table))
        own, table = one_hot[self._held.labels], one_hot[self._table.labels]
        right = Figure(members.observed & own, shift.held * own, shift.table * table)
        wrong = Figure(
            (self._held.labels != self._truth)[:, None],
            *(1 - chances.sum(axis=1, keepdims=True) for chances in (right.held, right.table)),
        )
        shares = shift.mean(members)
        shares = shares._replace(value=shares.value / shares.value.sum())
        found = {
            "shares": shares,
            "purity": shift.mean(right, Figure(own, own, table)),
            "completeness": shift.mean(right, members),
        }
        return {"error": shift.mean(wrong).each()[0]} | {
            figure: {
                name: each
                for name, each in zip(self.names, bounds.each(), strict=True)
                if figure == "shares" or each["high"] - each["low"] < 1
            }
            for figure, bounds in found.items()
        }

    def labelled_shares(self) -> Floats:
        weight = self.shift.record.weight
        return np.asarray(np.bincount(self._truth, weight, len(self.names)) / weight.sum())

    def cuts(self, code: int) -> list[Cut]:
        """Describe the sample at each threshold that some labels can vouch for."""
        shift, (hits, samples) = self.shift, self._samples(code, THRESHOLDS)
        purity = shift.mean(hits, samples, _PURITY_TAIL)
        members = Figure(
            self._truth[:, None] == code, shift.held[:, [code]], shift.table[:, [code]]
        )
        size = shift.mean(members).value[0] * len(shift.table)
        completeness = purity.value * samples.table.sum(axis=0) / max(size, 1e-9)
        return [
            Cut(threshold=threshold, purity=value, least_purity=low, completeness=min(found, 1))
            for threshold, value, low, _, found in zip(
                THRESHOLDS, *purity, completeness, strict=True
            )
            if low > 0
        ]

    def _samples(self, code: int, thresholds: Floats) -> tuple[Figure, Figure]:
        """Give the members of the class in each sample, and the samples themselves."""
        shift = self.shift
        held = (self._held.p[:, [code]] >= thresholds) & ~shift.record.outlying[:, None]
        familiar = ~(shift.sample.outlying | shift.beyond)
        table = (self._table.p[:, [code]] >= thresholds) & familiar[:, None]
        members = held & (self._truth == code)[:, None]
        hits = Figure(members, held * shift.held[:, [code]], table * shift.table[:, [code]])
        return hits, Figure(held, held, table)
