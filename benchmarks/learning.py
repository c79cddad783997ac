"""How well `SoftGMLVQ` and `TaughtGMLVQ` learn from real tables, on rows that shaped no design.

Run all sections, or those named: `python -m benchmarks.learning spectra votes`. CatBoost comes
from the `bench` extra.
"""

import time
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import surveys
from benchmarks.sections import run_sections
from benchmarks.surveys import TABLES, Rows, draw, survey
from lupi_core import SoftGMLVQ, TaughtGMLVQ


def scores(model, test: Rows) -> np.ndarray:
    """Return the log loss and the percentage of errors."""
    p = model.predict_proba(test.X)
    return np.array([log_loss(test.y, p), 100 * np.mean(p.argmax(axis=1) != test.y)])


def soft(rows: Rows, seed: int) -> SoftGMLVQ:
    return SoftGMLVQ(random_state=seed).fit(rows.X, rows.y)


def logistic(rows: Rows, seed: int) -> Any:
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression())
    return model.fit(rows.X, rows.y)


def trees(rows: Rows, seed: int) -> Any:
    from catboost import CatBoostClassifier

    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return CatBoostClassifier(random_seed=seed, **quiet).fit(rows.X, rows.y)


def taught(rows: Rows, y: np.ndarray, privileged: np.ndarray, seed: int) -> TaughtGMLVQ:
    return TaughtGMLVQ(unlabelled=-1, random_state=seed).fit(rows.X, y, privileged=privileged)


def labelled(train: Rows, n_labels: int, seed: int) -> Rows:
    return draw(train, n_labels, seed, n_rows=n_labels)[0]


