"""Figures for a table, against the truth of simulated ones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from lupi_core.evaluation.heldout import HeldOut
from lupi_core.inputs import Inputs
from lupi_core.model.contract import Judgement
from lupi_core.shift.bounds import Figure
from lupi_core.shift.classes import ClassFigures, recorded
from lupi_core.shift.noise import degraded
from lupi_core.shift.record import MOST_ROWS, Record, Sample, recorded_rows

NAMES = ["common", "faint", "rare"]
SELECTIONS = {
    "none": lambda x: np.full(len(x["mag"]), 0.25),
    "bright": lambda x: 0.04 + 0.7 * expit(-3 * (x["mag"] + 0.6)),
}


def survey(n, rng):
    """Faint rows are harder, and oftener of one class. The model knows only the second of these."""
    mag, colour, size = rng.normal(size=(3, n))
    logits = np.column_stack([np.zeros(n), 8 * colour + 2 * mag - 3, 8 * size - 15])
    truth = (logits / (1 + 0.7 * expit(2 * mag[:, None])) + rng.gumbel(size=(n, 3))).argmax(axis=1)
    p = softmax(logits, axis=1)
    return {"mag": mag, "colour": colour, "size": size}, HeldOut(truth, p.argmax(axis=1), p)


def compared(x, rows, labelled, others, weight=None, group=None):
    def of(chosen):
        return {name: column[chosen] for name, column in x.items()}

    held, table = rows[labelled], rows[others]
    weight = np.ones(len(held)) if weight is None else weight
    record = Record.of(of(labelled), np.zeros(len(held), bool), weight, group, recorded(held))
    levels, judged = record.grid.levels(of(others)), Judgement(table.labels, table.p)
    known = np.ones(levels.shape[1], bool)
    sample = Sample(levels, np.zeros(len(table), bool), judged, len(table), known)
    return ClassFigures(record, sample, NAMES[: held.p.shape[1]]), table


def case(seed, selection="none", thinned=False, n=5000):
    rng = np.random.default_rng(seed)
    x, rows = survey(n, rng)
    labelled = rng.random(n) < SELECTIONS[selection](x)
    kept = (rows.truth != 0) | (rng.random(n) < (0.25 if thinned else 1))
    return compared(x, rows, labelled, ~labelled & kept)


def covers(estimate, truth):
    return estimate["low"] <= truth <= estimate["high"]


@pytest.mark.parametrize("thinned", [False, True])
@pytest.mark.parametrize("selection", SELECTIONS)
def test_intervals_cover_the_truth_and_pure_samples_are_pure(selection, thinned):
    covered, widths, reached, named = [], [], [], []
    for seed in range(12):
        figures, table = case(seed, selection, thinned)
        found, right = figures.stated(), table.labels == table.truth
        pairs = [(found["shares"][n], np.mean(table.truth == c)) for c, n in enumerate(NAMES)]
        pairs += [
            (found["error"], 1 - right.mean()),
            (found["purity"]["faint"], right[table.labels == 1].mean()),
            (found["completeness"]["faint"], right[table.truth == 1].mean()),
        ]
        covered.append([covers(*pair) for pair in pairs])
        widths.append([each["high"] - each["low"] for each, _ in pairs[:4]])
        cut = next(cut for cut in figures.cuts(1) if cut.least_purity >= 0.8)
        reached.append(np.mean(table.truth[table.p[:, 1] >= cut.threshold] == 1))
        named.append((figures.shift.differs, figures.shift.selecting))
    assert np.mean(covered) >= 0.9 and np.mean(covered, axis=0).min() >= 0.75
    assert np.mean(widths) < (0.12 if selection == "bright" else 0.06)
    assert np.sum(np.array(reached) >= 0.8) >= 11 and np.mean(reached) < 0.92
    assert named.count((selection == "bright" or thinned, [0] * (selection == "bright"))) >= 11


def test_thirty_labels_give_wide_intervals_that_cover():
    covered = []
    for seed in range(30):
        x, rows = survey(1000, np.random.default_rng(seed))
        figures, table = compared(x, rows, slice(30), slice(30, None))
        found = figures.stated()
        covered.append(covers(found["error"], np.mean(table.labels != table.truth)))
        covered.append(covers(found["shares"]["faint"], np.mean(table.truth == 1)))
        assert not figures.shift.differs
    assert np.mean(covered) >= 0.9


def test_rows_past_a_limit_are_beyond_the_labels_and_could_be_anything():
    x, rows = survey(6000, np.random.default_rng(0))
    first, past = np.arange(6000) < 2000, x["mag"] > 0.85
    figures, _ = compared(x, rows, first & ~past, ~first)
    assert np.mean(figures.shift.beyond == past[~first]) > 0.995
    error = figures.stated()["error"]
    assert past.mean() < error["high"] - error["low"] < past.mean() + 0.07
    scarcity = figures.shift.scarcity(figures.shift.sample.levels, figures.shift.sample.outlying)
    assert np.array_equal(np.isinf(scarcity), figures.shift.beyond)


def test_repeated_rows_of_a_group_vouch_for_no_more_than_one_does():
    x, rows = survey(4000, np.random.default_rng(0))
    repeated, others = np.repeat(np.arange(200), 5), slice(200, None)

    def width(figures):
        return np.ptp(list(figures.stated()["error"].values()))

    once = width(compared(x, rows, slice(200), others)[0])
    assert width(compared(x, rows, repeated, others, group=repeated)[0]) > 0.85 * once


def test_known_chances_undo_a_selection_on_the_models_doubt():
    x, rows = survey(12_000, np.random.default_rng(0))
    chance = np.where(rows.p.max(axis=1) < 0.7, 0.6, 0.08)
    labelled = np.random.default_rng(1).random(12_000) < chance
    figures, table = compared(x, rows, labelled, slice(None), weight=1 / chance[labelled])
    assert covers(figures.stated()["error"], table.score("error"))
    assert rows[labelled].score("error") > figures.stated()["error"]["high"] + 0.05


def test_labels_of_easy_rows_do_not_pass_for_a_change_of_mix():
    covered = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x, rows = survey(6000, rng)
        labelled = rng.random(6000) < np.where(rows.p.max(axis=1) > 0.99, 0.5, 0.05)
        figures, table = compared(x, rows, labelled, ~labelled)
        found = figures.stated()
        covered += [covers(found["shares"]["faint"], np.mean(table.truth == 1))]
        covered += [covers(found["error"], table.score("error"))]
        assert figures.shift.on_doubt and found["error"]["high"] - found["error"]["low"] < 0.2
    assert sum(covered) >= 11


@pytest.mark.parametrize(("noise", "known"), [(0, True), (0.2, True), (0.6, False)])
def test_unstated_noise_widens_the_intervals_and_then_withholds_them(noise, known):
    rng, first = np.random.default_rng(0), np.arange(6000) < 2000
    mag, colour = rng.normal(size=(2, 6000))
    truth = (rng.random(6000) < expit(6 * colour)).astype(int)
    x = {"g": mag + 0.4 * colour, "r": mag}
    x = {name: band + noise * rng.normal(size=6000) * ~first for name, band in x.items()}
    p = expit(np.outer(x["g"] - x["r"], [-15, 15]))
    figures, _ = compared(x, HeldOut(truth, p.argmax(axis=1), p), first, ~first)
    assert (figures.shift.known, figures.shift.differs) == (known, noise > 0)
    error = figures.stated()["error"]
    assert (error["high"] - error["low"] > 0.06) == (noise > 0)


def test_only_the_bands_that_are_shallower_get_noise_and_just_enough():
    rng = np.random.default_rng(0)

    def observed(sky):
        fluxes = 10 ** rng.uniform(0, 2, (3000, 2))
        errors = np.hypot(sky, 0.05 * fluxes)
        return Inputs.of_bands(fluxes + errors * rng.normal(size=(3000, 2)), errors)

    deep = observed([0.1, 0.1])
    assert degraded(deep, observed([0.1, 0.1])) is None
    noisy = degraded(deep, observed([0.1, 1]))
    moved = (noisy.fluxes - deep.fluxes)[deep.fluxes[:, 1] < 20]
    assert moved.std(axis=0) == pytest.approx([0, 1], abs=0.06)
    assert np.median(noisy.errors[:, 1] / np.hypot(1, 0.05 * deep.fluxes[:, 1])) == pytest.approx(
        1, 0.02
    )


def test_a_poor_guess_of_a_figure_is_corrected_by_the_held_out_rows():
    figures, table = case(0, "bright")
    shift, truth = figures.shift, figures.shift.record.values["truth"]
    guesses = (np.full((len(rows), 1), 0.9) for rows in (truth, table))
    found = shift.mean(Figure(0.5 * (truth == 1)[:, None], *guesses)).each()[0]
    assert covers(found, 0.5 * np.mean(table.truth == 1)) and found["high"] - found["low"] < 0.1


@pytest.mark.parametrize("selection", SELECTIONS)
def test_adapting_helps_under_another_mix_and_otherwise_changes_nothing(selection):
    for thinned in (False, True):
        figures, table = case(1, selection, thinned)
        p = figures.adapt(balanced=False)(figures.shift.sample.judged).p
        ratio = replace(table, probabilities=p).score("log_loss") / table.score("log_loss")
        assert ratio < 0.93 if thinned else ratio == 1


def test_a_record_is_bounded_but_keeps_a_rare_class_whole_and_no_commoner():
    strata = (np.arange(200_000) % 1000 == 0).astype(int)
    rows, weight = recorded_rows(strata, np.ones(len(strata)), 10)
    assert len(rows) < 1.02 * MOST_ROWS and strata[rows].sum() == 200
    assert np.average(strata[rows], weights=weight) == pytest.approx(0.001)
    assert abs(np.corrcoef(rows, np.arange(len(rows)))[0, 1]) < 0.05
