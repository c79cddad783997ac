"""Fitting a variant on all rows, and without each fold. Large tables are fitted out of core."""

from dataclasses import replace
from typing import Any

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.protocol.dataset import Dataset
from lupi_core.protocol.trial import FitRecord, Split, Trials
from lupi_core.protocol.variant import Variant
from lupi_flows.cluster.executor import Executor, Job
from lupi_flows.cluster.fingerprint import code_digest, digest
from lupi_flows.fitting.keys import fit_key, naming_failure
from lupi_flows.intake.rows_file import RowsFile

# A method that refines is tuned and taught on a sample this large, and then sees every row.
SAMPLE_ROWS = 100_000
NO_FOLD = -2  # held out by the fit on all rows; -1 marks the rows that are in no fold

Fit = tuple[Any, FitRecord]  # an `Estimator`, and how it came about


def sample_size(variant: Variant) -> int | None:
    return SAMPLE_ROWS if variant.learner.refines else None


def fit_folds(
    executor: Executor, rows: RowsFile, base: Split, variant: Variant
) -> tuple[Fit, list[Fit]]:
    """Return the fit on all rows, and the fit without each fold."""
    n_folds = 1 + max(int(batch["fold"].to_numpy().max()) for batch in rows.batches(["fold"]))
    jobs = []
    for fold in (NO_FOLD, *range(n_folds)):
        # Numbers below zero keep these fits' seeds apart from those of a study's splits.
        split = replace(base, number=-1 if fold == NO_FOLD else -2 - fold)
        where = "all rows" if fold == NO_FOLD else f"fold {fold}"
        key = fit_key(f"model of {sample_size(variant)}", rows, split, variant)
        jobs.append(Job(f"{variant} on {where}", key, (rows, split, variant, fold, where)))
    fits = executor.map("Fitting the model", _fit, jobs)
    if variant.learner.refines and sum(rows.class_sizes) > SAMPLE_ROWS:
        code = code_digest("lupi_flows.fitting")
        # A cluster shares out each pass, of all folds at once. Cores take a fold each.
        inner = executor if executor.client else executor.inline()
        outer = replace(executor, client=None, threaded=bool(executor.client))
        refinements = [
            Job(job.name, job.key and digest(job.key, code), (inner, rows, fit, fold))
            for job, fit, fold in zip(jobs, fits, (NO_FOLD, *range(n_folds)), strict=True)
        ]
        fits = outer.map("Refining on every row", _refine, refinements)
    return fits[0], fits[1:]


def _fit(rows: RowsFile, split: Split, variant: Variant, fold: int, where: str) -> Fit:
    data, folds, _ = rows.load(sample_size(variant))
    with naming_failure(variant, where):
        return Trials(replace(data, reserved=None), split, folds == fold).estimator(variant)


def _refine(executor: Executor, rows: RowsFile, fit: Fit, fold: int) -> Fit:
    """Go on optimising, with costs and gradients that workers sum over their own batches."""
    estimator, record = fit

    def summed(function: Any, *arguments: Any) -> Floats:
        count = min(rows.n_batches, executor.n_workers)
        runs = [run.tolist() for run in np.array_split(np.arange(rows.n_batches), count)]
        jobs = [
            Job(f"batches from {run[0]}", None, (rows, run, fold, function, arguments))
            for run in runs
        ]
        # Each batch has its own term, so the sum does not depend on how they were shared out.
        return np.asarray(np.vstack(executor.map("", _for_each_batch, jobs)).sum(axis=0))

    weight, squares, evidence = summed(_totals)
    # Weights count as they do in the sample's fit: they sum to the effective sample size.
    scale = weight / squares

    def cost_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        both = summed(_cost_and_gradient, estimator, parameters) * scale
        return float(both[0]), both[1:]

    return estimator.refined(cost_and_gradient, evidence * scale), record


def _for_each_batch(
    rows: RowsFile, run: list[int], fold: int, function: Any, arguments: tuple[Any, ...]
) -> Floats:
    parts = (data[data.labelled & (folds != fold)] for data, folds, _ in rows.batch_rows(run))
    return np.array([function(part, *arguments) for part in parts])


def _totals(data: Dataset) -> list[float]:
    weights = (data.weight, None if data.weight is None else data.weight**2, data.evidence)
    return [len(data) if each is None else each.sum() for each in weights]


def _cost_and_gradient(data: Dataset, estimator: Any, parameters: Floats) -> Floats:
    return np.hstack(estimator.block_cost(parameters, data))
