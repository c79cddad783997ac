"""Which new models may replace a published one, on simulated rows whose true classes are known."""

import shutil

import numpy as np
import pandas as pd
import pytest

from lupi_catalogs import open_table
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.train.stage import run_train
from lupi_flows.unattended.gate import contests
from lupi_flows.unattended.publishing import Models

pytestmark = pytest.mark.usefixtures("blank_figures")

FEATURES = ["a", "b", "c"]
VOTES = {"votes": {"disc": "for_disc", "round": "for_round"}}


def sky(seed, n=1000, apart=1.5):
    """At the default distance between the classes, the least possible error is 6.7%."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n, 3)), columns=FEATURES)
    rows["is_round"] = rng.random(n) < 0.5
    rows["a"] += np.where(rows.is_round, apart, -apart)
    return rows.assign(objid=10**17 + 10**6 * seed + np.arange(n))


def spoiled(rows, share):
    return rows.assign(
        is_round=rows.is_round ^ (np.random.default_rng(9).random(len(rows)) < share)
    )


def blurred(rows):
    return rows.assign(a=rows.a + np.random.default_rng(9).normal(0, 2, len(rows)))


OLD = sky(0)


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    def run(*batches, **settings):
        folder, rows = (
            tmp_path_factory.mktemp("run"),
            pd.concat(batches).sample(frac=1, random_state=0),
        )
        rows["kind"] = np.where(rows.is_round, "round", "disc")
        rows["for_round"] = np.where(rows.is_round, 19, 1)
        rows["for_disc"] = 20 - rows.for_round
        rows.to_parquet(table := folder / "table.parquet", index=False)
        target = {} if "votes" in settings else {"label": "kind"}
        chosen = {"features": FEATURES, "model": "knn", "tune": False} | target | settings
        run_train(table, folder, TrainSettings(**chosen), report=False)
        (folder / "report.html").touch()
        return folder

    return run


@pytest.fixture(scope="module")
def published(train):
    return train(OLD)


def compare(old, new, heldout="heldout.parquet"):
    table = open_table(new / "table.parquet")
    return contests(old / "model.lupi", heldout and old / heldout, new, table)


def is_withheld(old, new, **options):
    found = compare(old, new, **options)
    assert found
    return any(each.is_lost for each in found)


@pytest.mark.parametrize(
    "batches",
    [
        pytest.param([spoiled(OLD, 0.3)], id="some old labels swapped"),
        pytest.param([spoiled(OLD, 1)], id="all swapped, so that its own error is as low as ever"),
        pytest.param([OLD, spoiled(sky(1), 0.5)], id="a batch of random labels"),
    ],
)
def test_spoiled_labels_do_not_replace_a_good_model(train, published, batches):
    assert is_withheld(published, train(*batches))


@pytest.mark.parametrize(
    "batches",
    [
        pytest.param([OLD], id="the same rows in which the published model is flattered"),
        pytest.param([OLD, sky(1)], id="more rows"),
        pytest.param([OLD, sky(1, 2000, apart=0.4)], id="harder rows added"),
        pytest.param([sky(1, apart=0.4)], id="only harder rows"),
        pytest.param([blurred(OLD)], id="noisier inputs for the same rows"),
        pytest.param([spoiled(OLD, 0.01)], id="a few labels changed"),
    ],
)
def test_a_catalogue_that_grows_or_gets_harder_is_not_blocked(train, published, batches):
    assert not is_withheld(published, train(*batches))


def test_rows_are_matched_though_their_ids_have_become_text(train, published):
    assert is_withheld(published, train(spoiled(OLD, 0.3).astype({"objid": str})))


def test_mended_labels_replace_spoiled_ones(train, published):
    assert not is_withheld(train(spoiled(OLD, 0.3)), published)


def test_worse_settings_lose_on_new_rows_alone(train, published):
    assert is_withheld(published, train(sky(1), features=["b", "c"]), heldout=None)


def test_votes_are_judged_too_but_not_against_labels(train, published):
    by_votes = train(OLD, model="best", **VOTES)
    assert is_withheld(by_votes, train(spoiled(OLD, 0.3), model="best", **VOTES))
    assert not is_withheld(by_votes, by_votes)
    assert compare(published, by_votes) == []


def test_the_rival_is_whichever_version_was_copied_in(train, published, tmp_path):
    models, worse = Models(tmp_path), train(spoiled(OLD, 0.3))
    first = models.publish(published, "first")
    assert str(tmp_path / "models") in models.withhold(worse, "second", "Worse.")
    assert models.is_current("first") and models.objection("second").startswith("Worse.")
    assert models.objection("third") is None
    # As version 0.2.0 left it.
    (first / "heldout.parquet").unlink()
    assert models.heldout(worse) is None
    assert models.heldout(published).read_bytes() == (published / "heldout.parquet").read_bytes()

    [withheld] = tmp_path.glob("models/*-second")
    shutil.copy(withheld / "model.lupi", models.published)
    assert models.objection("second") is None
    assert models.heldout(published) == withheld / "heldout.parquet"


def test_a_quantity_is_withheld_if_its_new_values_are_spoiled(train):
    def masses(rows, spoiled=0.0):
        rng = np.random.default_rng(len(rows))
        return rows.assign(mass=rows.b + rng.normal(0, 0.1, len(rows)) + spoiled)

    roles = {"label": None, "quantity": "mass", "model": "best", "folds": 2}
    earlier = masses(sky(0, 150))
    old = train(earlier, **roles)
    assert not is_withheld(old, train(earlier, masses(sky(1, 100)), **roles))
    assert is_withheld(old, train(earlier, masses(sky(1, 300), spoiled=2), **roles))
