"""The solvers against a general QP solver, SVC, and the conditions of optimality."""

import clarabel
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import SVC

from lupi_core.svm import DSVMPlus, OracleSVM, SMOClassifier, SVMPlus
from lupi_core.svm.kernels import Kernel

pytestmark = pytest.mark.filterwarnings("error")
PLUS_SOLVERS = ["asmo", "casmo", "auto"]


def two_classes(n, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice([-1, 1], n, p=[0.6, 0.4])
    hidden = rng.normal(size=(n, 3)) + 0.7 * y[:, None]
    X = np.column_stack([hidden + 0.7 * rng.normal(size=(n, 3)), rng.normal(size=n)])
    hidden[rng.random(n) < missing, 0] = np.nan
    return X, y, hidden


def minimise(P, q, A, b):
    """Minimise x'Px / 2 + q'x with Ax >= b."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-11
    cones = [clarabel.NonnegativeConeT(len(b))]
    P, A = sparse.csc_matrix(P), sparse.csc_matrix(-A)
    solution = clarabel.DefaultSolver(P, q, A, -b, cones, settings).solve()
    assert "Solved" in str(solution.status)
    return np.array(solution.x), solution.obj_val


def features(K):
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-13 * values.max()
    return vectors[:, kept] * np.sqrt(values[kept])


def primal_svm_plus(K, K_star, y, known, cost, rho):
    """Solve the primal, which shares no algebra with the solver, over w, b, w*, d and slacks."""
    n, F, F_star = len(y), features(K), features(K_star)
    decision = np.column_stack([F, np.ones(n)])
    correcting = np.zeros((n, F_star.shape[1] + 1))
    correcting[known] = np.column_stack([F_star, np.ones(known.sum())])
    slack = np.hstack([0 * decision, correcting, np.eye(n)[:, ~known]])
    margin = slack.copy()
    margin[:, : decision.shape[1]] = y[:, None] * decision
    b, d = F.shape[1], F.shape[1] + F_star.shape[1] + 1
    penalty = np.zeros(slack.shape[1])
    penalty[:b], penalty[b + 1 : d] = 1, rho
    x, objective = minimise(
        np.diag(penalty),
        (cost * np.ones(n)) @ slack,
        np.vstack([margin, slack]),
        np.repeat([1.0, 0], n),
    )
    return objective, decision @ x[: b + 1], (slack @ x)[known], x[b], x[d]


def assert_matches_primal(model, X, Z, expected):
    objective, decisions, slacks, b, d = expected
    np.testing.assert_allclose(model.objective_, objective, rtol=1e-7)
    np.testing.assert_allclose(model.decision_function(X), decisions, atol=2e-4)
    np.testing.assert_allclose(model.correcting_function(Z), slacks, atol=2e-4)
    np.testing.assert_allclose([*model.intercept_, *model.correcting_intercept_], [b, d], atol=2e-4)


def assert_optimal(model, X, y, Z):
    """Check the KKT conditions from the dual variables, with scikit-learn's kernels."""
    (alpha,), (beta,), C, tol = model.alpha_, model.beta_, model.C, model.tol
    known = ~np.isnan(Z).any(axis=1)
    tau = (alpha + beta - C)[known]
    assert min(alpha.min(), beta.min(), (C - alpha[~known]).min(initial=0)) >= 0
    assert max(abs(alpha @ y), abs(tau.sum())) < 1e-9 * C * len(y)
    excess = y * (rbf_kernel(X, gamma=model.gamma_) @ (y * alpha) + model.intercept_) - 1
    phi = rbf_kernel(Z[known], gamma=model.gamma_star_) @ tau / model.rho
    phi += model.correcting_intercept_
    excess[known] += phi
    assert excess[known | (alpha < C)].min() > -2 * tol
    assert excess[alpha > 0].max() < 2 * tol
    assert phi.min() > -2 * tol
    assert phi[beta[known] > 0].max(initial=0) < 2 * tol


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("rho", [0.05, 1, 100])
@pytest.mark.parametrize("C", [0.1, 1, 100])
def test_every_solver_matches_the_primal_qp(C, rho, missing):
    X, y, Z = two_classes(70, missing)
    known = ~np.isnan(Z).any(axis=1)
    K, K_star = rbf_kernel(X, gamma=0.3), rbf_kernel(Z[known], gamma=0.7)
    expected = primal_svm_plus(K, K_star, y, known, C, rho)
    for solver in PLUS_SOLVERS:
        model = SVMPlus(C, rho, 0.3, 0.7, solver=solver, tol=1e-6).fit(X, y, privileged=Z)
        assert_matches_primal(model, X, Z[known], expected)
        assert_optimal(model, X, y, Z)


@pytest.mark.parametrize("kernel_star", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_kernels_and_class_weights_match_the_primal_qp(kernel, kernel_star):
    X, y, Z = two_classes(80, seed=1)
    K = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.2, degree=3, coef0=1)
    K_star = pairwise_kernels(
        Z, metric=kernel_star, filter_params=True, gamma=0.4, degree=2, coef0=2
    )
    expected = primal_svm_plus(K, K_star, y, np.ones(80, bool), np.where(y > 0, 3, 2), 5)
    for solver in PLUS_SOLVERS:
        model = SVMPlus(2, 5, 0.2, 0.4, solver=solver, tol=1e-7, class_weight={1: 1.5})
        model.set_params(
            kernel=kernel, coef0=1, kernel_star=kernel_star, degree_star=2, coef0_star=2
        )
        assert_matches_primal(model.fit(X, y, privileged=Z), X, Z, expected)


@pytest.mark.parametrize("options", [{}, {"cache_size": 0.1}, {"n_conjugate": 1}], ids=str)
@pytest.mark.parametrize("solver", PLUS_SOLVERS)
def test_problems_larger_than_a_block_reach_the_optimum(solver, options):
    X, y, Z = two_classes(700, missing=0.1)
    assert_optimal(SVMPlus(solver=solver, **options).fit(X, y, privileged=Z), X, y, Z)


@pytest.mark.parametrize("solver", PLUS_SOLVERS)
@pytest.mark.parametrize("case", ["duplicates", "conflicts", "constant", "one class", "one row"])
def test_degenerate_data_reaches_the_optimum(case, solver):
    X, y, Z = two_classes(120)
    if case in ("duplicates", "conflicts"):
        X[60:], Z[60:], y[60:] = X[:60], Z[:60], y[:60] * (1 if case == "duplicates" else -1)
    elif case == "constant":
        Z[:] = 7
    else:
        Z[y > 0 if case == "one class" else slice(1, None)] = np.nan
    assert_optimal(SVMPlus(solver=solver).fit(X, y, privileged=Z), X, y, Z)


@pytest.mark.parametrize(
    ("C", "rho"), [(1e-8, 1), (1e6, 1), (1, 1e-6), (1, 1e10), (1e-6, 1e-6), (1e6, 1e6)]
)
def test_extreme_parameters_reach_the_optimum(C, rho):
    X, y, Z = two_classes(200, missing=0.1)
    assert_optimal(SVMPlus(C, rho).fit(X, y, privileged=Z), X, y, Z)


def test_a_warm_start_saves_steps_and_changes_no_answer():
    X, y, Z = two_classes(300, missing=0.1)
    model = SVMPlus(warm_start=True).fit(X, y, privileged=Z)
    assert_optimal(model.set_params(C=1.5).fit(X, y, privileged=Z), X, y, Z)
    assert model.n_iter_ < SVMPlus(C=1.5).fit(X, y, privileged=Z).n_iter_
    for other in (two_classes(300, missing=0.3), two_classes(300, seed=1), two_classes(100)):
        assert_optimal(model.fit(*other), *other)


def test_a_supple_correcting_function_gives_the_ordinary_svm():
    X, y, Z = two_classes(100)
    model = SVMPlus(rho=1e-6, gamma_star=20, tol=1e-5).fit(X, y, privileged=Z)
    expected = SVC(tol=1e-6).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=2e-3)


