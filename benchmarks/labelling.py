"""The labelling loop and lists of targets, on real tables whose labels are hidden and given back.

python -m benchmarks.labelling [SECTION ...]
"""

import tempfile

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import lupi
from benchmarks.sections import run_sections
from benchmarks.surveys import DATA, TABLES

ROWS = 6000
LOOPED = ("zoo_class", "agn_eboss", "candels")


def shuffled(name: str, seed: int) -> tuple[pd.DataFrame, list[str]]:
    """Return a table's labelled rows, with three of each class among the first 30."""
    file, label, patterns, _ = TABLES[name]
    table = pd.read_parquet(DATA / file).dropna(subset=label)
    features = [column for p in patterns.split() for column in table.filter(regex=f"^{p}$")]
    rng = np.random.default_rng(seed)
    while True:
        rows = table.iloc[rng.permutation(len(table))].reset_index(drop=True)
        if (rows[label][:30].value_counts() >= 3).sum() == table[label].nunique():
            return rows[features].assign(kind=rows[label].astype(str)), features


def gathered(whole: pd.DataFrame, features: list[str], batches: list[int], seed: int, folds=5):
    """Return the model after the first 30 labels and these rounds of suggestions."""
    table, sheets = whole.assign(kind=whole["kind"][:30]), []
    for count in batches:
        model = lupi.train(table, "kind", features, answers=sheets, folds=2, seed=seed).model
        sheet = lupi.suggest(model, table, count, seed=seed)
        sheets.append(sheet.assign(answer=whole["kind"][sheet.index]))
    return lupi.train(table, "kind", features, answers=sheets, folds=folds, seed=seed).model


def coverage(draws: int = 20) -> None:
    """After 30 labels and two rounds of 40: how often intervals cover, and their mean width."""
    print("| Table | Shares covered | Width | Error covered | Width |\n|---|---|---|---|---|")
    for name in LOOPED:
        shares, errors = [], []
        for seed in range(draws):
            whole, features = shuffled(name, seed)
            whole = whole[:ROWS]
            model = gathered(whole, features, [40, 40], seed)
            with tempfile.TemporaryDirectory() as folder:
                found = lupi.predict(model, whole[features], out=f"{folder}/labels.parquet")
                labels = pd.read_parquet(f"{folder}/labels.parquet")["label"].dropna().astype(str)
            if found.withheld:
                continue
            whole = whole.loc[labels.index]
            wrong = (labels != whole["kind"]).mean()
            errors.append([found.error.low, wrong, found.error.high])
            shares += [
                [s.low, (whole["kind"] == c).mean(), s.high] for c, s in found.shares.items()
            ]
        cells = []
        for low, truth, high in map(np.transpose, (shares, errors)):
            covered = ((low <= truth) & (truth <= high)).sum()
            cells += [f"{covered} of {len(truth)}", f"{100 * (high - low).mean():.0f} points"]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def gain(draws: int = 10) -> None:
    """Log loss / error on other rows: 300 random labels, and 30 with three rounds of 90."""
    print("| Table | 300 random | 300 gathered |\n|---|---|---|")
    for name in LOOPED:
        scores = []
        for seed in range(draws):
            rows, features = shuffled(name, seed)
            split = min(ROWS, 2 * len(rows) // 3)
            whole, test = rows[:split], rows[split:]
            models = [
                lupi.train(whole[:300], "kind", features, folds=2, seed=seed).model,
                gathered(whole, features, [90] * 3, seed, folds=2),
            ]
            for model in models:
                found = lupi.predict(model, test).dropna(subset="label")
                truth, p = test["kind"][found.index], found.filter(regex="^p_")
                scores.append([log_loss(truth, p), (found["label"].astype(str) != truth).mean()])
        means = np.reshape(scores, (draws, 2, 2)).mean(axis=0)
        print(f"| `{name}` | {' | '.join(f'{a:.3f} / {b:.1%}' for a, b in means)} |", flush=True)


def targets(draws: int = 20) -> None:
    """Broad-line AGN among the top 200 of vipers, from 2,000 random labels."""
    from catboost import CatBoostClassifier

    whole = pd.read_parquet(DATA / "redshifts/vipers.parquet")
    bands, is_agn = {band: f"{band}_err" for band in "ugriz"}, whole["class"] == "BLAGN"
    colours = -whole[list(bands)].diff(axis=1).iloc[:, 1:].add_prefix("to_")
    X, results = whole[[*bands, *bands.values()]].join(colours), []
    for seed in range(draws):
        known = np.random.default_rng(seed).permutation(len(whole)) < 2000
        table = whole.assign(kind=whole["class"].where(known))
        model = lupi.train(table, "kind", mags=bands, seed=seed).model
        top = lupi.suggest(model, table, 200, find="BLAGN")
        trees = CatBoostClassifier(
            random_seed=seed, verbose=0, allow_writing_files=False, thread_count=1
        )
        chances = trees.fit(X[known], is_agn[known]).predict_proba(X[~known])[:, 1]
        rivals = is_agn[~known].iloc[np.argsort(-chances)[:200]].sum()
        results.append([is_agn[top.index].sum(), rivals, *top.attrs["expected"].values()])
    own, rivals, stated, low, high = np.transpose(results)
    print(
        f"lupi finds {own.mean():.1f} and CatBoost {rivals.mean():.1f}; lupi finds at least as "
        f"many in {(own >= rivals).sum()} of {draws} draws. It expects {stated.mean():.1f}, with "
        f"an interval {(high - low).mean():.0f} wide that covers the truth in "
        f"{((low <= own) & (own <= high)).sum()}."
    )


if __name__ == "__main__":
    run_sections(coverage, gain, targets, with_catboost=[targets])
