"""Quantities: photometric redshifts against their rivals, coverage, n(z), and stellar masses.

python -m benchmarks.redshifts [rivals] [coverage] [distribution] [masses]

`rivals` reads rivals.json, or the file that LUPI_RIVALS names; `benchmarks.redshift_rivals` writes
it. The selection, and the shallower sky, are simulated.
"""

import json
import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import sem

import lupi
from benchmarks.learning import show
from benchmarks.photometry import LIMITS
from benchmarks.redshift_surveys import BANDS, Galaxies, galaxies, grid_for, grid_scores, scatter
from benchmarks.sections import run_sections
from benchmarks.surveys import DATA, SDSS
from lupi_core import GMLVQRegressor
from lupi_core.evaluation.estimates import Estimates
from lupi_core.inputs import POGSON, Inputs, flux_of

SCORES = {"scatter": ".4f", "outliers": ".1%", "CDE loss": ".2f", "CRPS": ".4f", "fit": ".1f"}
# The specific rate is left out, since with the rate it gives the mass away.
SPECTRA = ["redshift", "v_disp", "sigma", "log_sfr"]
DRAWS, SELECTIONS, N_BINS = 8, 3, 10


def inputs(rows: Galaxies) -> Inputs:
    if rows.are_fluxes:
        return Inputs.of_bands(rows.values, rows.errors)
    fluxes = flux_of(rows.values)
    return Inputs.of_bands(fluxes, fluxes * rows.errors.clip(0.0005) / POGSON)


def frame(rows: Galaxies, name: str) -> tuple[pd.DataFrame, dict]:
    """Return a table, and the roles of its columns."""
    bands = {band: f"{band}_err" for band in BANDS[name][0].split()}
    table = pd.DataFrame(np.hstack([rows.values, rows.errors]), columns=[*bands, *bands.values()])
    roles = {"quantity": "redshift", "fluxes" if rows.are_fluxes else "mags": bands}
    return table.assign(redshift=rows.redshift), roles


@cache
def fitted(name: str) -> tuple[GMLVQRegressor, float]:
    train = galaxies(name)[0]
    GMLVQRegressor(0).fit(inputs(train)[:20], train.redshift[:20])  # loads the compiled code
    start = process_time()
    return GMLVQRegressor(0).fit(inputs(train), train.redshift), process_time() - start


def rivals() -> None:
    """Scores on the test rows, CPU seconds to fit, and CPU microseconds to predict a row."""
    stored = json.loads(Path(os.environ.get("LUPI_RIVALS", "rivals.json")).read_text())
    show("Survey", "Method", *SCORES, "predict")
    for name in BANDS:
        (train, test), (model, seconds) = galaxies(name), fitted(name)
        grid, rows = grid_for(train), inputs(test)
        own = grid_scores(grid, model.predict_densities(rows).on_grid(grid), test.redshift)
        for count in (1, 10):
            start = process_time()
            for _ in range(count):
                found = model.predict_densities(inputs(test))
                found.quantiles([0.5, 0.16, 0.84, 0.025, 0.975]), found.peaks()
        own |= {"fit": seconds, "predict": (process_time() - start) / (count * len(rows))}
        for method, scores in {"lupi": own, **stored[name]}.items():
            cells = [format(scores[n], style) if n in scores else "" for n, style in SCORES.items()]
            pace = f"{1e6 * scores['predict']:.1f}" if "predict" in scores else ""
            show(name, method, *cells, pace)


def _covered(model: GMLVQRegressor, rows: Inputs, truth: np.ndarray, band: int) -> np.ndarray:
    """Return the coverage at 68% and 95% of all rows, and of each third by observed flux."""
    levels = np.abs(2 * model.predict_densities(rows).cdf(truth[:, None])[:, 0] - 1)
    parts = [levels, *np.array_split(levels[np.argsort(-rows.fluxes[:, band])], 3)]
    return np.array([[100 * np.mean(part < level) for level in (0.68, 0.95)] for part in parts])