@pytest.mark.parametrize("options", [{"max_iter": 20}, {"C": 1e10, "rho": 1e-10}, {"tol": 1e-300}])
def test_not_converging_warns_and_says_what_to_change(options):
    X, y, Z = two_classes(60)
    with pytest.warns(ConvergenceWarning, match="lower C, raise rho"):
        model = SVMPlus(**options).fit(X, y, privileged=Z)
    assert model.n_iter_[0] <= options.get("max_iter", np.inf)
    assert np.isfinite(model.decision_function(X)).all()


def test_conjugate_steps_are_far_fewer_when_slack_is_dear():
    X, y, Z = two_classes(150)
    plain, conjugate = (SVMPlus(30, solver=s).fit(X, y, privileged=Z) for s in ("asmo", "casmo"))
    assert conjugate.n_iter_ < plain.n_iter_ / 10


@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_smo_and_csmo_match_svc(kernel, C):
    X, y, _ = two_classes(300)
    expected = SVC(C=C, kernel=kernel, tol=1e-7).fit(X, y)
    for solver in ("smo", "csmo", "auto"):
        model = SMOClassifier(C, kernel=kernel, solver=solver, tol=1e-7).fit(X, y)
        # SVC keeps its kernel values in single precision.
        np.testing.assert_allclose(
            model.decision_function(X), expected.decision_function(X), atol=1e-4 * max(C, 1)
        )
        assert set(model.support_) == set(expected.support_)


