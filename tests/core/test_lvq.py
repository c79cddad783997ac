import numpy as np
import pytest
from dask.base import tokenize
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logsumexp
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning

from lupi_core import GLVQ, GMLVQ, GRLVQ, LVQ1
from lupi_core.lvq import codebook
from lupi_core.lvq.batch import cost_and_gradient, pack, unpack
from lupi_core.lvq.codebook import PrototypeSet
from lupi_core.lvq.training import Objective, WeightedRows


def problem(n=120, m=5, seed=0, **options):
    options = {"n_informative": min(m, 4), "n_classes": 3, "n_clusters_per_class": 1} | options
    X, y = make_classification(n, m, n_redundant=0, random_state=seed, **options)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def start(X, y, counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    rng = np.random.default_rng(0)
    return np.array([X[rng.choice(np.flatnonzero(y == c), 5)].mean(0) for c in labels]), labels


def printed_rule(X, y, W, labels, omegas, owners, epochs, rates, decay, beta=None, diagonal=False):
    """Section II-C of Fouad et al., with the schedule of section VI."""
    W, omegas = W.copy(), omegas / np.linalg.norm(omegas, axis=(1, 2), keepdims=True)
    for epoch in range(1, epochs + 1):
        rate_w, rate_omega = np.array(rates) / (1 + decay * (epoch - 1))
        for x, label in zip(X, y, strict=True):
            e, before = x - W, omegas.copy()
            d = np.array([np.sum((before[g] @ v) ** 2) for g, v in zip(owners, e, strict=True)])
            plus = np.where(labels == label, d, np.inf).argmin()
            minus = np.where(labels != label, d, np.inf).argmin()
            mu = (d[plus] - d[minus]) / (d[plus] + d[minus])
            slope = beta * expit(beta * mu) * expit(-beta * mu) if beta else 1
            for j, other, sign in ((plus, minus, 1), (minus, plus, -1)):
                gamma = sign * slope * 4 * d[other] / (d[plus] + d[minus]) ** 2
                omega = before[owners[j]]
                W[j] += rate_w * gamma * omega.T @ omega @ e[j]
                change = rate_omega * gamma * np.outer(omega @ e[j], e[j])
                omegas[owners[j]] -= np.diag(np.diag(change)) if diagonal else change
            omegas /= np.linalg.norm(omegas, axis=(1, 2), keepdims=True)
    return W, omegas.transpose(0, 2, 1) @ omegas


ONLINE = {"shuffle": False, "tol": 0, "max_iter": 3, "decay": 0.5, "learning_rate": 0.02}


@settings(max_examples=50)
@given(
    m=st.integers(2, 20),
    counts=st.lists(st.integers(1, 9), min_size=3, max_size=3),
    matrices=st.sampled_from(["global", "global", "class", "prototype"]),
    beta=st.sampled_from([None, 3.0]),
    limited=st.booleans(),
    learned=st.booleans(),
)
def test_online_training_is_the_printed_rule(m, counts, matrices, beta, limited, learned):
    X, y = problem(40, m)
    W, labels = start(X, y, counts)
    rank = max(2, m // 2) if limited else m
    omega = np.eye(rank, m) + 0.1 * np.random.default_rng(1).normal(size=(rank, m))
    activation = {"activation": "sigmoid", "beta": beta} if beta else {}
    model = GMLVQ(
        counts, matrices=matrices, rank=rank, initial_prototypes=W, initial_omega=omega,
        learn_metric=learned, **activation, **ONLINE,
    ).fit(X, y)  # fmt: skip
    owners = {"global": 0 * labels, "class": labels, "prototype": np.arange(len(W))}[matrices]
    omegas = np.repeat(omega[None], owners.max() + 1, axis=0)
    rates = (0.02, 0.001 if learned else 0)
    W, lambdas = printed_rule(X, y, W, labels, omegas, owners, 3, rates, 0.5, beta)
    assert_allclose(model.prototypes_, W, atol=1e-9)
    assert_allclose(model.lambdas_, lambdas, atol=1e-9)
    assert model.n_iter_ == 3


@pytest.mark.parametrize(("kind", "metric_rate"), [(GLVQ, 0), (GRLVQ, 0.001)])
def test_forerunners_are_the_same_rule_with_less_to_learn(kind, metric_rate):
    X, y = problem()
    W, labels = start(X, y, [2, 2, 2])
    model = kind(2, initial_prototypes=W, **ONLINE).fit(X, y)
    rates = (0.02, metric_rate)
    W, lambdas = printed_rule(
        X, y, W, labels, np.eye(5)[None], 0 * labels, 3, rates, 0.5, None, True
    )
    assert_allclose(model.prototypes_, W, atol=1e-9)
    assert_allclose(model.lambdas_, lambdas, atol=1e-9)


def test_lvq1_is_kohonens_rule():
    X, y = problem()
    W, labels = start(X, y, [2, 2, 2])
    model = LVQ1(2, initial_prototypes=W, **ONLINE | {"max_iter": 1}).fit(X, y)
    for x, label in zip(X, y, strict=True):
        j = ((x - W) ** 2).sum(axis=1).argmin()
        W[j] += 0.02 * (x - W[j]) * (1 if labels[j] == label else -1)
    assert_allclose(model.prototypes_, W, atol=1e-12)


def plain_cost(book, examples, objective):
    omegas = book.omegas
    if objective.cost == "margin":
        omegas = omegas / np.linalg.norm(omegas, axis=(1, 2), keepdims=True)
    offsets = examples.X[:, None] - book.prototypes
    d = (np.einsum("lrm,nlm->nlr", omegas[book.owners], offsets) ** 2).sum(axis=2)
    own = examples.codes[:, None] == book.codes
    if objective.cost == "likelihood":
        d += book.offsets
        losses = logsumexp(-d, axis=1) - logsumexp(-d, axis=1, b=own)
    else:
        near, far = np.where(own, d, np.inf).min(axis=1), np.where(own, np.inf, d).min(axis=1)
        losses = (near - far) / (near + far)
        losses = expit(objective.steepness * losses) if objective.steepness else losses
    penalty = np.mean([np.sum(o**2) - np.log(np.linalg.det(o @ o.T)) for o in omegas]) / 2
    return examples.weights @ losses + objective.regularization * penalty


@pytest.mark.parametrize("owners", [[0] * 5, [0, 0, 1, 2, 2], range(5)])
@pytest.mark.parametrize("rank", [2, 5])
@pytest.mark.parametrize(
    "objective",
    [
        Objective(),
        Objective(steepness=4.0, regularization=0.1),
        Objective("likelihood", regularization=0.1),
    ],
)
def test_batch_gradient_matches_finite_differences_of_the_plain_cost(
    owners, rank, objective, monkeypatch
):
    monkeypatch.setattr(codebook, "BLOCK_VALUES", 1)
    rng, (X, y) = np.random.default_rng(0), problem(300)
    examples = WeightedRows(X, y, rng.dirichlet(np.ones(len(y))))
    W, labels = start(X, y, [2, 1, 2])
    offsets = rng.normal(size=5) * (objective.cost == "likelihood")
    book = PrototypeSet(
        W, labels, rng.normal(size=(max(owners) + 1, rank, 5)), np.array(owners), offsets
    )
    cost, gradient = cost_and_gradient(book, examples, objective)
    assert cost == pytest.approx(plain_cost(book, examples, objective))
    at = pack(book.prototypes, book.omegas, book.offsets)
    for direction in rng.normal(size=(6, len(at))):
        up, down = (
            plain_cost(unpack(at + h * direction, book), examples, objective) for h in (1e-7, -1e-7)
        )
        assert gradient @ direction == pytest.approx((up - down) / 2e-7, rel=1e-4, abs=1e-7)


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
class TestEitherSolver:
    def test_finds_the_one_column_that_matters(self, solver):
        X = np.random.default_rng(0).normal(size=(600, 6))
        y = np.where(X[:, 4] > 0, "up", "down")
        model = GMLVQ(solver=solver, random_state=0).fit(X[:400], y[:400])
        assert model.relevances_[4] > 0.9
        assert model.lambda_.trace() == pytest.approx(1)
        assert model.score(X[400:], y[400:]) > 0.95

    def test_regularisation_keeps_the_matrix_from_collapsing(self, solver):
        X, y = problem(400)
        least = [
            np.linalg.eigvalsh(
                GMLVQ(solver=solver, regularization=r, random_state=0).fit(X, y).lambda_
            )[0]
            for r in (0, 0.1)
        ]
        assert least[1] > max(0.01, 10 * least[0])

    def test_balanced_weights_find_more_of_a_rare_class(self, solver):
        X, y = problem(2000, n_classes=2, weights=[0.95], class_sep=0.6)
        recalls = [
            GMLVQ(solver=solver, activation="sigmoid", class_weight=weight, random_state=0)
            .fit(X, y)
            .predict(X[y == 1])
            .mean()
            for weight in (None, "balanced")
        ]
        assert recalls[1] > recalls[0] + 0.15

    def test_units_offset_and_row_order_change_nothing(self, solver):
        X, y = problem()
        model = GMLVQ(2, solver, max_iter=3, tol=0, random_state=0)
        plain = model.fit(X, y).prototypes_
        assert_allclose(
            (model.fit(1e3 * X[::-1] + 1e6, y[::-1]).prototypes_ - 1e6) / 1e3, plain, atol=1e-6
        )

    def test_rows_that_coincide_with_prototypes_divide_by_no_zero(self, solver):
        X, y = np.array([[0.0, 1], [0, 1], [0, 1], [2, 1]]), [0, 1, 0, 1]
        model = GMLVQ(3, solver, random_state=0).fit(X, y)
        assert np.isfinite(model.decision_function(X)).all()
        assert model.predict([[2, 1]]) == 1


def test_local_matrices_draw_a_boundary_that_one_matrix_cannot():
    X = np.random.default_rng(0).normal(size=(800, 2))
    y = np.hypot(*X.T) > 1.18
    options = {"solver": "lbfgs", "cost": "likelihood", "max_iter": 50, "tol": 0, "random_state": 0}
    assert GMLVQ(matrices="class", **options).fit(X, y).score(X, y) > 0.97
    assert GMLVQ(**options).fit(X, y).score(X, y) < 0.75


def test_prediction_is_the_nearest_prototype():
    X, y = problem(3000)
    model = GMLVQ(3, matrices="prototype", max_iter=2, tol=0, random_state=0).fit(X, y)
    offsets = X[:, None] - model.prototypes_
    nearest = np.einsum("nli,lij,nlj->nl", offsets, model.lambdas_, offsets).argmin(axis=1)
    assert_array_equal(model.scores_and_nearest(X)[1], nearest)
    assert_array_equal(model.predict(X), model.prototype_labels_[nearest])


def test_a_mapping_of_counts_survives_a_missing_class():
    X, y = problem()
    model = GMLVQ({0: 3, 1: 2, 2: 1}, max_iter=1, tol=0).fit(X[y != 1], y[y != 1])
    assert model.prototype_labels_.tolist() == [0, 0, 0, 2]


def test_convergence_is_reported():
    X, y = problem()
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert not GMLVQ(max_iter=2).fit(X, y).converged_
    model = GMLVQ(max_iter=5000, random_state=0).fit(X, y)
    assert model.converged_ and model.n_iter_ == len(model.costs_) < 5000
    assert model.costs_[-1] < model.costs_[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prototypes_per_class": [1, 2]}, "2 counts but y has the 3 classes"),
        ({"prototypes_per_class": {0: 1}}, r"no count for the classes \[1, 2\]"),
        ({"prototypes_per_class": 0}, "from 1 up"),
        ({"solver": "adam"}, "solver must be one of sgd, lbfgs"),
        ({"cost": "likelihood"}, 'needs solver="lbfgs"'),
        ({"rank": 1.5}, "rank must be a whole number"),
        ({"initial_prototypes": np.zeros((2, 5))}, r"needs \(3, 5\)"),
        ({"learning_rate": float("nan")}, "learning_rate must be a number"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        GMLVQ(**options).fit(*problem())


@pytest.mark.parametrize("setting", [{}, {"matrices": "class"}, {"learn_metric": False}])
def test_keep_best_returns_the_epoch_with_the_least_weighted_training_error(setting):
    X, y = problem(300, flip_y=0.2)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))

    def fitted(epochs, **options):
        model = GMLVQ(4, "sgd", epochs, 0, 0, **setting, learning_rate=0.3, **options)
        return model.fit(X, y, weights)

    each = [fitted(epochs) for epochs in range(1, 16)]
    best = max(reversed(each), key=lambda model: model.score(X, y, weights))
    assert best is not each[-1]
    kept = fitted(15, keep_best=True)
    assert_array_equal(kept.prototypes_, best.prototypes_)
    assert_array_equal(kept.omegas_, best.omegas_)


def test_dask_tells_two_fits_of_one_estimator_apart():
    X = [[0], [1], [8], [9]]
    first, second = (GMLVQ(random_state=0).fit(X, y) for y in ([0, 0, 1, 1], [1, 1, 0, 0]))
    assert tokenize(first) != tokenize(second)
