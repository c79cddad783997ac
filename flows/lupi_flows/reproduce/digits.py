"""Figures 1 and 2: fives against eights from 40 to 90 images, taught by poetic descriptions."""

import warnings
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from distributed import Client
from matplotlib.figure import Figure

from lupi_catalogs import Cleaning, clean_numbers, open_table
from lupi_catalogs.outputs.atomic import replacing
from lupi_catalogs.outputs.checksums import checksum
from lupi_core.arrays import Floats
from lupi_core.inputs import Inputs
from lupi_core.model.scaling import Standardiser
from lupi_core.protocol.controls import under_control
from lupi_core.protocol.dataset import UNLABELLED, Dataset
from lupi_core.protocol.splits import with_fewer_labels
from lupi_core.protocol.trainer import Trainer, Tuning
from lupi_core.protocol.variants import PAPER_EIGHT, VARIANTS
from lupi_core.seeds import digest, seed_from
from lupi_flows.cluster.executor import Executor, Job
from lupi_flows.cluster.fingerprint import code_digest
from lupi_flows.cluster.progress import Progress
from lupi_flows.errors import LupiError
from lupi_flows.report.figures.style import COLOURS, STYLE
from lupi_flows.reproduce.comparison import Tables, find_data
from lupi_flows.study.settings import StudySettings

SIZES = (40, 50, 60, 70, 80, 90)
SVMS = ["svm", "svm+", "dsvm+"]
COMPARED = [VARIANTS[name] for name in PAPER_EIGHT + SVMS]
COMPARED += [VARIANTS[name].under("shuffled") for name in ("it-tb", "svm+", "dsvm+")]
# What the paper's validation chose (Table V). It gives none for the SVMs, which are tuned here.
TABLE_V = {"prototypes": 1, "k": 4, "a_star": 5, "b_star": 80, "a": 5, "b": 95, "slack": 0.01}
# Nor does it give its rates; this one did best on the validation digits.
RATES = {"learning_rate": 0.01, "rate_ratio": 0.01}
TABLE_V_GAMMA = {"gmlvq": 0.5, "knn": 0.2}
PRINTED_LEAD = {"svm": 0.14, "svm+": 0.06, "dsvm+": 0.02}
PANELS = {
    "Figure 1: GMLVQ": PAPER_EIGHT[:5],
    "Figure 1: k-NN": PAPER_EIGHT[5:],
    "Figure 2": [*SVMS, "it-tb"],
}


def reproduce_digits(
    data: Path, out: Path, settings: StudySettings, client: Client, progress: Progress
) -> Tables:
    """`settings.splits` is the number of samples at each size."""
    stems = ("mnist58_train", "mnist58_train_poetic", "mnist58_test")
    paths = tuple(find_data(data, "digits", stem) for stem in stems)
    content = digest([checksum(path) for path in paths])
    n_test = len(_load(paths, content)[1].codes)
    executor = Executor(client, out / "work", progress)
    executor.require_visible(paths)
    budget = settings.budget if settings.tune else 1
    code = code_digest("lupi_core", "lupi_flows.reproduce")
    jobs = []
    for size, number in product(SIZES, range(settings.splits)):
        sample = (content, size, seed_from(settings.seed, size, number), budget)
        jobs.append(
            Job(f"sample {number} of {size} digits", digest(code, sample), (paths, *sample))
        )
    found = executor.map("Samples", _count_mistakes, jobs)

    counts = np.reshape(found, (len(SIZES), -1, len(COMPARED)))
    mistakes = {str(variant): counts[:, :, place] for place, variant in enumerate(COMPARED)}
    _draw(mistakes, out / "digits.png")
    by_size = [
        {"variant": name}
        | {str(size): f"{row.mean():.0f}" for size, row in zip(SIZES, found, strict=True)}
        for name, found in mistakes.items()
    ]
    leads = [
        {
            "rival": name,
            "ours": f"{1 - mistakes['it-tb'].mean() / mistakes[name].mean():+.0%}",
            "paper": f"{printed:+.0%}",
        }
        for name, printed in PRINTED_LEAD.items()
    ]
    return {
        f"Figures 1 and 2: mistakes in {n_test:,} test digits, by training size": by_size,
        "The share of each rival's mistakes that it-tb avoids": leads,
    }


def _numbers(path: Path) -> Floats:
    table = open_table(path)
    parts = [clean_numbers(b, table.columns, Cleaning())[0] for b in table.batches(table.columns)]
    if not parts or np.isnan(values := np.vstack(parts)).any() or set(values[:, 0]) != {5, 8}:
        raise LupiError(f"{path} must hold the digit, 5 or 8, and then only numbers in each row")
    return values


@lru_cache(maxsize=1)
def _load(paths: tuple[Path, ...], content: str) -> tuple[Dataset, Dataset]:
    train, poetic, test = map(_numbers, paths)
    if not np.array_equal(train[:, 0], poetic[:, 0]):
        raise LupiError(f"{paths[1]} must describe the rows of {paths[0]}, in the same order")
    return (
        Dataset(Inputs(train[:, 1:]), (train[:, 0] == 8).astype(np.int64), poetic[:, 1:]),
        Dataset(Inputs(test[:, 1:]), (test[:, 0] == 8).astype(np.int64), np.empty((len(test), 0))),
    )


def _count_mistakes(
    paths: tuple[Path, ...], content: str, size: int, seed: int, budget: int
) -> list[int]:
    pool, test = _load(paths, content)
    train = pool[with_fewer_labels(pool.codes, size, seed) != UNLABELLED]
    trainers: dict[Any, Trainer] = {}
    counts = []
    for variant in COMPARED:
        family = (variant.baseline or variant).name
        tuning = Tuning(budget)
        if family in TABLE_V_GAMMA:
            # All that is left to choose is the shrinkage of the prior.
            tuning = Tuning(budget, fixed=TABLE_V | RATES | {"gamma": TABLE_V_GAMMA[family]})
        data = under_control(train, variant.treatment, seed)
        trainer = trainers.setdefault((family, variant.treatment), Trainer(data, tuning, seed))
        # Fewer images than pixels: every covariance is singular, and every fit would say so.
        with warnings.catch_warnings(action="ignore"):
            # Pixels share a unit, and scaling each alone would blow up those that are rarely lit.
            fitted, _ = trainer.fit(replace(variant, scaler=Standardiser(jointly=True)))
        counts.append(int((fitted.predict(test.X) != test.codes).sum()))
    return counts


def _draw(mistakes: dict[str, Floats], path: Path) -> None:
    with matplotlib.rc_context(STYLE), replacing(path) as temporary:
        figure = Figure(figsize=(11, 4.2), layout="constrained")
        for axes, (title, names) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
            for place, name in enumerate(names):
                mean, scatter = mistakes[name].mean(axis=1), mistakes[name].std(axis=1)
                axes.errorbar(
                    np.add(SIZES, place / 2), mean, scatter, color=COLOURS[place], label=name
                )
            axes.set(title=title, xlabel="Training digits", ylabel="Mistakes on the test digits")
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3)
        figure.savefig(temporary, dpi=130)