def coverage() -> None:
    """Percent of the test rows inside their 68% / 95% intervals."""
    show("Survey", "Case", "All", "Bright third", "Middle third", "Faint third")
    for name in BANDS:
        (train, test), model = galaxies(name), fitted(name)[0]
        deep, known = inputs(test), (test.redshift, test.reference)
        sky = flux_of(LIMITS) / 5 if name == "vipers" else 3 * np.nanmedian(deep.errors, axis=0)
        noise = sky * np.random.default_rng(0).standard_normal(deep.fluxes.shape)
        shallow = Inputs.of_bands(deep.fluxes + noise, np.hypot(deep.errors, sky))
        draws = (train.take(slice(-100 * (n + 2), -100 * (n + 1))) for n in range(DRAWS))
        few = (GMLVQRegressor(n).fit(inputs(d), d.redshift) for n, d in enumerate(draws))
        cases = {
            "all labels": _covered(model, deep, *known),
            "100 labels": np.mean([_covered(each, deep, *known) for each in few], axis=0),
            "shallower": _covered(model, shallow, *known),
        }
        for case, found in cases.items():
            show(name, case, *(f"{a:.1f} / {b:.1f}" for a, b in found))


def distribution() -> None:
    """Labels kept by a simulated bright selection, and figures judged on all the other rows."""
    stated = "Scatter: held out", "stated", "true", "Outliers: stated", "true"
    show("Survey", "Labels", "Bins covered", "Mean width", *stated)
    for name in BANDS:
        train, test = galaxies(name)
        rows = Galaxies(*map(np.concatenate, zip(train[:3], test[:3], strict=True)), *train[3:])
        table, roles = frame(rows, name)
        rank = pd.Series(-inputs(rows).fluxes[:, rows.reference]).rank(pct=True, na_option="bottom")
        edges = np.quantile(rows.redshift, np.arange(1, N_BINS) / N_BINS).round(3).tolist()
        for seed in range(SELECTIONS):
            chance = 0.03 + 0.77 * expit((0.25 - rank) / 0.08)
            kept = np.random.default_rng(100 + seed).random(len(table)) < chance
            result, rest = lupi.train(table[kept], **roles, folds=3, seed=seed), table[~kept]
            with TemporaryDirectory() as folder:
                found = lupi.predict(result.model, rest, out=(out := Path(folder, "z.parquet")))
                medians = pd.read_parquet(out).redshift_p50.to_numpy()
            truth, medians = (z[~np.isnan(medians)] for z in (rest.redshift.to_numpy(), medians))
            shares = lupi.class_shares(result.model, rest, bins=edges)
            real = np.bincount(np.digitize(truth, edges)) / len(truth)
            inside = ((shares.low <= real) & (real <= shares.high)).sum()
            width, held = (shares.high - shares.low).mean(), result.summary.model.scatter
            scatters = f"{held:.4f}", found.scatter, f"{scatter(medians, truth):.4f}"
            outliers = found.outliers, f"{np.mean(abs(medians - truth) > 0.15 * (1 + truth)):.1%}"
            show(name, kept.sum(), f"{inside} of {N_BINS}", f"{width:.1%}", *scatters, *outliers)


def masses() -> None:
    """log_mass from imaging: CRPS in dex, and the change that 2,000 unlabelled spectra make."""
    table = pd.read_parquet(DATA / "galaxies/sdss_clean.parquet").dropna(subset="log_mass")
    table = table.sample(frac=1, random_state=0)
    X, Z, y = (table[c].to_numpy(float) for c in (SDSS.split(), SPECTRA, "log_mass"))
    test = slice(-3000, None)

    def scores(model: GMLVQRegressor) -> list[float]:
        judged = model.judge(Inputs(X[test]))
        held = Estimates(y[test], judged.labels, judged.p, scale=np.ones(len(judged)))
        return [held.score("crps"), 100 * np.mean(np.abs(held.pit - 0.5) < 0.34)]

    show("Labels", "Alone", "With spectra", "With shuffled spectra", "68% covers: alone", "taught")
    for n_labels in (30, 100, 300):
        found = []
        for seed in range(DRAWS):
            rng = np.random.default_rng([n_labels, seed])
            rows = rng.permutation(len(y) + test.start)[: n_labels + 2000]
            few, own = np.where(np.arange(len(rows)) < n_labels, y[rows], np.nan), rows[:n_labels]
            fits = [GMLVQRegressor(seed).fit(X[own], y[own])]
            for spectra in (Z[rows], Z[rng.permutation(rows)]):
                fits.append(GMLVQRegressor(seed).fit(X[rows], few, privileged=spectra))
            found.append(list(map(scores, fits)))
        crps, covers = np.transpose(found)
        changes = [f"{c.mean():+.1%} ± {sem(c):.1%}" for c in crps[1:] / crps[0] - 1]
        show(n_labels, f"{crps[0].mean():.3f}", *changes, *covers[:2].mean(axis=1).round(1))


if __name__ == "__main__":
    run_sections(rivals, coverage, distribution, masses)
