import re

import numpy as np
import pyarrow as pa
import pytest

from lupi_catalogs import (
    CatalogError,
    Cleaning,
    clean_numbers,
    derive_imaging,
    far_out_warnings,
    open_table,
)
from lupi_catalogs.sdss.columns.spectra import LINE_COLUMNS, derive_spectral
from lupi_catalogs.tables.table import read_whole
from tests.flags import parsed

COLUMNS = ["u_g", "g_r", "r_i", "i_z", "axis_ratio", "sersic_g", "sersic_r", "mu_g", "mag_r"]
COLUMNS += ["concentration", "v_disp", "sigma", "log_sfr", "log_ssfr", "log_mass"]


def follow(messages):
    flags = re.findall(r"--(?:sentinel|range) \S+", " ".join(messages))
    return parsed(Cleaning, " ".join(flags))


def test_each_bad_value_is_counted_once_under_its_cause():
    x = pa.array([1, None, np.nan, np.inf, -9999, -8.935, 50, -12000], pa.float32())
    batch = pa.record_batch({"X": x, "text": ["2.5", "null", *"123456"]})
    values, counts = clean_numbers(
        batch, ["X", "text"], follow(["--sentinel -8.935 --range x=:10"])
    )
    np.testing.assert_array_equal(values[:, 0], [1, *[np.nan] * 6, -12000])
    assert counts == {
        ("X", "missing"): 2,
        ("X", "infinite"): 1,
        ("X", "sentinel -9999"): 1,
        ("X", "sentinel -8.935"): 1,
        ("X", "outside -inf:10"): 1,
        ("text", "missing"): 1,
    }


def test_a_word_is_refused_by_column_and_value():
    with pytest.raises(CatalogError, match="column x holds 'faint'"):
        clean_numbers(pa.record_batch({"x": ["1,5", "faint"]}), ["x"], Cleaning())


def test_a_sentinel_is_proposed_only_if_no_column_needs_the_value():
    values = np.random.default_rng(0).normal([0, 0, -50], 1, (1000, 3))
    assert far_out_warnings(values, "abc") == []
    values[:400, 0], values[:30, 1] = -99, -50
    first, second = far_out_warnings(values, "abc")
    assert "a has 400 values" in first and first.endswith("--sentinel -99")
    assert "b has 30 values" in second and "--range b=" in second


@pytest.mark.parametrize("sign", [1, -1])
def test_a_lone_value_that_contradicts_its_row_is_found(sign):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 1)) + 0.1 * rng.normal(size=(5000, 2))
    values = np.column_stack([np.full(5000, np.nan), np.ones(5000), values])
    assert far_out_warnings(values, "abcd") == []
    values[7, 3] = 9 * sign
    [message] = far_out_warnings(values, "abcd")
    assert f"d has 1 value far from the rest ({9 * sign})" in message
    low, high = follow([message]).range_of("d")
    assert list(np.flatnonzero((values[:, 3] < low) | (values[:, 3] > high))) == [7]


def test_following_the_warnings_once_cleans_the_real_raw_galaxies(shared):
    def numbers(name, cleaning):
        rows = read_whole(open_table(shared / "data/galaxies" / name), COLUMNS)
        return clean_numbers(rows, COLUMNS, cleaning)[0]

    reference = numbers("sdss_clean.parquet", Cleaning())
    assert far_out_warnings(reference, COLUMNS) == []

    cleaning = follow(far_out_warnings(numbers("sdss_raw.csv.gz", Cleaning()), COLUMNS))
    mended = numbers("sdss_raw.csv.gz", cleaning)
    assert far_out_warnings(mended, COLUMNS, cleaning) == []
    np.testing.assert_allclose(np.nanstd(mended, 0), np.nanstd(reference, 0), rtol=0.15)
    assert np.nanmin(mended[:, COLUMNS.index("sigma")]) > 0
    assert np.isfinite(mended).all(axis=1).sum() > 0.99 * np.isfinite(reference).all(axis=1).sum()


def test_imaging_features_by_hand():
    raw = {
        "DERED_G": [18.0, -9999.0],
        "dered_r": [17.25, -9999.0],
        "lnlstar_i": [-20000.0, -9999.0],
        "petroR90_i": [6.0, -9999.0],
        "petroR50_i": [2.0, -9999.0],
        "mE1_i": [0.36, 0.9],
        "mE2_i": [0.48, 0.9],
    }
    assert derive_imaging(pa.record_batch(raw)).to_pydict() == {
        "g_r": [0.75, None],
        "asinh_lnl_star_i": [pytest.approx(-np.log(40000)), None],
        "concentration_i": [3.0, None],
        "ellipticity_i": [pytest.approx(0.5), None],
    }


def test_real_dr7_rows_give_believable_features(shared):
    table = open_table(shared / "archives/rows/dr7_imaging_rows.csv")
    features = derive_imaging(next(table.batches(table.columns)))
    assert features["concentration_i"].null_count == 33
    assert 1.5 < np.nanmedian(features["concentration_i"].to_numpy(False)) < 3


def test_real_undetected_lines_keep_their_spectra(shared):
    rows = read_whole(
        open_table(shared / "archives/replies/dr16_galSpecLine_rows.csv"), LINE_COLUMNS
    )
    raw = dict(zip(LINE_COLUMNS, clean_numbers(rows, LINE_COLUMNS, Cleaning())[0].T, strict=True))
    lines = derive_spectral(raw)
    assert (raw["h_alpha_flux"] < 3 * raw["h_alpha_flux_err"]).sum() > 5
    for name in ("asinh_ew_h_alpha", "asinh_ew_oiii_5007", "log_nii_h_alpha", "log_oiii_h_beta"):
        assert lines[name].null_count == 0
    assert lines["asinh_ew_oii_3726"].null_count == 1
