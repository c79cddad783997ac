"""A first pass over a training table, for the codes and units of its raw columns."""

import numpy as np
import pyarrow as pa

from lupi_catalogs import Recipe, Table, View
from lupi_catalogs.recipe.codes import CANDIDATES, candidate_counts, numbers_in, standing_apart
from lupi_catalogs.recipe.missing import USUAL_CODES, LearnedCleaning, RawColumn
from lupi_catalogs.recipe.roles import ColumnRoles
from lupi_catalogs.recipe.units import factor_between, unit_of
from lupi_catalogs.tables.arrow_types import matrix, matrix_column
from lupi_flows.intake.rows_file import BATCH_ROWS
from lupi_flows.intake.sampling import Reservoir

_SAMPLE_VALUES = 2_000_000
_MEASURED_ROLES = [role for role in ColumnRoles.model_fields if role != "group"]


def learned_cleaning(table: Table, recipe: Recipe) -> LearnedCleaning:
    """Add to a recipe's cleaning what the table shows of the columns that it does not yet know."""
    view, cleaning = View(table.schema, table.source, recipe), recipe.cleaning
    for _, name in recipe.columns(_MEASURED_ROLES):
        if not view.is_array(name):
            view.add(name)
    if not (names := [name for name in view.inputs if not view.cleaning.raw_column(name)]):
        return cleaning
    sample, counts = Reservoir(_SAMPLE_VALUES // len(names)), np.zeros((len(names), 1), np.int64)
    n_rows = 0
    for batch in table.batches(names, BATCH_ROWS):
        values = np.array([numbers_in(batch[name], name, cleaning) for name in names])
        counts = counts + [candidate_counts(column) for column in values]
        sample.add(pa.record_batch({"": matrix_column(values.T)}), n_rows + np.arange(len(batch)))
        n_rows += len(batch)
    if not (sampled := sample.table()):
        return cleaning
    columns = dict(cleaning.columns)
    for name, values, seen in zip(names, matrix(sampled[""]).T, counts, strict=True):
        codes = set(standing_apart(values)) - set(cleaning.stated_valid(name))
        found = zip(CANDIDATES.tolist(), seen.tolist(), strict=True)
        columns[name] = RawColumn(
            unit=unit_of(table.schema.field(name)),
            found={f"{code:.10g}": count for code, count in found if count and code in codes},
            real=[code for code in USUAL_CODES if code not in codes],
        )
    for band, error in recipe.bands.items():
        if band in columns and error in columns:
            columns[error].unit = columns[error].unit or columns[band].unit
    sources = {name: view.sources(name) for name in view.definitions_used}
    return cleaning.model_copy(update={"columns": columns, "sources": sources | cleaning.sources})


def band_scales(view: View, recipe: Recipe) -> dict[str, float]:
    """Give the factors that put stated units into microjanskys or magnitudes, if they are not 1."""
    wanted, scales = "uJy" if recipe.fluxes else "mag", dict[str, float]()
    for band, error in recipe.bands.items():
        units = {name: unit_of(view.field(view.add(name))) for name in (band, error) if name}
        scale = (units[band] and factor_between(units[band], wanted)) or 1.0
        scales[band] = scale
        if error:
            relative = all(units.values()) and factor_between(units[error], units[band])
            scales[error] = scale * (relative or 1.0)
    return {name: scale for name, scale in scales.items() if scale != 1}
