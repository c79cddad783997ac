"""Every way into a model cleans a table alike, by that table's own rules."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

import lupi


def test_ranges_on_names_that_differ_in_case_apply_alike_in_both_ways_to_predict():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"m_r": rng.uniform(14, 18, 200), "M_r": rng.uniform(-23, -17, 200)})
    table["kind"] = np.where(table["M_r"] < -20, "giant", "dwarf")
    cleaning = {"ranges": {"M_r": (-30, -10), "m_r": (10, 25)}}
    model = lupi.train(table, "kind", ["m_r", "M_r"], cleaning=cleaning, tune=False).model
    assert_array_equal(model.predict(table), lupi.predict(model, table)["label"])
    assert np.mean(model.predict(table) == table["kind"]) > 0.9


def test_sdss_ranges_leave_another_tables_velocities_alone():
    velocities = np.random.default_rng(0).uniform(900, 1500, 200)
    table = pd.DataFrame({"v_disp": velocities, "kind": np.where(velocities > 1200, "a", "b")})
    summary = lupi.train(table, "kind", ["v_disp"], tune=False).summary
    assert summary.model.rows == 200 and summary.model.error < 0.05


def test_rows_of_tiny_weight_make_a_fit_no_surer_than_their_absence():
    rng = np.random.default_rng(0)
    features = [f"x{n}" for n in range(6)]
    table = pd.DataFrame(rng.normal(size=(4000, 6)), columns=features)
    table["kind"] = (table["x0"] + rng.normal(size=4000) > 0).astype(int)
    table["w"] = np.where(table.index < 50, 1, 0.001)

    def log_loss(rows):
        p = lupi.train(rows, "kind", features, weight="w").model.predict_proba(table[1000:])
        return -np.log(p[np.arange(3000), table["kind"][1000:]]).mean()

    assert log_loss(table[:1000]) < log_loss(table[:50]) + 0.03
