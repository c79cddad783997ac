"""Selection effects: whether the labelled rows are a fair sample of the table."""

from typing import NamedTuple

import numpy as np

from lupi_core.arrays import Floats

FEWEST_ROWS = 20
_MOST_ROWS = 4_000
_LEVEL = 0.001
# In a large table any difference is significant, so it must also be this large.
_NOTABLE_AUC = 0.56
_NOTABLE_DISTANCE = 0.1


class Difference(NamedTuple):
    column: int
    distance: float  # Kolmogorov-Smirnov, with a missing value as the lowest of all
    labelled_median: float | None
    unlabelled_median: float | None


class Selection(NamedTuple):
    differs: bool
    auc: float  # of boosted trees that tell the two kinds of row apart; 0.5 is chance
    differences: list[Difference]  # the largest first


def compare(labelled: Floats, unlabelled: Floats, seed: int = 0) -> Selection | None:
    """Test each feature, and all jointly by a classifier two-sample test. None if rows are few."""
    from scipy.stats import ks_2samp, mannwhitneyu
    from sklearn.ensemble import HistGradientBoostingClassifier

    if min(len(labelled), len(unlabelled)) < FEWEST_ROWS:
        return None
    rng = np.random.default_rng(seed)
    samples = [rows[rng.permutation(len(rows))[:_MOST_ROWS]] for rows in (labelled, unlabelled)]
    first, second = (np.nan_to_num(rows, nan=-1e300) for rows in samples)
    tests = ks_2samp(first, second, method="asymp")
    notable = (tests.pvalue < _LEVEL / first.shape[1]) & (tests.statistic > _NOTABLE_DISTANCE)

    rows = np.vstack([first, second])
    is_labelled = np.arange(len(rows)) < len(first)
    fitted = np.arange(len(rows)) % 2 == 0
    trees = HistGradientBoostingClassifier(
        max_iter=30, learning_rate=0.2, max_leaf_nodes=8, max_bins=63, random_state=seed
    )
    scores = trees.fit(rows[fitted], is_labelled[fitted]).decision_function(rows[~fitted])
    ours, others = scores[is_labelled[~fitted]], scores[~is_labelled[~fitted]]
    ranks = mannwhitneyu(ours, others, alternative="greater", method="asymptotic")
    auc = float(ranks.statistic / (len(ours) * len(others)))

    differences = [
        Difference(
            int(column),
            float(tests.statistic[column]),
            *(_median(sample[:, column]) for sample in samples),
        )
        for column in np.argsort(-tests.statistic, kind="stable")
        if notable[column]
    ]
    differs = bool(differences or (ranks.pvalue < _LEVEL and auc > _NOTABLE_AUC))
    return Selection(differs, auc, differences)


def _median(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else None
