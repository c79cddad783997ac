"""One model for any depth, raw survey columns with their codes, and gaps that tell.

python -m benchmarks.photometry [depths] [raw] [dropouts]

The noise is simulated. CatBoost comes from the `bench` extra.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import lupi
from benchmarks.learning import show, trees
from benchmarks.sections import run_sections
from benchmarks.surveys import DATA, Rows
from lupi_core import SoftGMLVQ
from lupi_core.inputs import POGSON, Inputs, colours, flux_of

BANDS = {band: f"{band}_err" for band in "ugriz"}
LIMITS = np.array([23.8, 24.3, 24.0, 23.5, 22.8])  # at 5 sigma, of the simulated sky
DEPTHS = {"as observed": np.inf, "limits + 1": 1, "limits": 0, "limits - 1": -1}


def split(table: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    return train_test_split(table, stratify=table.kind, random_state=seed)


def vipers() -> pd.DataFrame:
    """Return the galaxies' fluxes and errors, and whether each is beyond a redshift of 0.8."""
    table = pd.read_parquet(DATA / "redshifts/vipers.parquet").query("`class` == 'GALAXY'")
    fluxes = flux_of(table[[*BANDS]].to_numpy())
    errors = fluxes * table[[*BANDS.values()]].to_numpy().clip(0.0005) / POGSON
    both = pd.DataFrame(np.hstack([fluxes, errors]), columns=[*BANDS, *BANDS.values()])
    return both.assign(kind=(table.redshift > 0.8).to_numpy(int))


def shallower(table: pd.DataFrame, depth: float, rng: np.random.Generator) -> pd.DataFrame:
    sky, table = flux_of(LIMITS + depth) / 5, table.copy()
    table[[*BANDS]] += sky * rng.standard_normal((len(table), len(BANDS)))
    table[[*BANDS.values()]] = np.hypot(table[[*BANDS.values()]], sky)
    return table


def inputs(table: pd.DataFrame) -> Inputs:
    return Inputs.of_bands(table[[*BANDS]].to_numpy(), table[[*BANDS.values()]].to_numpy())


def with_errors(table: pd.DataFrame) -> np.ndarray:
    """Return an asinh magnitude, the colours, and each band's log fractional error."""
    rows = inputs(table)
    magnitudes = -POGSON * (np.arcsinh(rows.fluxes / (2 * rows.errors)) + np.log(rows.errors))
    fractional = rows.errors / np.hypot(rows.fluxes, rows.errors)
    return np.hstack([colours(magnitudes), np.log(fractional)])


def catboost(X: np.ndarray, y: pd.Series, seed: int):
    return trees(Rows(X, y.to_numpy(), X[:, :0]), seed)


def depths(seed: int = 0) -> None:
    """vipers, beyond a redshift of 0.8 or not: log loss, and the error made / implied."""
    (train, test), rng = split(vipers(), seed), np.random.default_rng(seed)
    one = lupi.train(train, "kind", fluxes=BANDS, folds=2, seed=seed).model
    blind = SoftGMLVQ(seed).fit(inputs(train).values, train.kind)
    copies = {name: shallower(train, depth, rng) for name, depth in DEPTHS.items()}
    deep_trees, all_trees = (
        catboost(with_errors(rows), rows.kind, seed) for rows in (train, pd.concat(copies))
    )
    rivals = "For that depth", "Plain, for that depth", "Blind to errors", "CatBoost"
    show("Depth", "One model", *rivals, "CatBoost on all four")
    for name, depth in DEPTHS.items():
        rows, own = shallower(test, depth, rng), copies[name]
        # The model of bands, and a plain one given the same numbers as CatBoost.
        specialists = (
            SoftGMLVQ(seed).fit(make(own), own.kind).predict_proba(make(rows))
            for make in (inputs, with_errors)
        )
        found = [
            one.predict_proba(rows),
            *specialists,
            blind.predict_proba(inputs(rows).values),
            *(rival.predict_proba(with_errors(rows)) for rival in (deep_trees, all_trees)),
        ]
        show(name, *(judged(p, rows.kind) for p in found))


def judged(p: np.ndarray, y: pd.Series) -> str:
    made, implied = np.mean(p.argmax(axis=1) != y), 1 - p.max(axis=1).mean()
    return f"{log_loss(y, p):.3f}, {made:.1%} / {implied:.1%}"


def raw(seed: int = 0) -> None:
    """Raw columns and their codes; beyond the median redshift or not."""
    show("Table", "Codes found", "Test rows with a band missing", "lupi", "CatBoost")
    for name, role in ("simulated_dc2", "mags"), ("jwst", "fluxes"):
        table = pd.read_parquet(DATA / f"redshifts/{name}.parquet")
        table["kind"] = (table.redshift > table.redshift.median()).astype(int)
        bands = {column.removesuffix("_err"): column for column in table.filter(like="_err")}
        train, test = split(table, seed)
        model = lupi.train(train, "kind", **{role: bands}, folds=2, seed=seed).model
        codes = {code for each in model.recipe.cleaning.columns.values() for code in each.found}
        labels = lupi.predict(model, test)

        def features(rows: pd.DataFrame, role: str = role, bands: dict = bands) -> np.ndarray:
            values, errors = (rows[[*names]].to_numpy() for names in (bands, bands.values()))
            values = np.where(np.abs(values) == 99, np.nan, values)
            values = values if role == "mags" else -POGSON * np.arcsinh(values / 0.01)
            return np.hstack([values, -np.diff(values), errors])

        rival = catboost(features(train), train.kind, seed).predict_proba(features(test))
        usable = ~labels.unusable.to_numpy()
        cells = (
            judged(p[usable], test.kind[usable]) for p in (labels[["p_0", "p_1"]].values, rival)
        )
        show(name, ", ".join(codes), f"{(labels.missing > 0).sum()} of {len(test)}", *cells)


def dropouts(seed: int = 0) -> None:
    """Simulated classes that differ only in that u is 99 for 98.5% of one and 1.5% of the other."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(22, 0.5, (8000, 4)), columns=[*"ugri"])
    table["kind"] = rng.integers(2, size=len(table))
    table.loc[rng.random(len(table)) < np.where(table.kind, 0.985, 0.015), "u"] = 99
    train, test = split(table, seed)
    show("Given as", "Error")
    for role in "features", "mags":
        model = lupi.train(train, "kind", **{role: [*"ugri"]}, folds=2, seed=seed).model
        show(role, f"{np.mean(model.predict(test) != test.kind):.1%}")
    rival = catboost(train[[*"ugri"]].to_numpy(), train.kind, seed)
    show("CatBoost", f"{np.mean(rival.predict(test[[*'ugri']].to_numpy()) != test.kind):.1%}")


if __name__ == "__main__":
    run_sections(depths, raw, dropouts, with_catboost=[depths, raw, dropouts])