@pytest.mark.parametrize("solver", ["smo", "csmo"])
def test_oracle_svm_matches_the_primal_qp(solver):
    X, y, Z = two_classes(80)
    slacks = 1 - y * Z.mean(axis=1)
    F = features(rbf_kernel(X, gamma=0.5))
    decision = np.column_stack([F, np.ones(80)])
    penalty = np.diag([*np.ones(F.shape[1]), 0])
    x, objective = minimise(penalty, np.zeros(len(penalty)), y[:, None] * decision, 1 - slacks)
    model = OracleSVM(gamma=0.5, solver=solver, tol=1e-7).fit(X, y, privileged=slacks)
    np.testing.assert_allclose(model.objective_, objective, rtol=1e-7)
    np.testing.assert_allclose(model.decision_function(X), decision @ x, atol=1e-4)


def test_oracle_svm_recovers_the_svm_whose_slacks_it_is_told():
    X, y, _ = two_classes(150)
    decisions = SVC(tol=1e-8).fit(X, y).decision_function(X)
    slacks = np.maximum(1 - y * decisions, 0)
    slacks[::4] = np.nan
    model = OracleSVM(tol=1e-7).fit(X, y, privileged=slacks)
    np.testing.assert_allclose(model.decision_function(X), decisions, atol=1e-3)


def test_oracle_svm_warns_when_no_function_fits_its_slacks():
    X, y, _ = two_classes(60)
    with pytest.warns(ConvergenceWarning, match="larger slacks"):
        OracleSVM(kernel="linear").fit(X, y, privileged=np.zeros(60))


def test_dsvm_plus_is_svm_plus_on_the_deviations_from_svc():
    X, y, Z = two_classes(90, missing=0.2)
    known = ~np.isnan(Z).any(axis=1)
    teacher = SVC(C=3, gamma=0.4, tol=1e-8).fit(Z[known], y[known])
    deviations = 1 - y[known] * teacher.decision_function(Z[known])
    K_star = rbf_kernel(deviations[:, None], gamma=1 / deviations.var())
    objective, decisions, slacks, *_ = primal_svm_plus(
        rbf_kernel(X, gamma=0.3), K_star, y, known, 2, 0.5
    )
    model = DSVMPlus(2, 0.5, 0.3, 0.4, C_star=3, tol=1e-7).fit(X, y, privileged=Z)
    np.testing.assert_allclose(model.objective_, objective, rtol=1e-5)
    np.testing.assert_allclose(model.decision_function(X), decisions, atol=1e-3)
    np.testing.assert_allclose(model.correcting_function(Z, y)[known], slacks, atol=1e-3)


def test_rbf_values_are_exact_far_from_the_origin_and_across_tiles():
    rng = np.random.default_rng(0)
    points, weights = 1e6 + 3 * rng.normal(size=(450, 2)), rng.normal(size=(450, 2))
    expected = np.exp(-2 * ((points[:, None] - points) ** 2).sum(axis=2))
    kernel, matrix = Kernel("rbf", 2, 3, 0), np.zeros((450, 450))
    kernel.add_matrix(points, 1, matrix)
    np.testing.assert_allclose(matrix, expected, rtol=1e-12, atol=1e-40)
    np.testing.assert_allclose(
        kernel.expand(points, points, weights), expected @ weights, atol=1e-11
    )
