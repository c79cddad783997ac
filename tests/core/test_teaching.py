import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import lupi_core as lupi
from lupi_core.evaluation.heldout import HeldOut
from lupi_core.evaluation.scores import calibration_error
from lupi_core.model.scaling import Standardiser
from tests.problems import hidden_subspace

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::UserWarning"
)


@parametrize_with_checks(
    [
        lupi.GMLVQ(),
        lupi.GMLVQ(2, "lbfgs", matrices="class", cost="likelihood", regularization=0.01),
        lupi.GLVQ(),
        lupi.GRLVQ(),
        lupi.LVQ1(),
        lupi.TransformedBasis(),
        lupi.TransformedBasis(lupi.MetricFusion(), KNeighborsClassifier()),
        lupi.ExtendedGMLVQ(),
        lupi.KnowledgeTransfer(),
        lupi.Calibrated(),
        lupi.Distilled(),
        Standardiser(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", [lupi.PrivilegedITML(slack=1), lupi.MetricFusion(1.0)])
def test_transformed_knn_is_knn_under_the_metric_and_gains_from_half_the_spectra(metric):
    X, y, Z = hidden_subspace(900)
    Z[::2] = np.nan
    train, test = slice(500), slice(500, None)
    model = lupi.TransformedBasis(metric, KNeighborsClassifier(1))
    model.fit(X[train], y[train], privileged=Z[train])
    nearest = cdist(X[test], X[train], "mahalanobis", VI=model.metric_.metric_).argmin(axis=1)
    assert_array_equal(model.predict(X[test]), y[nearest])
    plain = KNeighborsClassifier(1).fit(X[train], y[train])
    assert model.score(X[test], y[test]) > plain.score(X[test], y[test]) + 0.05


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_the_extended_model_moves_prototypes_under_the_fixed_metric(solver):
    X, y, Z = hidden_subspace(300)
    gmlvq = lupi.GMLVQ(2, solver, random_state=0)
    model = lupi.ExtendedGMLVQ(lupi.MetricFusion(), gmlvq).fit(X, y, privileged=Z)
    metric, final = model.metric_.metric_, model.gmlvq_
    assert_allclose(final.lambda_, metric / metric.trace(), atol=1e-12)
    assert not np.allclose(final.prototypes_, gmlvq.fit(X, y).prototypes_)
    nearest = cdist(X, final.prototypes_, "mahalanobis", VI=metric).argmin(axis=1)
    assert_array_equal(model.predict(X), final.prototype_labels_[nearest])


def test_a_frozen_gmlvq_stands_for_the_extended_models_first_run():
    X, y, Z = hidden_subspace(300)
    gmlvq = lupi.GMLVQ(2, random_state=0)
    whole = lupi.ExtendedGMLVQ(lupi.MetricFusion(), gmlvq).fit(X, y, privileged=Z)
    shared = lupi.ExtendedGMLVQ(lupi.MetricFusion(), FrozenEstimator(gmlvq.fit(X, y)))
    assert_array_equal(shared.fit(X, y, privileged=Z).gmlvq_.prototypes_, whole.gmlvq_.prototypes_)


@pytest.mark.parametrize("model", [lupi.GLVQ(), lupi.SMOClassifier(), lupi.Calibrated()])
def test_masked_features_and_labels_are_not_taken_at_their_hidden_values(model):
    X, y, _ = hidden_subspace(60)
    masked = np.ma.masked_greater(X, 2)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X, y).predict(masked)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(masked, y)
    with pytest.raises(ValueError, match="masked labels"):
        model.fit(X, np.ma.array(y, mask=X[:, 0] > 1))


@pytest.mark.parametrize(
    "transformer", [Standardiser(), lupi.KnowledgeTransfer(9), lupi.MetricFusion()]
)
def test_transformers_give_frames_with_named_columns(transformer):
    X, y, Z = hidden_subspace(60, m=3)
    frame = pd.DataFrame(X, columns=["u", "g", "r"], index=np.arange(60) + 7)
    given = {} if isinstance(transformer, Standardiser) else {"privileged": Z}
    found = transformer.set_output(transform="pandas").fit_transform(frame, y, **given)
    assert list(found) == list(transformer.get_feature_names_out())
    assert found.index.equals(frame.index)
    with pytest.raises(ValueError, match="same order"):
        transformer.transform(frame[["r", "g", "u"]])


def test_a_grid_search_slices_the_privileged_rows():
    X, y, Z = hidden_subspace(300)

    def model(gamma):
        taught = lupi.TransformedBasis(lupi.MetricFusion(gamma), KNeighborsClassifier())
        return make_pipeline(StandardScaler(), taught)

    search = GridSearchCV(model(0.5), {"transformedbasis__metric__gamma": [0, 1]}, cv=KFold(3))
    search.fit(X, y, transformedbasis__privileged=Z)
    by_hand = model(1).fit(X[100:], y[100:], transformedbasis__privileged=Z[100:])
    assert search.cv_results_["split0_test_score"][1] == by_hand.score(X[:100], y[:100])
    assert search.best_params_ == {"transformedbasis__metric__gamma": 1}


def test_a_frozen_metric_is_shared_and_not_fitted_again():
    X, y, Z = hidden_subspace(300)
    metric = lupi.MetricFusion().fit(X, privileged=Z)
    model = lupi.TransformedBasis(FrozenEstimator(metric)).fit(X[:30], y[:30])
    assert_array_equal(model.in_basis(X), metric.transform(X))


def test_knowledge_transfer_recovers_a_curved_function_from_unlabelled_rows():
    X = np.random.default_rng(0).uniform(-2, 2, size=(3000, 3))
    truth = np.column_stack([np.sin(X[:, 0]) * X[:, 1], X[:, 2] ** 2])
    Z = np.where(np.arange(3000)[:, None] < 2000, truth, np.nan)
    model = lupi.KnowledgeTransfer(width=2, random_state=0).fit(X, privileged=Z)
    found = model.transform(X[2000:])
    expected = (truth[2000:] - np.nanmean(Z, axis=0)) / np.nanstd(Z, axis=0)
    assert_array_equal(found[:, :3], X[2000:])
    assert np.sqrt(np.mean((found[:, 3:] - expected) ** 2)) < 0.05
    assert model.explained_.min() > 0.99


def test_a_teacher_with_few_labels_passes_on_what_the_privileged_columns_show():
    X, y, Z = hidden_subspace(2000, m=30)
    Z = np.repeat(Z, 10, axis=1)
    few = np.where(np.arange(1000) < 30, y[:1000], -1)
    student = lupi.GMLVQ(solver="lbfgs", cost="likelihood", regularization=0.01, random_state=0)
    taught = lupi.Distilled(student, unlabelled=-1).fit(X[:1000], few, privileged=Z[:1000])
    alone = lupi.Distilled(student, unlabelled=-1).fit(X[:1000], few)
    assert_array_equal(alone.predict(X), student.fit(X[:30], y[:30]).predict(X))
    assert taught.score(X[1000:], y[1000:]) > alone.score(X[1000:], y[1000:]) + 0.05


def test_calibrated_probabilities_are_the_true_ones():
    rng = np.random.default_rng(0)
    y = (rng.random(12_000) < 0.2).astype(int)
    X = rng.normal(size=(12_000, 2)) + np.outer(y, [2, 0])
    gmlvq = lupi.GMLVQ(solver="lbfgs", cost="likelihood", class_weight="balanced", random_state=0)
    p = lupi.Calibrated(gmlvq).fit(X[:4000], y[:4000]).predict_proba(X[4000:])[:, 1]
    truth = 1 / (1 + 4 * np.exp(2 - 2 * X[4000:, 0]))
    assert np.abs(p - truth).mean() < 0.015
    assert calibration_error(HeldOut(y[4000:], 1 * (p > 0.5), np.column_stack([1 - p, p]))) < 0.02
