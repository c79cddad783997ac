"""Fitting a variant on all rows, and without each fold. Large tables are fitted out of core."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from lupi_core.arrays import Floats
from lupi_core.labeller import Labeller
from lupi_core.protocol.trainer import evidence_weights
from lupi_core.protocol.trial import FitRecord, Split, Trials
from lupi_core.protocol.variant import Variant
from lupi_flows.executor import Executor, Job
from lupi_flows.fingerprint import code_digest, digest
from lupi_flows.intake.rows_file import RowsFile
from lupi_flows.train.fits import fit_key, naming_failure

# The default model is tuned and taught on a sample this large, and then refined on every row.
SAMPLE_ROWS = 100_000
BATCHES_A_JOB = 4
NO_FOLD = -2  # held out by the fit on all rows; -1 marks the rows that are in no fold

Fit = tuple[Labeller, FitRecord]


def sample_size(variant: Variant) -> int | None:
    return SAMPLE_ROWS if variant.raw else None


def batch_runs(rows: RowsFile) -> list[range]:
    """Divide the file among jobs, in a way that no number of workers changes."""
    batches = range(rows.n_batches)
    return [batches[first : first + BATCHES_A_JOB] for first in batches[::BATCHES_A_JOB]]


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
    if variant.raw and sum(rows.class_sizes) > SAMPLE_ROWS:
        code = code_digest("lupi_flows.train")
        refinements = [
            Job(job.name, job.key and digest(job.key, code), (executor, rows, fit, fold))
            for job, fit, fold in zip(jobs, fits, (NO_FOLD, *range(n_folds)), strict=True)
        ]
        fits = executor.inline().map("Refining on every row", _refine, refinements)
    return fits[0], fits[1:]


def _fit(rows: RowsFile, split: Split, variant: Variant, fold: int, where: str) -> Fit:
    data, folds, _ = rows.load(sample_size(variant))
    with naming_failure(variant, where):
        return Trials(replace(data, reserved=None), split, folds == fold).model(variant)


def _refine(executor: Executor, rows: RowsFile, fit: Fit, fold: int) -> Fit:
    """Go on optimising, with costs and gradients that workers sum over their own batches."""
    model, record = fit
    classifier = copy.deepcopy(model.classifier)

    def summed(function: Any, *arguments: Any) -> Floats:
        runs = batch_runs(rows)
        jobs = [Job(f"batches from {r[0]}", None, (rows, r, fold, *arguments)) for r in runs]
        return np.asarray(np.sum(executor.map("", function, jobs), axis=0))

    count, weight, evidence = summed(_totals)

    def cost_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        # A user's weights count as they do in the sample's fit, with a mean of 1.
        both = summed(_cost_and_gradient, model.classifier, parameters) * (count / weight)
        return float(both[0]), both[1:]

    classifier.refine(cost_and_gradient, evidence * count / weight)
    return replace(model, classifier=classifier), record


def _totals(rows: RowsFile, run: range, fold: int) -> Floats:
    totals = np.zeros(3)
    for data, folds, _ in rows.batch_rows(run):
        own = data[data.labelled & (folds != fold)]
        weights = (None, own.weight, evidence_weights(own))
        totals += [len(own) if each is None else each.sum() for each in weights]
    return totals


def _cost_and_gradient(
    rows: RowsFile, run: range, fold: int, classifier: Any, parameters: Floats
) -> Floats:
    both = np.zeros(1 + len(parameters))
    for data, folds, _ in rows.batch_rows(run):
        if len(own := data[data.labelled & (folds != fold)]):
            shares = np.eye(len(rows.class_sizes))[own.codes] if own.votes is None else own.shares
            cost, gradient = classifier.block_cost(parameters, own.X, shares, evidence_weights(own))
            both += np.r_[cost, gradient]
    return both
