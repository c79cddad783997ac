"""Saying what became of a table's rows."""

import logging
from collections import defaultdict

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from lupi_catalogs import Recipe, far_out_warnings
from lupi_catalogs.tables.arrow_types import matrix
from lupi_catalogs.tables.fields import description_of
from lupi_core.arrays import Floats
from lupi_flows.intake.rows_file import RowsFile
from lupi_flows.intake.sampling import FEWEST_UNLABELLED
from lupi_flows.intake.scan import Scan
from lupi_flows.targets import Target

log = logging.getLogger(__name__)

_MAGNITUDE_BINS, _COLUMNS_LISTED = 6, 30
_ALWAYS_COUNTED = ("read", "bad_features", "unused", "labelled", "unlabelled")
_COUNTS = {
    "labelled": "labelled",
    "labelled_with_spectra": "of them with every privileged column",
    "with_gaps": "of them lacking a feature",
    "unlabelled": "unlabelled that can teach",
    "unused": "unlabelled and unused",
    "filtered": "filtered out",
    "weightless": "left out for a weight of 0",
    "bad_features": "left out for bad features",
}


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

    for column, causes in list(bad_values.items())[:_COLUMNS_LISTED]:
        known = recipe.cleaning.raw_column(column)
        noted = [f"code {code}" for code in known.found] if known and learning else []
        if said := [f"{n:,} {cause}" for cause, n in causes.items() if cause not in noted]:
            log.info("%s: %s", column, ", ".join(said))
    if (more := len(bad_values) - _COLUMNS_LISTED) > 0:
        log.info("%s more columns have bad values; summary.json counts them.", f"{more:,}")
    for note in notes:
        log.warning("%s", note)
    said = [f"{counts[key]:,} {words}" for key, words in _COUNTS.items() if counts.get(key)]
    log.info("Read %s rows: %s.", f"{counts['read']:,}", ", ".join(said))

    fields = {name: scan.view.field(scan.view.add(name)) for name in scan.names[n_bands:]}
    units = dict.fromkeys(scan.names[:n_bands], "mag")
    units |= {name: description_of(field).get("unit", "") for name, field in fields.items()}
    magnitude = recipe.magnitude or (recipe.input_names[0] if recipe.fluxes else None)
    return Account(
        columns=Columns(
            label=target.name(recipe),
            features=recipe.input_names,
            privileged=recipe.privileged,
            id=recipe.id,
            magnitude=magnitude,
            units={name: unit for name, unit in units.items() if unit},
        ),
        classes=target.strata,
        class_sizes=list(file.class_sizes),
        counts=counts,
        bad_values=bad_values,
        magnitude_edges=_magnitude_edges(file, scan.unlabelled.table()) if magnitude else [],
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


def _magnitude_edges(file: RowsFile, unlabelled: pa.Table) -> list[float]:
    """Bin the rows to be labelled evenly, or else the labelled rows. The ends take in both."""
    columns = file.table(["magnitude", "code"])
    labelled = columns["magnitude"].to_numpy()[columns["code"].to_numpy() >= 0]
    own, others = (m[np.isfinite(m)] for m in (labelled, unlabelled["magnitude"].to_numpy()))
    binned = others if len(others) >= FEWEST_UNLABELLED else own
    if len(binned) < 2:
        return []
    edges = np.quantile(binned, np.linspace(0, 1, _MAGNITUDE_BINS + 1))
    edges[0], edges[-1] = own.min(initial=edges[0]), own.max(initial=edges[-1])
    return np.unique(edges).tolist() if edges[0] < edges[-1] else []
