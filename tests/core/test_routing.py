import numpy as np
import pytest
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lupi_core as lupi
from lupi_core.model.calibration import calibrated, out_of_fold_calibration
from lupi_core.routing import fit_with, takes
from tests.problems import hidden_subspace

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y, Z = hidden_subspace(120, m=3)
GMLVQ = lupi.GMLVQ(random_state=0, max_iter=10)
SCALED_SVM = make_pipeline(StandardScaler(), lupi.SVMPlus())
TAUGHT = [
    lupi.TaughtGMLVQ(random_state=0),
    lupi.SVMPlus(),
    lupi.DSVMPlus(),
    lupi.Distilled(GMLVQ),
    lupi.ExtendedGMLVQ(lupi.MetricFusion(), GMLVQ),
    lupi.TransformedBasis(lupi.PrivilegedITML(), GMLVQ),
    lupi.TransformedBasis(make_pipeline(StandardScaler(), lupi.MetricFusion()), GMLVQ),
    lupi.TransformedBasis(lupi.KnowledgeTransfer(random_state=0), GMLVQ),
    lupi.TransformedBasis(StandardScaler(), SCALED_SVM),
    lupi.Calibrated(SCALED_SVM, 2),
    lupi.Calibrated(GridSearchCV(SCALED_SVM, {"svmplus__C": [1, 2]}, cv=2), 2),
    lupi.Calibrated(make_pipeline("passthrough", SCALED_SVM), 2),
]


def answers(model):
    return getattr(model, "decision_function", None) or model.predict_proba


def name(model):
    return type(model).__name__


@pytest.mark.parametrize("model", TAUGHT, ids=name)
def test_privileged_rows_arrive_and_masked_ones_are_missing(model):
    def fitted(privileged):
        return answers(clone(model).fit(X, Y, privileged=privileged))(X)

    mask = np.zeros_like(Z, dtype=bool)
    mask[::3, 0] = True
    expected = fitted(np.where(mask, np.nan, Z))
    assert not np.allclose(expected, fitted(Z))
    assert_array_equal(fitted(np.ma.array(np.where(mask, -9999, Z), mask=mask)), expected)
    assert_array_equal(fitted(Masked(Z, mask)), expected)


@pytest.mark.parametrize("model", TAUGHT, ids=name)
def test_scikit_learns_routing_delivers_privileged_rows_unasked(model):
    split = [(np.arange(80), np.arange(80, 120))]
    with config_context(enable_metadata_routing=True):
        found = cross_validate(
            model, X, Y, cv=split, params={"privileged": Z}, return_estimator=True
        )
    by_hand = clone(model).fit(X[:80], Y[:80], privileged=Z[:80])
    assert_array_equal(answers(found["estimator"][0])(X), answers(by_hand)(X))


@pytest.mark.parametrize(
    ("model", "item"),
    [
        (GMLVQ, "privileged"),
        (lupi.Calibrated(make_pipeline(StandardScaler(), GMLVQ)), "privileged"),
        (lupi.TransformedBasis(StandardScaler(), GMLVQ), "privileged"),
        (lupi.TransformedBasis(StandardScaler(), KNeighborsClassifier()), "sample_weight"),
        (lupi.Calibrated(SCALED_SVM), "sample_weight"),
        (lupi.Distilled(), "shares"),
        (GridSearchCV(GMLVQ, {}), "groups"),
    ],
    ids=name,
)
def test_what_nothing_takes_is_refused(model, item):
    assert not takes(model, item)
    with pytest.raises(ValueError, match=f"{item} was given, but .* does not take it"):
        fit_with(clone(model), X, Y, **{item: np.ones(len(X))})
    if hasattr(model, "takes_metadata"):
        with pytest.raises(ValueError, match="does not take it"):
            clone(model).fit(X, Y, **{item: np.ones(len(X))})


@pytest.mark.parametrize(
    "model",
    [
        lupi.TransformedBasis(FrozenEstimator(lupi.Whitening().fit(X)), GMLVQ),
        lupi.ExtendedGMLVQ(FrozenEstimator(lupi.Whitening().fit(X)), GMLVQ),
        lupi.Distilled(LogisticRegression(tol=1e-10), LogisticRegression(tol=1e-10)),
    ],
    ids=name,
)
def test_a_weight_is_as_good_as_repeating_the_row(model):
    # Each row twice over leaves the scaling that Distilled gives its teacher as it was.
    weight = np.full(len(X), 2) if isinstance(model, lupi.Distilled) else 1 + np.arange(len(X)) % 3
    rows = np.repeat(np.arange(len(X)), weight)
    weighed = fit_with(clone(model), X, Y, privileged=Z, sample_weight=weight)
    repeated = clone(model).fit(X[rows], Y[rows], privileged=Z[rows])
    assert_allclose(weighed.decision_function(X), repeated.decision_function(X), atol=1e-6)


def test_weights_move_the_calibrated_probabilities_to_the_weighted_shares():
    weight = np.where(Y == 1, 9.0, 1.0)
    model = lupi.Calibrated(GMLVQ).fit(X, Y, sample_weight=weight)
    assert np.average(model.predict_proba(X)[:, 1], weights=weight) == pytest.approx(0.9, abs=0.03)


class SeesWholeGroups(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, shares=None):
        assert len(shares) == len(X)
        self.classes_, self.seen_ = np.unique(y), X[:, 0]
        return self

    def predict(self, X):
        assert not np.isin(X[:, 0], self.seen_).any()
        return np.zeros(len(X))

    decision_function = predict


@pytest.mark.parametrize(
    "model",
    [
        lupi.Calibrated(SeesWholeGroups()),
        GridSearchCV(SeesWholeGroups(), {}, cv=GroupKFold(), error_score="raise"),
    ],
    ids=name,
)
def test_a_group_stays_in_one_fold(model):
    groups = np.arange(len(X)) // 4
    fit_with(model, groups[:, None], Y, groups=groups, shares=np.eye(2)[Y])
    with pytest.raises(AssertionError):
        fit_with(model, groups[:, None], Y, groups=np.arange(len(X)), shares=np.eye(2)[Y])


def test_the_fold_loop_pairs_scores_with_their_rows_and_skips_rows_in_no_fold():
    rng = np.random.default_rng(0)
    logit = rng.normal(size=20_000) * 2
    codes, folds = (rng.logistic(size=20_000) < logit).astype(int), rng.integers(-1, 3, 20_000)
    codes[folds == -1] = -1
    scores = np.column_stack([-logit, logit]) * 7
    calibration = out_of_fold_calibration(lambda fold: scores[folds == fold], folds, codes)
    assert_allclose(calibrated(scores, calibration)[:, 1], 1 / (1 + np.exp(-logit)), atol=0.02)
