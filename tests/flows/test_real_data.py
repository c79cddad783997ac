import json
import shlex

import pytest

from lupi_core.protocol.variants import PAPER_EIGHT
from lupi_flows.cluster.progress import silent
from lupi_flows.reproduce.galaxies import reproduce_galaxies
from lupi_flows.reproduce.uci import reproduce_uci
from lupi_flows.study.outputs import read_summary
from lupi_flows.study.settings import StudySettings

pytestmark = pytest.mark.usefixtures("blank_figures")

FEATURES = "u_g,g_r,r_i,i_z,axis_ratio,sersic_g,sersic_r,mu_g,mag_r,concentration"
PRIVILEGED = "v_disp,sigma,log_sfr,log_ssfr,log_mass"
QUICK = {"tune": False, "controls": False, "splits": 1, "folds": 2}


@pytest.fixture
def study(shared, cli, client, tmp_path):
    address = client.scheduler.address

    def run(name, *flags):
        columns = ["--label", "zoo_class", "--features", FEATURES, "--privileged", PRIVILEGED]
        flags += ("--no-tune", "--no-controls", "--folds=2", f"--scheduler={address}")
        done = cli("study", shared / "data/galaxies" / name, *columns, "--out", tmp_path, *flags)
        return read_summary(tmp_path), done.stderr

    return run


def test_the_raw_galaxies_once_cleaned_as_advised_match_the_clean_ones(study):
    clean, _ = study("sdss_clean.parquet")
    assert list(clean.variants) == PAPER_EIGHT and clean.rows.class_sizes == [2170, 219, 3656]
    assert max(scores.error.mean for scores in clean.variants.values()) < 0.065

    _, said = study("sdss_raw.csv.gz", "--splits", 1, "--variants", "knn")
    advice = [line.partition("missing, add ")[2] for line in said.splitlines()]
    assert "u_g has" in said and "mag_r: 6 sentinel -9999" in said
    mended, said = study("sdss_raw.csv.gz", *shlex.split(" ".join(advice)))
    assert "far from the rest" not in said
    # The two tables' splits differ, which alone moves an error by a third of a point.
    changes = [mended.variants[n].error.mean - s.error.mean for n, s in clean.variants.items()]
    assert max(map(abs, changes)) < 0.012 and abs(sum(changes)) / len(changes) < 0.006


def test_reproduce_uci(shared, client, tmp_path):
    division, third, fourth = reproduce_uci(
        shared / "data", tmp_path, StudySettings(**QUICK), client, silent
    ).values()
    assert set(division[0]["privileged"].split(",")) == {"petal_length", "petal_width"}
    assert read_summary(tmp_path / "abalone").rows.class_sizes == [1407, 1447, 1323]
    ours = read_summary(tmp_path / "pima").variants["it-tb"].error.mean
    assert third[1]["pima"] == f"{ours:.3f} (0.30)"
    assert fourth[0]["iris"].split()[0] == third[0]["iris"].split()[0]


def test_reproduce_digits(shared, cli, client, tmp_path, monkeypatch):
    monkeypatch.setattr("lupi_flows.reproduce.digits.SIZES", (40, 90))
    quick = ["--no-tune", "--samples", 1, "--scheduler", client.scheduler.address]
    done = cli("reproduce", "digits", "--data", shared / "data/digits", "--out", tmp_path, *quick)
    by_size, _ = json.loads((tmp_path / "comparison.json").read_text())["tables"]
    mistakes = {row["variant"]: int(row["90"]) for row in by_size["rows"]}
    assert all(mistakes[name] < 0.2 * 1866 for name in ("gmlvq", "svm", "svm+", "dsvm+"))
    assert by_size["title"] in done.stdout
    assert (tmp_path / "digits.png").stat().st_size > 10_000


def test_reproduce_galaxies(shared, client, tmp_path):
    columns = {
        "label": "hubble_class",
        "features": ["g_r", "concentration"],
        "privileged": ["log_ssfr"],
    }
    table = shared / "data/galaxies/sdss_clean.parquet"
    seventh, third = reproduce_galaxies(
        table, tmp_path, StudySettings(**columns, **QUICK), client, silent
    ).values()
    assert third[0]["33%"] == third[0]["100%"] == seventh[0]["error % (95% interval)"]
    assert seventh[1]["paper"] == "1.9"
