"""Saying what became of a table's rows, and whether its labelled rows are a fair sample."""

import logging
from collections import defaultdict

import numpy as np
from pydantic import BaseModel

from lupi_catalogs import Recipe, far_out_warnings
from lupi_catalogs.tables.arrow_types import matrix
from lupi_catalogs.tables.fields import description_of
from lupi_core.arrays import Floats
from lupi_core.evaluation.selection import compare
from lupi_flows.intake.rows_file import RowsFile
from lupi_flows.intake.scan import Scan
from lupi_flows.targets import Target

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


class FeatureDifference(BaseModel):
    name: str
    distance: float  # Kolmogorov-Smirnov
    labelled_median: float | None
    unlabelled_median: float | None


class SelectionEffect(BaseModel):
    """How the labelled rows compare with the unlabelled ones."""

    differs: bool
    auc: float  # of boosted trees that tell them apart
    unlabelled: int
    features: list[FeatureDifference]

    def warning(self) -> str | None:
        if not self.differs:
            return None
        named = [
            f"{f.name} (median {f.labelled_median:.3g} against {f.unlabelled_median:.3g})"
            if f.labelled_median is not None and f.unlabelled_median is not None
            else f.name
            for f in self.features[:3]
        ]
        how = f"most in {', '.join(named)}" if named else "in how their features go together"
        return (
            f"The labelled rows differ from the {self.unlabelled:,} unlabelled ones, {how}, so "
            "errors and purities measured on them may not hold for the rest. Train on the votes "
            "of all rows, or label a random sample."
        )


class Columns(BaseModel):
    label: str
    features: list[str]
    privileged: list[str]
    select: int | None = None  # how many of the privileged columns each fit kept
    id: str | None
    magnitude: str | None
    units: dict[str, str]


class Account(BaseModel):
    """What became of the table's rows and columns."""

    columns: Columns
    classes: list[str] | list[int]  # the target's strata
    class_sizes: list[int]
    counts: dict[str, int]
    bad_values: dict[str, dict[str, int]]
    magnitude_edges: list[float]
    notes: list[str]
    content: str


def account_of(
    scan: Scan, recipe: Recipe, target: Target, file: RowsFile, notes: list[str], learning: bool
) -> Account:
    """Gather the counts and the warnings, and log them."""
    labelled, n_bands = scan.sample(labelled=True), len(recipe.bands)
    notes = [*notes, *_cautions(labelled, recipe)]
    if scan.minds_outliers and (names := scan.names[n_bands:]):  # no flag can name a colour
        values = np.vstack([labelled, scan.sample(labelled=False)])[:, n_bands:]
        notes = [*far_out_warnings(values, names, recipe.cleaning), *notes]
    bad_values: dict[str, dict[str, int]] = defaultdict(dict)
    for (column, cause), count in sorted(scan.bad_values.items()):
        bad_values[column][cause] = count
    counts = dict.fromkeys(_ALWAYS_COUNTED, 0) | +scan.counts
    counts["labelled_with_spectra"] = _labelled_with_spectra(file) if recipe.privileged else 0

    for column, causes in bad_values.items():
        known = recipe.cleaning.raw_column(column)
        noted = [f"code {code}" for code in known.found] if known and learning else []
        if said := [f"{n:,} {cause}" for cause, n in causes.items() if cause not in noted]:
            log.info("%s: %s", column, ", ".join(said))
    for note in notes:
        log.warning("%s", note)
    said = [f"{counts[key]:,} {words}" for key, words in _COUNTS.items() if counts.get(key)]
    log.info("Read %s rows: %s.", f"{counts['read']:,}", ", ".join(said))

    fields = {name: scan.view.field(scan.view.add(name)) for name in scan.names[n_bands:]}
    units = dict.fromkeys(scan.names[:n_bands], "mag")
    units |= {name: description_of(field).get("unit", "") for name, field in fields.items()}
    return Account(
        columns=Columns(
            label=target.name(recipe),
            features=recipe.input_names,
            privileged=recipe.privileged,
            id=recipe.id,
            magnitude=recipe.magnitude,
            units={name: unit for name, unit in units.items() if unit},
        ),
        classes=target.strata,
        class_sizes=list(file.class_sizes),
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


def _cautions(labelled: Floats, recipe: Recipe) -> list[str]:
    notes = []
    keys = np.nansum(labelled * np.sqrt(np.arange(2.0, labelled.shape[1] + 2)), axis=1)
    if not (recipe.id or recipe.group) and (repeats := len(keys) - len(np.unique(keys))):
        notes.append(
            f"{repeats:,} rows repeat all the values of another; a galaxy on both sides of a "
            "split makes the error look smaller than it is, so name its ID with --id"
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
    places = [scan.names.index(name) for name in recipe.input_names]
    found = compare(scan.sample(True)[:, places], scan.sample(False)[:, places], seed)
    if found is None:
        return None
    return SelectionEffect(
        differs=found.differs,
        auc=found.auc,
        unlabelled=scan.counts["unlabelled"] + scan.counts["unused"],
        features=[
            FeatureDifference(name=recipe.input_names[each.column], **each._asdict())
            for each in found.differences
        ],
    )
