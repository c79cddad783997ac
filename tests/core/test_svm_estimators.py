"""The machines as scikit-learn estimators: several classes, missing rows, bad input, limits."""

import pickle
import tracemalloc

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from lupi_core.svm import DSVMPlus, OracleSVM, SMOClassifier, SVMPlus

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
MACHINES = [SVMPlus, DSVMPlus, OracleSVM, SMOClassifier]
NAMES = np.array(["elliptical", "merger", "spiral"])


def three_classes(n=150):
    rng = np.random.default_rng(0)
    labels = rng.choice(3, n, p=[0.5, 0.15, 0.35])
    Z = 2 * np.eye(3)[labels] + rng.normal(size=(n, 3))
    X = Z + 0.6 * rng.normal(size=(n, 3))
    Z[::9, 1] = np.nan
    return X, NAMES[labels], Z


@parametrize_with_checks([machine() for machine in MACHINES])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("privileged", [None, np.full(150, np.nan)], ids=["None", "NaN"])
@pytest.mark.parametrize("machine", MACHINES)
def test_without_privileged_data_each_is_svc(machine, privileged, class_weight):
    X, y, _ = three_classes()
    model = machine(tol=1e-7, class_weight=class_weight).fit(X, y, privileged=privileged)
    expected = SVC(tol=1e-7, class_weight=class_weight, break_ties=True).fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-4)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize("machine", [SVMPlus, DSVMPlus])
def test_several_classes_are_one_machine_for_each_pair(machine):
    X, y, Z = three_classes()

    def slacks(model, rows):
        labels = [y[rows]] if machine is DSVMPlus else []
        return model.correcting_function(Z[rows], *labels)

    model = machine(gamma=0.2, gamma_star=0.3).fit(X, y, privileged=Z)
    for column, left_out in enumerate(NAMES[::-1]):
        rows = y != left_out
        pair = clone(model).fit(X[rows], y[rows], privileged=Z[rows])
        margins = model.pairwise_decision_function(X)[:, column]
        np.testing.assert_allclose(margins, pair.decision_function(X), atol=1e-9)
        np.testing.assert_allclose(slacks(model, rows)[:, column], slacks(pair, rows), atol=1e-9)
        np.testing.assert_array_equal(np.isnan(slacks(pair, rows)), np.isnan(Z[rows, 1]))


def test_a_pair_without_a_teacher_gets_ordinary_slacks():
    X, y, Z = three_classes()
    Z[y == "merger"] = np.nan
    model = DSVMPlus().fit(X, y, privileged=Z)
    plain = SMOClassifier().fit(X, y)
    same = np.isclose(model.pairwise_decision_function(X), plain.pairwise_decision_function(X))
    assert same.all(axis=0).tolist() == [True, False, True]
    assert np.isnan(model.correcting_function(Z, y)).all(axis=0).tolist() == [True, False, True]


def test_oracle_svm_takes_a_column_of_slacks_for_each_pair():
    X, y, _ = three_classes()
    margins = SMOClassifier(tol=1e-8).fit(X, y).pairwise_decision_function(X)
    signs = np.where(y[:, None] == NAMES[[1, 2, 2]], 1, -1)
    model = OracleSVM(tol=1e-8).fit(X, y, privileged=np.maximum(1 - signs * margins, 0))
    np.testing.assert_allclose(model.pairwise_decision_function(X), margins, atol=1e-3)


@pytest.mark.parametrize("machine", [SVMPlus, DSVMPlus])
def test_grid_search_slices_privileged_data_through_a_pipeline(machine):
    X, y, Z = three_classes()
    pipeline, step = make_pipeline(StandardScaler(), machine()), machine.__name__.lower()
    search = GridSearchCV(pipeline, {f"{step}__rho": [1.0, 30.0]}, cv=KFold(2))
    search.fit(X, y, **{f"{step}__privileged": Z})
    pipeline.fit(X[75:], y[75:], **{f"{step}__privileged": Z[75:]})
    assert search.cv_results_["split0_test_score"][0] == pipeline.score(X[:75], y[:75])
    assert len(search.best_estimator_[-1].privileged_vectors_) == np.isfinite(Z[:, 1]).sum()


@pytest.mark.parametrize("machine", [SVMPlus, DSVMPlus])
def test_fitted_state_is_plain_and_repeatable(machine):
    X, y, Z = three_classes(400)
    model = machine().fit(X, y, privileged=Z)
    for name in vars(model).keys() - model.get_params().keys():
        assert np.asarray(getattr(model, name)).dtype != object, name
    for twin in (pickle.loads(pickle.dumps(model)), clone(model).fit(X, y, privileged=Z)):
        np.testing.assert_array_equal(twin.decision_function(X), model.decision_function(X))


def test_memory_follows_the_cache_and_not_the_square_of_the_rows():
    X, y, Z = three_classes(3000)
    model, many = SVMPlus(rho=100, cache_size=4), np.tile(X, (20, 1))
    clone(model).set_params(solver="casmo").fit(X[:50], y[:50], privileged=Z[:50])  # compiles
    clone(model).fit(X[:50], y[:50], privileged=Z[:50])
    tracemalloc.start()
    try:
        model.fit(X, y, privileged=Z).predict(many)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 12 * 2**20  # one 3,000 x 3,000 matrix is 69 MiB


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("C", 0),
        ("C", "1"),
        ("rho", np.inf),
        ("tol", np.nan),
        ("gamma", "wide"),
        ("gamma_star", -1),
        ("gamma_deviation", None),
        ("kernel_star", "sigmoid"),
        ("solver", "smo"),
        ("degree", 2.5),
        ("coef0_star", -1),
        ("max_iter", -1),
        ("n_conjugate", 0),
        ("cache_size", 0),
        ("class_weight", "even"),
        ("class_weight", {"merger": 0}),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        DSVMPlus(**{name: value}).fit(*three_classes())


def test_bad_data_is_named():
    X, y, Z = three_classes()
    model, taught = SVMPlus().fit(X, y, Z), DSVMPlus().fit(X, y, Z)
    mistakes = {
        "privileged has 149 rows": lambda: SVMPlus().fit(X, y, Z[1:]),
        "privileged contains infinity": lambda: SVMPlus().fit(X, y, np.full(150, np.inf)),
        "one class": lambda: SVMPlus().fit(X, np.zeros(150), Z),
        "overflow": lambda: SVMPlus(kernel="linear", gamma=1).fit(1e200 * X, y, Z),
        "one column of slacks": lambda: OracleSVM().fit(X, y, Z[:, :2]),
        "privileged has 2 columns": lambda: model.correcting_function(Z[:, :2]),
        "no privileged data": lambda: SVMPlus().fit(X, y).correcting_function(Z),
        "y must give": lambda: taught.correcting_function(Z, np.full(150, "star")),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ValueError, match=message):
            mistake()


@pytest.mark.parametrize("machine", [SVMPlus, DSVMPlus])
def test_real_galaxies_are_classified_about_as_well_as_by_svc(machine, shared):
    table = pq.read_table(shared / "data/galaxies/sdss_clean.parquet")
    table = table.filter(table["zoo_class"].is_valid())

    def columns(names):
        return scale(np.column_stack([table[name].to_numpy() for name in names.split()]))

    X = columns("u_g g_r r_i i_z axis_ratio sersic_g sersic_r mu_g mag_r concentration")
    Z, y = columns("v_disp sigma log_sfr log_ssfr log_mass"), table["zoo_class"].to_numpy()
    model = machine().fit(X[::2], y[::2], privileged=Z[::2])
    baseline = SVC().fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > baseline.score(X[1::2], y[1::2]) - 0.02
