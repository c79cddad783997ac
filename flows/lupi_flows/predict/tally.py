"""What labelling found in a table as a whole. The tallies of its parts add up."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np
from pydantic import BaseModel

from lupi_core.arrays import Floats, Ints
from lupi_core.evaluation.purity import Cut
from lupi_core.model.contract import Judgement
from lupi_core.model.familiarity import UNFAMILIAR_SHARE
from lupi_flows.model.labeller import Labeller

_SHIFT_CAP = 5.0
_NOTABLY_RARER = 0.8
_NOTABLE_SHIFT = 0.5  # of a feature's mean, in training standard deviations


class Tally(TypedDict):
    rows: dict[str, int]  # all, filtered, and those with each flag
    labels: Ints
    reasons: Ints  # unusable rows, by the first feature that they lack
    shifts: Floats  # sums of each feature, in training standard deviations
    cells: Floats  # for the class shares


class ClassShare(BaseModel):
    """A class's share of the usable rows, with its 95% interval."""

    share: float
    low: float
    high: float


class PureSample(Cut):
    """The rows flagged for a class, with the purity and completeness that held-out rows showed."""

    rows: int


class Labelled(BaseModel):
    """What labelling a table found.

    Attributes
    ----------
    rows, uncertain, unfamiliar, trained_on : int
        The rows written, and those with each flag.
    filtered, with_gaps : int
        Rows that `where` left out, and rows labelled despite a missing feature.
    labels, unusable : dict of str to int
        Rows by label, and rows with none by the reason.
    shares : dict
        By class, its estimated `share`, from `low` to `high`.
    pure : dict
        By class, its sample's `rows`, `threshold`, `purity`, `least_purity` and `completeness`.
    simulated : bool
        Whether the model or the table is.
    warnings : list of str
        What was logged.
    """

    rows: int
    labels: dict[str, int]
    uncertain: int
    unfamiliar: int
    unusable: dict[str, int]
    simulated: bool
    warnings: list[str]
    filtered: int = 0
    with_gaps: int = 0
    trained_on: int = 0
    shares: dict[str, ClassShare] = {}
    pure: dict[str, PureSample] = {}


def tally_of(
    model: Labeller, found: Judgement | None, X: Floats, flags: dict[str, Any], n_read: int
) -> Tally:
    """Count a batch. `flags` marks rows, and under "reasons" numbers the first missing feature."""
    n_features, n_classes = len(model.recipe.input_names), len(model.classes)
    usable = ~flags["unusable"] if found else np.empty(0, dtype=bool)
    codes, p = (found.labels, found.p) if found else _nothing(n_classes)
    reasons = flags.get("reasons", np.empty(0, dtype=np.int64))
    marked = {name: int(np.count_nonzero(f)) for name, f in flags.items() if name != "reasons"}
    return Tally(
        rows=marked | {"all": len(X), "filtered": n_read - len(X)},
        labels=np.bincount(codes[usable], minlength=n_classes),
        reasons=np.bincount(reasons, minlength=1 + n_features)[1:],
        shifts=model.familiarity.standardised(X).clip(-_SHIFT_CAP, _SHIFT_CAP).sum(axis=0),
        cells=model.record.response.tally(p, 1.0 * usable) if model.record else np.empty(0),
    )


def _nothing(n_classes: int) -> tuple[Ints, Floats]:
    return np.empty(0, dtype=np.int64), np.empty((0, n_classes))


def total(model: Labeller, tallies: Iterable[Tally]) -> Tally:
    whole = tally_of(model, None, np.empty((0, len(model.recipe.input_names))), {}, 0)
    rows = Counter[str]()
    for part in tallies:
        rows.update(part["rows"])
        for name in ("labels", "reasons", "shifts", "cells"):
            whole[name] += part[name]
    return {**whole, "rows": dict(rows)}


def findings(model: Labeller, tally: Tally, cuts: dict[str, Cut], simulated: bool) -> Labelled:
    rows, names = Counter(tally["rows"]), list(map(str, model.classes))
    usable = rows["all"] - rows["unusable"]
    warnings, shares = _differences(model, tally, usable), {}
    measured = model.origin.get("recalibrated_on", "training")
    if model.origin["simulated"] and not simulated:
        warnings.append("the model was trained on simulated galaxies; its labels mean nothing")
    if caution := model.origin.get("caution"):
        warnings.append(f"in training, {caution}")
    if model.record and usable:
        found = model.record.response.shares(tally["cells"])
        shares = {
            name: ClassShare(share=share, low=low, high=high)
            for name, share, low, high in zip(names, *found[:3], strict=True)
        }
        # A recalibrated model's shares rest on that table's rows, however unfamiliar they were.
        as_trained = "recalibrated_on" not in model.origin
        if found.misfit or (as_trained and _many_unfamiliar(model, tally, usable)):
            warnings.append(
                f"the class shares assume that each class looks as it did in {measured}, and here "
                "that seems false, so do not trust them or any purity; label a random sample of "
                "this table, and adapt the model with `lupi evaluate --recalibrate`"
            )
    if cuts and (selection := model.origin.get("selection")):
        warnings.append(f"the purity was measured on the labelled rows. {selection}")
    mix = dict(zip(names, model.record.response.mix, strict=True)) if model.record else {}
    warnings += [
        f"{name} is rarer here ({shares[name].share:.1%}) than in {measured} ({mix[name]:.1%}), "
        "so its sample is less pure than it was there"
        for name in cuts
        if name in shares and shares[name].high < _NOTABLY_RARER * mix[name]
    ]
    return Labelled(
        rows=rows["all"],
        labels=dict(zip(names, tally["labels"].tolist(), strict=True)),
        unusable={
            f"no valid {name}": int(count)
            for name, count in zip(model.recipe.gap_names, tally["reasons"], strict=True)
            if count
        },
        simulated=model.origin["simulated"] or simulated,
        warnings=warnings,
        shares=shares,
        pure={n: PureSample(rows=rows[f"pure_{n}"], **dict(cut)) for n, cut in cuts.items()},
        **{n: rows[n] for n in ("uncertain", "unfamiliar", "filtered", "with_gaps", "trained_on")},
    )


def _many_unfamiliar(model: Labeller, tally: Tally, usable: int) -> bool:
    # With n training rows, at least 1 / n of new rows lie beyond the limit that those set.
    expected = max(UNFAMILIAR_SHARE, 1 / max(sum(model.origin["class_sizes"]), 1))
    return tally["rows"]["unfamiliar"] > 5 * expected * usable + 3


def _differences(model: Labeller, tally: Tally, usable: int) -> list[str]:
    """Say how the table as a whole differs from the training rows, beyond chance."""
    if not usable:
        return []
    chance = 3 / math.sqrt(max(min(usable, sum(model.origin["class_sizes"])), 1))
    signs = [
        f"{name} is {abs(shift):.1f} standard deviations {'higher' if shift > 0 else 'lower'}"
        for name, shift in zip(model.recipe.input_names, tally["shifts"] / usable, strict=True)
        if abs(shift) > _NOTABLE_SHIFT + chance
    ]
    if _many_unfamiliar(model, tally, usable):
        share = tally["rows"]["unfamiliar"] / usable
        signs.append(f"{share:.1%} of the rows are unfamiliar, against {UNFAMILIAR_SHARE:.1%}")
    if not signs:
        return []
    upshot = "so expect more errors than were measured, and probabilities that are off"
    if other := model.origin.get("recalibrated_on"):
        upshot = f"which is allowed for only if it is like {other}, the model's recalibration set"
    return [f"this table is unlike the training set ({'; '.join(signs)}), {upshot}"]
