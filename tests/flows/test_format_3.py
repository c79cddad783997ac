"""What version 0.3.0 stored opens whole, and gives the same answers."""

from pathlib import Path

import pandas as pd
import pytest

import lupi
from lupi_catalogs import open_table, verify_catalog
from lupi_flows.study.outputs import read_summary

FOLDER = Path(__file__).parents[1] / "fixtures/format-3"


def test_the_catalogue_is_whole():
    assert verify_catalog(FOLDER / "catalog") == []
    table = open_table(FOLDER / "catalog")
    assert table.simulated and (table.roles.id, table.roles.label) == ("objid", "kind")


@pytest.mark.parametrize(("name", "n_labels"), [("classes", 66), ("redshifts", 62)])
def test_a_model_gives_the_answers_that_it_gave(name, n_labels, tmp_path):
    summary = read_summary(FOLDER / name)
    assert summary.format_version == 3 and summary.forecast.worth > 20
    assert summary.model.rows == len(pd.read_parquet(FOLDER / name / "heldout.parquet")) == n_labels
    found = lupi.predict(FOLDER / name, FOLDER / "catalog", out=tmp_path / "now.parquet")
    assert found.trained_on == n_labels and not found.withheld
    then, now = map(pd.read_parquet, (FOLDER / f"{name}.parquet", tmp_path / "now.parquet"))
    pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-4)
