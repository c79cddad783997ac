"""Whole spectra, and other wide privileged data. Every spectrum here is simulated."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.table import Table
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss

import lupi
from benchmarks.data import simulated_spectra
from lupi_catalogs.tables.arrow_types import matrix_column
from lupi_core.inputs import Inputs
from lupi_core.protocol.dataset import Dataset
from lupi_core.protocol.trial import Split, Trials
from lupi_core.protocol.variants import VARIANTS
from lupi_core.soft.narrowing import Factors, narrowed

FEATURES = [f"x{k}" for k in range(12)]


def galaxies(n, seed=0):
    """Many noisy features, of which few labels cannot find the telling mixture."""
    rng = np.random.default_rng(seed)
    hidden = rng.normal(size=(n, 3))
    hidden[:, 0] = np.sign(hidden[:, 0]) * 1.2 + rng.normal(0, 0.4, n)
    X = hidden @ np.random.default_rng(5).normal(size=(3, 12)) / 2 + rng.normal(size=(n, 12))
    return X, hidden


def table_of(X, flux, **targets):
    return pa.table(dict(zip(FEATURES, X.T, strict=True)) | targets | {"flux": matrix_column(flux)})


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("lupi_flows.run.run.draw_report", lambda *_: None)


def test_spectra_teach_a_model_with_few_labels():
    (X, hidden), (new, truth) = galaxies(1000), galaxies(3000, 1)
    kind = pa.array((hidden[:, 0] > 0).astype(int), mask=np.arange(1000) >= 30)
    table, options = table_of(X, simulated_spectra(hidden, 1500), kind=kind), {"folds": 2}
    plain, taught = (
        lupi.train(table, label="kind", features=FEATURES, privileged=names, **options).model
        for names in ([], ["flux"])
    )
    assert taught.origin["privileged"] == ["flux"]
    losses = [log_loss(truth[:, 0] > 0, model.predict_proba(new)) for model in (plain, taught)]
    assert losses[1] < 0.9 * losses[0]


def test_spectra_teach_a_quantity():
    (X, hidden), (new, truth) = galaxies(600), galaxies(2000, 1)
    table = table_of(
        X, simulated_spectra(hidden, 500), age=pa.array(hidden[:, 0], mask=np.arange(600) >= 40)
    )
    unseen, errors = pa.table(dict(zip(FEATURES, new.T, strict=True))), []
    for names in ([], ["flux"]):
        model = lupi.train(
            table, quantity="age", features=FEATURES, privileged=names, folds=2
        ).model
        errors.append(np.mean((lupi.predict(model, unseen)["age_p50"] - truth[:, 0]) ** 2))
    assert errors[1] < errors[0]


@pytest.mark.parametrize("n_pixels", [300, 10_000])
def test_every_format_and_mark_of_a_bad_pixel_gives_the_same_rows(tmp_path, n_pixels):
    X, hidden = galaxies(40)
    flux, kind = simulated_spectra(hidden, n_pixels), (hidden[:, 0] > 0).astype(int)
    flux[3] = np.nan
    bad = ~np.isfinite(flux) | (flux == 0) | (flux == -9999)
    arrow = table_of(X, flux, kind=kind)
    lists = pa.array([None if row.all() else list(own) for row, own in zip(bad, flux, strict=True)])
    pq.write_table(
        arrow.drop_columns("flux").append_column("flux", lists), tmp_path / "lists.parquet"
    )
    masked = Table(arrow.drop_columns("flux").to_pydict())
    masked["flux"] = np.ma.array(np.where(bad, 1, flux).astype("f"), mask=bad)
    masked.write(tmp_path / "nan.fits")
    masked.write(tmp_path / "masks.fits", serialize_method="data_mask")
    options = {"label": "kind", "features": FEATURES, "privileged": ["FLUX"], "model": "knn"}
    tables = [arrow, masked, *sorted(tmp_path.iterdir())]
    found = [lupi.train(table, **options, tune=False, folds=2).summary.rows for table in tables]
    assert len({rows.content for rows in found}) == 1
    assert found[0].bad_values == {"flux": {"missing": 1}}


@pytest.mark.parametrize(
    ("flux", "options", "message"),
    [
        (np.ones((20, 10_001)).tolist(), {}, "10,001 pixels, and the limit is 10,000"),
        ([[1.0] * (100 + n) for n in range(20)], {}, "differ in length"),
        (
            np.ones((20, 3000)).tolist(),
            {"features": ["flux"], "privileged": []},
            "an array of 3,000",
        ),
        (np.ones((20, 100)).tolist(), {"select": 1}, "holds whole spectra"),
        (np.zeros((20, 100)).tolist(), {}, "flux has no valid value"),
    ],
)
def test_mistakes_get_one_short_message(flux, options, message):
    table = pa.table({"x": np.arange(20.0), "kind": [0, 1] * 10, "flux": flux})
    with pytest.raises((lupi.LupiError, lupi.CatalogError), match=message) as refused:
        lupi.train(table, **{"label": "kind", "features": ["x"], "privileged": ["flux"]} | options)
    assert len(str(refused.value)) < 200


def test_factors_recover_what_made_the_values_despite_gaps_and_wild_ones():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(800, 3))
    values = hidden @ rng.normal(size=(3, 300)) + rng.uniform(1, 6, 300) * rng.normal(
        size=(800, 300)
    )
    values[rng.random(values.shape) < 0.3] = np.nan
    values[rng.random(values.shape) < 0.001] = 1e30
    found = Factors.of(values[:400])(values[400:])
    assert found.shape[1] <= 4
    assert LinearRegression().fit(found, hidden[400:]).score(found, hidden[400:]) > 0.9


def test_a_few_telling_columns_are_found_among_a_thousand():
    X, hidden = galaxies(500)
    wide = np.random.default_rng(1).normal(size=(500, 1000))
    wide[:, [7, 500, 999]] = hidden
    assert np.array_equal(narrowed(X, wide), hidden)


def test_held_out_spectra_have_no_say_in_a_fit():
    X, hidden = galaxies(600)
    codes, held = np.where(np.arange(600) < 60, hidden[:, 0] > 0, -1), np.arange(600) < 30
    flux = simulated_spectra(hidden, 200)
    data = Dataset(
        Inputs(X), codes, np.ones((600, 1)), spectra=flux / np.nanmedian(flux, 1)[:, None]
    )
    spoiled = replace(data, spectra=np.where(held[:, None], data.spectra[:, ::-1], data.spectra))
    fits = [Trials(each, Split(0), held).estimator(VARIANTS["best"]) for each in (data, spoiled)]
    assert fits[0][1]["teaching"] != "none"
    assert np.array_equal(fits[0][0].classifier.maps_, fits[1][0].classifier.maps_)