def show(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def pair(score: np.ndarray) -> str:
    return f"{score[0]:.3f} / {score[1]:.1f}%"


def spectra(draws: int = 10) -> None:
    """Log loss / error with few labels among 5,000 rows with spectra."""
    show("Table", "Labels", "Without", "Placebo", "Taught", "Gain", "Draws won", "Worth, in labels")
    for name, n_labels in ("agn_eboss", 30), ("candels", 100), ("zoo_class", 30):
        train, test = survey(name)
        results = []
        for seed in range(draws):
            rows, y = draw(train, n_labels, seed)
            shuffled = np.random.default_rng(seed).permutation(rows.privileged)
            columns = None, shuffled, rows.privileged
            results.append([scores(taught(rows, y, given, seed), test) for given in columns])
        without, placebo, best = np.mean(results, axis=0)
        losses = np.array(results)[:, :, 0]
        won = np.sum(losses[:, 2] < losses[:, :2].min(axis=1))
        gain = 1 - best[0] / min(without[0], placebo[0])
        worth = labels_worth(train, test, n_labels, without[0], best[0])
        cells = pair(without), pair(placebo), pair(best), f"{gain:.0%}", f"{won} of {draws}"
        show(name, n_labels, *cells, worth)


def labels_worth(train: Rows, test: Rows, n_labels: int, loss: float, target: float) -> str:
    """Return how many labels reach the `target` loss without spectra, by log interpolation."""
    if loss <= target:
        return "no more"
    while (more := 3 * n_labels) <= len(train.y):
        lower = np.mean([scores(soft(labelled(train, more, s), s), test)[0] for s in range(4)])
        if lower <= target:
            return f"{n_labels * 3 ** ((loss - target) / (loss - lower)):.0f}"
        n_labels, loss = more, lower
    return f"over {n_labels}"


def few_labels(draws: int = 8) -> None:
    """Log loss over logistic regression's: without spectra, and (with noise for spectra)."""
    show("Labels", *TABLES, "Mean")
    for n_labels in 30, 100, 300, 1000:
        ratios = []
        for train, test in map(survey, TABLES):
            losses = []
            for seed in range(draws):
                rows, y = draw(train, n_labels, seed)
                noise = np.random.default_rng(seed + draws).normal(size=(len(y), 5))
                rival = logistic(rows.take(slice(n_labels)), seed)
                models = taught(rows, y, None, seed), taught(rows, y, noise, seed), rival
                losses.append([scores(model, test)[0] for model in models])
            ratios.append(np.mean(losses, axis=0)[:2] / np.mean(losses, axis=0)[2])
        show(n_labels, *(f"{a:.2f} ({b:.2f})" for a, b in [*ratios, np.mean(ratios, axis=0)]))


def all_labels(draws: int = 2) -> None:
    """Log loss / error with every training label and no spectra, and CPU seconds for a fit."""
    show("Table", "Rows", "SoftGMLVQ", "Seconds", "CatBoost", "Seconds", "Ratio", "Prototypes")
    ratios = []
    for name in TABLES:
        train, test = survey(name)
        prototypes = len(soft(train, 0).prototype_labels_)
        cells, losses = [], []
        for fit in soft, trees:
            start = time.process_time()
            score = np.mean([scores(fit(train, seed), test) for seed in range(draws)], axis=0)
            cells += [pair(score), f"{(time.process_time() - start) / draws:.1f}"]
            losses.append(score[0])
        ratios.append(losses[0] / losses[1])
        show(name, len(train.y), *cells, f"{ratios[-1]:.3f}", prototypes)
    print(f"Geometric mean of the ratios: {np.exp(np.mean(np.log(ratios))):.3f}")


def other_fields(draws: int = 5) -> None:
    """Log loss / error on tables from outside astronomy, over several splits."""
    show("Table", "Rows", "Features", "SoftGMLVQ", "Logistic regression", "CatBoost")
    for name, rows in surveys.other_fields().items():
        splits = enumerate(surveys.split(rows, seed) for seed in range(draws))
        found = [
            [scores(fit(train, seed), test) for fit in (soft, logistic, trees)]
            for seed, (train, test) in splits
        ]
        show(name, *rows.X.shape, *map(pair, np.mean(found, axis=0)))


def votes(draws: int = 2) -> None:
    """gz1_votes, elliptical against spiral, judged on all galaxies in five folds."""
    X, shares = surveys.votes()
    majority, truth = shares.argmax(axis=1), shares[:, 0]
    show("Trained on", "Rows", "Error", "RMS error of the share", "Ellipticals")
    for name, agreement, targets in ("95% agreement", 0.95, None), ("all shares", 0, shares):
        usable, p = shares.max(axis=1) >= agreement, np.empty((draws, len(X)))
        for seed in range(draws):
            for train, test in KFold(shuffle=True, random_state=seed).split(X):
                rows = train[usable[train]]
                given = None if targets is None else targets[rows]
                model = SoftGMLVQ(random_state=seed).fit(X[rows], majority[rows], shares=given)
                p[seed, test] = model.predict_proba(X[test])[:, 0]
        error, rms = np.mean((p < 0.5) != majority), np.sqrt(np.mean((p - truth) ** 2))
        show(name, usable.sum(), f"{error:.1%}", f"{rms:.3f}", f"{p.mean():.1%}")
    print(f"The mean elliptical share of the votes: {truth.mean():.1%}")


def missing(draws: int = 3) -> None:
    """Log loss with random features missing, over that of a model trained without them."""
    show("Table", "One missing: mean", "worst", "Two missing: mean", "worst")
    for name in TABLES:
        train, test = survey(name)
        model, rng, cells = soft(train, 0), np.random.default_rng(0), []
        n_features = train.X.shape[1]
        for count in 1, 2:
            ratios = []
            for seed in range(draws):
                lost = np.isin(np.arange(n_features), rng.choice(n_features, count, replace=False))
                rival = soft(train._replace(X=train.X[:, ~lost]), seed)
                with_gaps = scores(model, test._replace(X=np.where(lost, np.nan, test.X)))
                ratios.append(with_gaps[0] / scores(rival, test._replace(X=test.X[:, ~lost]))[0])
            cells += [f"{np.mean(ratios):.3f}", f"{max(ratios):.3f}"]
        show(name, *cells)


if __name__ == "__main__":
    run_sections(
        spectra,
        few_labels,
        all_labels,
        other_fields,
        votes,
        missing,
        with_catboost=[all_labels, other_fields],
    )
