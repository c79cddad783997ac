"""Whether pure samples, class shares, selection warnings and verdicts hold on real tables.

python -m benchmarks.referee [pure] [shares] [selection] [false_alarms]
"""

import logging
import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

import lupi
from benchmarks.surveys import DATA, TABLES
from lupi_flows.cluster import ClusterSettings, connect

DRAWS = 20
AGN_SHARE = 0.15


def survey(name: str) -> tuple[pd.DataFrame, dict]:
    """Return a table, and the arguments that name its columns."""
    file, label, *patterns = TABLES[name]
    table = pd.read_parquet(DATA / file)
    features, privileged = (
        [column for pattern in each.split() for column in table.filter(regex=f"^{pattern}$")]
        for each in patterns
    )
    return table, {"label": label, "features": features, "privileged": privileged}


def halves(name: str, most: int = 3000) -> Iterator[tuple[lupi.Labeller, pd.DataFrame, pd.Series]]:
    """Yield a model of a random half of the labelled rows, the other rows, and their truth."""
    table, columns = survey(name)
    table = table.dropna(subset=columns["label"])
    for seed in range(DRAWS):
        training = table.sample(min(len(table) // 2, most), random_state=seed)
        model = lupi.train(training, columns["label"], columns["features"], seed=seed).model
        untouched = table.drop(training.index)
        yield model, untouched, untouched[columns["label"]]


def pure() -> None:
    print(f"Pure samples over {DRAWS} splits: reached, refused, missed; mean purity, completeness")
    for name in ("zoo_class", "candels"):
        outcomes: dict[tuple[str, float], list] = {}
        for model, untouched, truth in halves(name):
            for wanted in ((kind, purity) for kind in model.classes for purity in (0.9, 0.95)):
                found = outcomes.setdefault(wanted, [])
                try:
                    labels = lupi.predict(model, untouched, pure=dict([wanted]))
                except lupi.LupiError:
                    continue
                flagged, members = labels[f"pure_{wanted[0]}"], truth == wanted[0]
                found.append((members[flagged].mean(), flagged[members].mean()))
        for (kind, purity), found in outcomes.items():
            reached = sum(each >= purity for each, _ in found)
            counts = f"{reached:2}, {DRAWS - len(found):2}, {len(found) - reached}"
            means = "; {:.1%}, {:.1%}".format(*np.mean(found, axis=0)) if found else ""
            print(f"  {name:<10}{kind:<11}{purity:.0%}  {counts}{means}", flush=True)


def shares() -> None:
    found = []
    for seed, (model, untouched, truth) in enumerate(halves("agn_eboss")):
        others = untouched[truth != "AGN"].sample(4250, random_state=seed)
        count = round(len(others) * AGN_SHARE / (1 - AGN_SHARE))
        thinned = pd.concat([others, untouched[truth == "AGN"].sample(count, random_state=seed)])
        agn = lupi.class_shares(model, thinned).set_index("class").loc["AGN"]
        counted = (lupi.predict(model, thinned)["label"] == "AGN").mean()
        found.append((agn["low"] <= AGN_SHARE <= agn["high"], *agn, counted))
    covered, share, low, high, counted = np.array(found).T
    print(f"agn_eboss thinned to {AGN_SHARE:.0%} AGN: covered in {covered.sum():.0f} of {DRAWS}")
    print(f"  mean share {share.mean():.1%}; counting labels gives {counted.mean():.1%}")
    print(f"  width: mean {100 * np.mean(high - low):.1f} points, most {100 * max(high - low):.1f}")


def selection() -> None:
    table, columns = survey("zoo_class")
    quick = {"features": columns["features"], "model": "knn", "tune": False, "folds": 2}
    found = lupi.train(table, "zoo_class", **quick).summary.selection
    print(f"zoo_class (AUC {found.auc:.2f}): {found.warning()}")
    labelled, warned = table.dropna(subset="zoo_class"), 0
    for seed in range(DRAWS):
        kept = labelled["zoo_class"].sample(frac=(0.05, 0.45)[seed % 2], random_state=seed)
        hidden = labelled.assign(zoo_class=kept)
        warned += lupi.train(hidden, "zoo_class", **quick, seed=seed).summary.selection.differs
    print(f"With labels hidden at random, the warning comes in {warned} of {DRAWS}")


def false_alarms(studies: int = 40, rows: int = 800) -> None:
    table, columns = survey("agn_eboss")
    verdicts: Counter[str] = Counter()
    with connect(ClusterSettings()) as client:
        for seed in range(studies):
            sample = table.sample(rows, random_state=seed)
            spectra = sample[columns["privileged"]].sample(frac=1, random_state=seed).to_numpy()
            sample[columns["privileged"]] = spectra
            settings = {"label_curve": [30, 100], "splits": 5, "folds": 2, "seed": seed}
            found = lupi.study(sample, **columns, variants=["best"], client=client, **settings)
            said = {*found.summary.verdicts.values(), *(p.verdict for p in found.summary.curves)}
            verdicts.update(said & {"helped", "hurt"})
    print(f"{studies} studies of {rows} agn_eboss rows with shuffled spectra, at any point:")
    print(f"  helped in {verdicts['helped']}, hurt in {verdicts['hurt']}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parts = {part.__name__: part for part in (pure, shares, selection, false_alarms)}
    for name in sys.argv[1:] or parts:
        parts[name]()
