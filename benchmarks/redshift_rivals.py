"""The rivals for photometric redshifts. Each returns its scores, and its CPU times.

They need flexcode, xgboost and catboost, but not lupi, so they can have their own environment:

    python -m benchmarks.redshift_rivals rivals.json
"""

import json
import sys
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from time import process_time

import numpy as np
from scipy.special import expit, logsumexp, softmax
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler

from benchmarks.redshift_surveys import BANDS, Galaxies, galaxies, grid_for, grid_scores, scatter

COMPONENTS, UNITS, BATCH, EPOCHS = 5, 96, 128, 150
LEAST_LOG_WIDTH, STEEPEST = -6, 1
COSINES = (35, 70, 140)


def catboost(train: Galaxies, test: Galaxies) -> dict[str, float]:
    """CatBoost with its defaults, minimising the absolute error in log(1 + z)."""
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(
        loss_function="MAE", thread_count=1, verbose=False, allow_writing_files=False
    )
    start = process_time()
    model.fit(train.colours(), np.log1p(train.redshift))
    seconds = process_time() - start
    predicted = np.expm1(model.predict(test.colours()))
    return {"scatter": scatter(predicted, test.redshift), "fit": seconds}


def flexzboost(train: Galaxies, test: Galaxies, cosines: int = 35) -> dict[str, float]:
    """FlexZBoost as RAIL tunes it: bumps, then sharpening, on a quarter, and then a full fit."""
    from flexcode import FlexCodeModel
    from flexcode.loss_functions import cde_loss
    from flexcode.post_processing import normalize, remove_bumps, sharpen
    from flexcode.regression_models import XGBoost

    X, z, cut = train.colours(), train.redshift, 3 * len(train.redshift) // 4
    trees = {"max_depth": 8, "objective": "reg:squarederror", "n_jobs": 1}
    model = FlexCodeModel(XGBoost, cosines, z_min=0, z_max=z.max(), regression_params=trees)
    model.model.models.n_jobs = 1
    points = 301 * cosines // 35
    start = process_time()
    model.fit(X[:cut], z[:cut])
    raw, grid = model.predict(X[cut:], points)

    def loss(bump: float, power: float | None = None) -> float:
        pdf = raw * z.max()
        normalize(pdf)
        remove_bumps(pdf, bump)
        if power:
            sharpen(pdf, power)
        return cde_loss(pdf / z.max(), grid, z[cut:])

    bump = model.bump_threshold = min(np.linspace(0.02, 0.35, 20), key=loss)
    model.sharpen_alpha = min(np.linspace(0.7, 2.1, 15), key=lambda power: loss(bump, power))
    model.fit(X, z)
    fitted = process_time()
    pdf, grid = model.predict(test.colours(), points)
    times = {"fit": fitted - start, "predict": (process_time() - fitted) / len(pdf)}
    fine = grid_for(train)
    pdf = np.array([np.interp(fine, grid.ravel(), row, right=0) for row in pdf])
    return grid_scores(fine, pdf, test.redshift) | times


def networks(train: Galaxies, test: Galaxies) -> dict[str, float]:
    """The mean density of three mixture density networks of log(1 + z)."""
    start = process_time()
    inputs = make_pipeline(RobustScaler(), SimpleImputer(add_indicator=True)).fit(train.colours())
    X, new = (2 * np.arcsinh(inputs.transform(rows.colours()) / 2) for rows in (train, test))
    logs, grid = np.log1p(train.redshift), grid_for(train)
    y, at = ((values - logs.mean()) / logs.std() for values in (logs, np.log1p(grid)))
    fits = [_network(X.astype("f"), y.astype("f"), np.random.default_rng(s)) for s in range(3)]
    seconds = process_time() - start
    pdf = np.zeros((len(new), len(grid)))
    for layers in fits:
        gates, means, log_widths = np.split(_forward(layers, new)[-1].T[:, :, None], 3)
        log_widths = np.maximum(log_widths, LEAST_LOG_WIDTH)
        for share, mean, width in zip(softmax(gates, 0), means, np.exp(log_widths), strict=True):
            pdf += share / width * np.exp(-(((at - mean) / width) ** 2) / 2)
    pdf /= len(fits) * np.sqrt(2 * np.pi) * logs.std() * (1 + grid)
    return grid_scores(grid, pdf, test.redshift) | {"fit": seconds}


def _forward(layers: list[np.ndarray], X: np.ndarray) -> list[np.ndarray]:
    """Return the input, each hidden layer before and after its SiLU, and the output."""
    seen = [X]
    for layer in layers:
        summed = seen[-1] @ layer[:-1] + layer[-1]
        seen += [summed] if layer is layers[-1] else [summed, summed * expit(summed)]
    return seen


def _loss_and_slope(output: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    gates, means, log_widths = np.split(output, 3, axis=1)
    log_widths = np.maximum(log_widths, LEAST_LOG_WIDTH)
    shares, widths = softmax(gates, axis=1), np.exp(log_widths)
    t = (y[:, None] - means) / widths
    logs = np.log(shares + 1e-30) - log_widths - t**2 / 2
    total = logsumexp(logs, axis=1, keepdims=True)
    owed = np.exp(logs - total)
    return -total.mean(), np.hstack([shares - owed, -owed * t / widths, owed * (1 - t**2)]) / len(y)


def _network(X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Train by AdamW with clipping and a cosine schedule, and stop early by a tenth of the rows."""
    sizes = [X.shape[1], UNITS, UNITS, 3 * COMPONENTS]
    shapes = pairwise(sizes)
    layers = [rng.normal(0, a**-0.5, (a + 1, b)).astype("f") for a, b in shapes]
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    held, used = np.split(rng.permutation(len(y)), [len(y) // 10])
    least, best, step = np.inf, layers, 0
    for epoch in range(EPOCHS):
        rate = float(0.002 * (1 + np.cos(np.pi * epoch / EPOCHS)))
        for rows in np.array_split(rng.permutation(used), len(used) // BATCH):
            seen, step = _forward(layers, X[rows]), step + 1
            slope = _loss_and_slope(seen[-1], y[rows])[1]
            slope *= min(1, STEEPEST / np.linalg.norm(slope))
            for k in reversed(range(len(layers))):
                gradient = np.vstack([seen[2 * k].T @ slope, slope.sum(axis=0)])
                if k:
                    gate = expit(seen[2 * k - 1])
                    slope = slope @ layers[k][:-1].T * (gate + seen[2 * k] * (1 - gate))
                means[k] += 0.1 * (gradient - means[k])
                squares[k] += max(0.002, 1 / step) * (gradient**2 - squares[k])
                layers[k] -= rate * (means[k] / (np.sqrt(squares[k]) + 1e-8) + 0.02 * layers[k])
        loss = _loss_and_slope(_forward(layers, X[held])[-1], y[held])[0]
        if loss < least:
            least, best = loss, [layer.copy() for layer in layers]
    return best


def main(path: Path) -> None:
    """Add to a file the scores that it lacks."""
    found = json.loads(path.read_text()) if path.exists() else {}
    rivals = {"CatBoost": catboost, "three networks": networks}
    rivals |= {f"FlexZBoost, {n} cosines": partial(flexzboost, cosines=n) for n in COSINES}
    for (name, rival), survey in product(rivals.items(), BANDS):
        tried = [v["CDE loss"] for n, v in found.setdefault(survey, {}).items() if "cosines" in n]
        # FlexZBoost gets more cosines for as long as they help it.
        if name not in found[survey] and (not tried or tried[-1] == min(tried)):
            found[survey][name] = rival(*galaxies(survey))
            path.write_text(json.dumps(found, indent=1, default=float))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
