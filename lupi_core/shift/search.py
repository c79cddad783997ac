"""Finding the explanations that fit: which covariates select, and whether the mix has changed."""

import numpy as np
from scipy.sparse import csc_array

from lupi_core.arrays import Floats
from lupi_core.shift.explanation import DOUBT, Explanation, Pooled, Term
from lupi_core.shift.grid import N_LEVELS, counts_of

_RAMPS = 10
# Prior standard deviations of log g: its rise over a whole column, and its wander in each ramp.
_ROUGHNESS = ((0.7, 0.03), (2.0, 0.2), (3.0, 0.7))
_MOST_CANDIDATES, _MOST_TERMS, _TANGLED = 24, 6, 3
_ROWS_SEARCHED = 10_000  # of the table; more would add little to what the labels show
_RIVAL = 3.0  # an explanation whose log evidence is within this of the best's fits too
# The folds' fits never quite agree with the model, which looks like a change in its probabilities.
# So a mix must gain this much more log evidence, and its confidence twice that and some per row.
_MISMATCH, _MISMATCH_A_ROW = 3.0, 0.03


def explanations(rows: Pooled) -> tuple[list[Explanation], float]:
    """Give the explanations that fit, the likeliest first, and its log odds against no shift.

    A change of mix is never ruled out: that the data do not need one only bounds its size.
    """
    if (fewer := rows.thinned(_ROWS_SEARCHED)) is not rows:
        fitting, odds = explanations(fewer)
        return [Explanation(rows, each.terms, each.mixed, each) for each in fitting], odds
    plain = Explanation(rows, [], mixed=False)
    candidates = _Candidates(rows, plain)
    unmixed = candidates.grown(plain)
    if rows.probabilities.shape[1] == 1:
        return [unmixed], candidates.merit(unmixed) - plain.evidence
    mixed = candidates.grown(Explanation(rows, [], mixed=True))
    both = mixed
    if set(mixed.columns) != set(unmixed.columns):
        both = Explanation(rows, unmixed.terms, True, unmixed)
    found = sorted(dict.fromkeys([unmixed, mixed, both]), key=candidates.merit, reverse=True)
    best = candidates.merit(found[0])
    likeliest_mixed = next(each for each in found if each.mixed)
    # A selection on the probabilities, or one too tangled for splines, can pass for a new mix.
    unsure = len(candidates.prices) + DOUBT in found[0].columns or len(found[0].terms) >= _TANGLED
    fitting = [
        e
        for e in found
        if candidates.merit(e) > best - _RIVAL or e is likeliest_mixed or (unsure and e is unmixed)
    ]
    return fitting, best - plain.evidence


class _Candidates:
    """The terms that an explanation can gain."""

    def __init__(self, rows: Pooled, plain: Explanation) -> None:
        sides = [counts_of(rows.levels[s], rows.weight[s]) for s in (rows.labelled, rows.table)]
        shares = np.array([counts / counts[0].sum() for counts in sides])
        distances = abs(np.cumsum(shares[0] - shares[1], axis=1)).max(axis=1)
        self.columns = np.argsort(-distances, kind="stable")[:_MOST_CANDIDATES]
        self.bases = np.array([_bases(shares[:, column].mean(axis=0)) for column in self.columns])
        self.prices = np.full(len(distances), np.log(len(distances)))  # any column may select
        self.prices[DOUBT] += 2 * _MISMATCH + _MISMATCH_A_ROW / sum(
            1 / counts[0].sum() for counts in sides
        )
        if (shares[0, DOUBT] - shares[1, DOUBT]) @ np.arange(N_LEVELS) < 0:
            self.prices[DOUBT] = np.inf  # fits to fewer rows are less sure, whatever the selection
        cells = rows.levels[:, self.columns] + N_LEVELS * np.arange(len(self.columns))
        starts = np.arange(0, cells.size + 1, len(self.columns))
        shape = (N_LEVELS * len(self.columns), len(cells))
        self.by_level = csc_array((np.ones(cells.size), cells.ravel(), starts), shape)

    def merit(self, explanation: Explanation) -> float:
        price = self.prices[explanation.columns].sum() + _MISMATCH * explanation.mixed
        return float(explanation.evidence - price)

    def grown(self, explanation: Explanation) -> Explanation:
        """Add terms greedily, for as long as each pays its price."""
        while len(explanation.terms) < _MOST_TERMS:
            gains = self._gains(explanation) - self.prices[self.columns, None]
            gains[np.isin(self.columns, explanation.columns)] = -np.inf
            place, roughness = np.unravel_index(gains.argmax(), gains.shape)
            if gains.max() < 0:
                break
            terms = [
                *explanation.terms,
                Term(int(self.columns[place]), self.bases[place, roughness]),
            ]
            explanation = Explanation(explanation.rows, terms, explanation.mixed, explanation)
        return explanation

    def _gains(self, known: Explanation) -> Floats:
        """Predict each term's gain in log evidence, from one Newton step (a score test)."""
        weighted = known.slopes * known.curvature[:, None]
        sums = self.by_level @ np.column_stack([known.misses, known.curvature, weighted])
        sums = sums.reshape(len(self.columns), 1, N_LEVELS, -1)
        across = self.bases.swapaxes(2, 3)
        scores, shared = across @ sums[..., :1], across @ sums[..., 2:]
        information = across @ (sums[..., 1:2] * self.bases) + np.eye(self.bases.shape[3])
        information -= shared @ np.linalg.inv(known.information) @ shared.swapaxes(2, 3)
        fit = (scores * np.linalg.solve(information, scores)).sum(axis=(2, 3))
        return np.asarray((fit - np.linalg.slogdet(information)[1]) / 2)


def _bases(shares: Floats) -> Floats:
    """Give piecewise linear splines in rank, one for each roughness, with a step for a gap."""
    known = shares[1:] / max(shares[1:].sum(), 1e-300)
    ranks = np.cumsum(known) - known / 2
    ramps = (_RAMPS * ranks[:, None] - np.arange(_RAMPS)).clip(0, 1)
    ramps -= known @ ramps
    bases = np.zeros((len(_ROUGHNESS), N_LEVELS, _RAMPS + 1))
    for basis, (rise, wander) in zip(bases, _ROUGHNESS, strict=True):
        basis[1:, :-1] = wander * ramps + rise * ramps.mean(axis=1, keepdims=True) / _RAMPS**0.5
        basis[0, -1] = rise
    return bases
