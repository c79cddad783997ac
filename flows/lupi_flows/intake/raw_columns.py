"""A first pass over a training table, for the codes and units of its raw columns."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from lupi_catalogs import Recipe, Table, View
from lupi_catalogs.recipe.codes import CANDIDATES, candidate_counts, numbers_in, standing_apart
from lupi_catalogs.recipe.missing import USUAL_CODES, Cleaning, LearnedCleaning, RawColumn
from lupi_catalogs.recipe.roles import ColumnRoles
from lupi_catalogs.recipe.units import unit_of
from lupi_catalogs.tables.arrow_types import matrix, matrix_column
from lupi_core.arrays import Ints
from lupi_flows.intake.rows_file import BATCH_ROWS
from lupi_flows.intake.sampling import Reservoir
from lupi_flows.intake.sharing import Source, in_shares, numbered

if TYPE_CHECKING:
    from distributed import Client

_SAMPLE_VALUES = 2_000_000
_MEASURED_ROLES = [role for role in ColumnRoles.model_fields if role != "group"]


def learned_cleaning(
    table: Table, recipe: Recipe, client: "Client | None" = None
) -> LearnedCleaning:
    """Add to a recipe's cleaning what the table shows of the columns that it does not yet know."""
    view, cleaning = View(table.schema, table.source, recipe), recipe.cleaning
    for _, name in recipe.columns(_MEASURED_ROLES):
        if not view.is_array(name):
            view.add(name)
    if not (names := [name for name in view.inputs if not view.cleaning.raw_column(name)]):
        return cleaning
    sample, counts = _surveyed(names, cleaning, [])
    for own, more in in_shares(client, table, _surveyed, names, cleaning):
        sample.merge(own)
        counts += more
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


def _surveyed(
    names: list[str], cleaning: Cleaning, sources: list[Source]
) -> tuple[Reservoir, Ints]:
    """Sample the columns' numbers, and count each candidate for a code in all of them."""
    sample = Reservoir(_SAMPLE_VALUES // len(names))
    counts = np.zeros((len(names), len(CANDIDATES)), np.int64)
    for source in sources:
        for first_row, batch in numbered(source, names, BATCH_ROWS):
            values = np.array([numbers_in(batch[name], name, cleaning) for name in names])
            counts += np.array([candidate_counts(column) for column in values], np.int64)
            wanted = np.flatnonzero(sample.wants(first_row + np.arange(len(batch))))
            sample.add(pa.table({"": matrix_column(values[:, wanted].T)}), first_row + wanted)
    return sample, counts
