"""Saying what became of a table's rows, and whether its labelled rows are a fair sample."""

import logging
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from lupi_catalogs import Recipe, far_out_warnings
from lupi_core.arrays import Floats
from lupi_core.evaluation.selection import compare
from lupi_flows.intake.rows_file import RowsFile, matrix
from lupi_flows.intake.scan import Scan
from lupi_flows.report.summary import Account, Columns, FeatureDifference, SelectionEffect

log = logging.getLogger(__name__)

_MAGNITUDE_BINS = 6
_ALWAYS_COUNTED = ("read", "bad_features", "unused", "labelled", "unlabelled")
_COUNTS = {
    "labelled": "labelled",
    "labelled_with_spectra": "of them with every privileged column",
    "with_gaps": "of them lacking a feature",
    "unlabelled": "unlabelled that can teach",
    "unused": "unlabelled and unused",
    "filtered": "left out by --where",
    "weightless": "left out for a weight of 0",
    "bad_features": "left out for bad features",
}


def account_of(
    scan: Scan, recipe: Recipe, file: RowsFile, classes: list[Any], notes: list[str]
) -> Account:
    """Gather the counts and the warnings, and log them."""
    labelled, unlabelled = scan.sample(labelled=True), scan.sample(labelled=False)
    far_out = far_out_warnings(np.vstack([labelled, unlabelled]), scan.names, recipe.cleaning)
    notes = [*far_out, *notes, *_cautions(labelled, recipe, classes)]
    if recipe.votes and scan.table.roles and (cut := scan.table.roles.caution):
        notes.append(cut)
    bad_values: dict[str, dict[str, int]] = defaultdict(dict)
    for (column, cause), count in sorted(scan.bad_values.items()):
        bad_values[column][cause] = count
    counts = dict.fromkeys(_ALWAYS_COUNTED, 0) | +scan.counts
    counts["labelled_with_spectra"] = _labelled_with_spectra(file) if recipe.privileged else 0

    for column, causes in bad_values.items():
        log.info("%s: %s", column, ", ".join(f"{n:,} {cause}" for cause, n in causes.items()))
    for note in notes:
        log.warning("%s", note)
    if recipe.votes:
        log.info("The votes are read as %s.", scan.vote_scale.kind)
    said = [f"{counts[key]:,} {words}" for key, words in _COUNTS.items() if counts.get(key)]
    log.info("Read %s rows: %s.", f"{counts['read']:,}", ", ".join(said))

    units = {name: (scan.view.field(name).metadata or {}).get(b"unit") for name in scan.names}
    return Account(
        columns=Columns(
            label=recipe.label or "the votes",
            features=recipe.features,
            privileged=recipe.privileged,
            select=None,
            id=recipe.id,
            magnitude=recipe.magnitude,
            units={name: unit.decode() for name, unit in units.items() if unit},
        ),
        classes=classes,
        class_sizes=list(file.class_sizes),
        n_train=0,
        n_test=counts["labelled"],
        counts=counts,
        bad_values=bad_values,
        magnitude_edges=_magnitude_edges(file) if recipe.magnitude else [],
        notes=notes,
        content=file.content,
    )


def _labelled_with_spectra(file: RowsFile) -> int:
    return sum(
        int(((b["code"].to_numpy() >= 0) & ~np.isnan(matrix(b["privileged"])).any(axis=1)).sum())
        for b in file.batches(["code", "privileged"])
    )


def _cautions(labelled: Floats, recipe: Recipe, classes: list[Any]) -> list[str]:
    notes = []
    keys = np.nansum(labelled * np.sqrt(np.arange(2.0, labelled.shape[1] + 2)), axis=1)
    if not (recipe.id or recipe.group) and (repeats := len(keys) - len(np.unique(keys))):
        notes.append(
            f"{repeats:,} rows repeat all the values of another; a galaxy on both sides of a "
            "split makes the error look smaller than it is, so name its ID with --id"
        )
    spellings = Counter(str(name).lower() for name in classes)
    if twins := [repr(name) for name in classes if spellings[str(name).lower()] > 1]:
        notes.append(
            f"the classes {', '.join(twins)} differ only in letter case, and are kept apart"
        )
    return notes


def _magnitude_edges(file: RowsFile) -> list[float]:
    columns = file.table(["magnitude", "code"])
    magnitudes = columns["magnitude"].to_numpy()[columns["code"].to_numpy() >= 0]
    known = magnitudes[np.isfinite(magnitudes)]
    if len(known) < 2:
        return []
    edges = np.unique(np.quantile(known, np.linspace(0, 1, _MAGNITUDE_BINS + 1)))
    return [float(edge) for edge in edges] if len(edges) > 1 else []


def selection_effect(scan: Scan, recipe: Recipe, seed: int) -> SelectionEffect | None:
    """Compare the labelled rows' features with those of the unlabelled, if there are enough."""
    places = [scan.names.index(name) for name in recipe.features]
    found = compare(scan.sample(True)[:, places], scan.sample(False)[:, places], seed)
    if found is None:
        return None
    return SelectionEffect(
        differs=found.differs,
        auc=found.auc,
        unlabelled=scan.counts["unlabelled"] + scan.counts["unused"],
        features=[
            FeatureDifference(name=recipe.features[each.column], **each._asdict())
            for each in found.differences
        ],
    )
