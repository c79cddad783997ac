"""Making a catalogue from a user's own tables."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs.building.contents import by_column, write_rows
from lupi_catalogs.building.folder import SCRATCH, drafting, holds, publish
from lupi_catalogs.building.joining import Partner
from lupi_catalogs.building.manifest import Manifest
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.formats.opening import open_table
from lupi_catalogs.outputs.checksums import checksums, with_absolute_paths
from lupi_catalogs.recipe.cleaning import clean_numbers
from lupi_catalogs.recipe.missing import Cleaning
from lupi_catalogs.settings import ImportSettings, Join
from lupi_catalogs.tables.arrow_types import is_number
from lupi_catalogs.tables.ids import exact_ids, id_type, joined_key, key_columns
from lupi_catalogs.tables.names import resolve_column
from lupi_catalogs.tables.parquet import CATALOG_FILE
from lupi_catalogs.tables.table import Roles, Table, read_whole

logger = logging.getLogger(__name__)


def import_catalog(settings: ImportSettings, out: Path) -> Manifest:
    """Make a catalogue of a table's rows, in their order, with other tables joined on.

    Parameters
    ----------
    settings : ImportSettings
        The tables, how to join them, and what their columns are for.
    out : pathlib.Path
        The catalogue's folder. Joins spill to it, so no table need fit in memory.

    Returns
    -------
    Manifest
        What was written, with the counts of each join.
    """
    settings, out = with_absolute_paths(settings), Path(out).absolute()
    main = open_table(settings.table, settings.reading)
    others = [_open_joined(join) for join in settings.joins]
    read = [file for table in (main, *others) for file in table.files]
    if holds(out, read):
        raise CatalogError(
            f"the import would overwrite its own input in {out}; choose another folder"
        )

    inputs, known = checksums(read), main.roles or Roles()
    key = main.resolve(key_columns(name, main.columns)) if (name := settings.id or known.id) else []
    fields = [f.with_type(id_type(f)) if f.name in key else f for f in main.schema]
    partners = []
    for join, other in zip(settings.joins, others, strict=True):
        partners.append(Partner(main, key, other, join, settings, [f.name for f in fields]))
        fields += partners[-1].fields
    schema = pa.schema([field.with_nullable(True) for field in fields])
    roles = _roles(settings, known, schema, key, any(t.simulated for t in (main, *others)))

    cleaned: Counter[tuple[str, str]] = Counter()
    with drafting(out) as draft:
        with ExitStack() as stack:
            joins = [
                stack.enter_context(closing(partner)).align(draft / SCRATCH / str(number))
                for number, partner in enumerate(partners)
            ]
            joined = _joined(main, key, partners, schema)
            batches = (_cleaned(rows, key, roles, settings.cleaning, cleaned) for rows in joined)
            contents = write_rows(draft, schema, roles, batches)
        if not contents["rows"]:
            raise CatalogError(f"{main.source} has a header but no rows")
        if key:
            parts = read_whole(open_table(draft / CATALOG_FILE), key)
            ids = joined_key(parts, settings.cleaning.sentinels).drop_null()
            if repeats := len(ids) - len(ids.unique()):
                logger.warning(f"{repeats:,} rows repeat an earlier {roles.id}; all are kept.")
        manifest = Manifest(
            **contents,
            settings=settings,
            candidates=contents["rows"],
            cleaned=by_column(cleaned),
            joins=joins,
            inputs=inputs,
        )
        return publish(draft, manifest)


def _open_joined(join: Join) -> Table:
    try:
        return open_table(join.table, join.reading)
    except CatalogError as error:
        if " --" not in str(error):
            raise
        raise CatalogError(
            f"{error}. Such flags are for the main table, so import this one by itself first"
        ) from error


def _roles(
    settings: ImportSettings, known: Roles, schema: pa.Schema, key: list[str], simulated: bool
) -> Roles:
    def resolve(names: Iterable[str]) -> list[str]:
        return [resolve_column(name, schema.names, "the imported table") for name in names]

    resolve(settings.cleaning.ranges)
    privileged = resolve(settings.privileged)
    label = resolve([settings.label])[0] if settings.label else known.label
    if settings.label and pa.types.is_nested(schema.field(label).type):
        raise CatalogError(f"column {label} holds a list in each row, not one label")
    chosen: dict[str, object] = {
        "id": ",".join(key) or None,
        "label": label,
        "features": resolve(settings.features) or known.features,
        "privileged": privileged or known.privileged,
        "privileged_candidates": privileged or known.privileged_candidates,
        "simulated": simulated,
    }
    if settings.label:
        chosen |= {"votes": {}, "vote_count": None, "fair": None}
    if label != known.label:
        chosen["caution"] = None
    return known.model_copy(update=chosen)


def _joined(
    main: Table, key: list[str], partners: list[Partner], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    for rows in main.batches(main.columns):
        for name in key:
            rows = rows.set_column(main.columns.index(name), name, exact_ids(rows[name], name))
        added = [column for partner in partners for column in partner.take(len(rows))]
        yield pa.record_batch([*rows.columns, *added], schema=schema)


def _cleaned(
    rows: pa.RecordBatch,
    key: list[str],
    roles: Roles,
    cleaning: Cleaning,
    counts: Counter[tuple[str, str]],
) -> pa.RecordBatch:
    """Make bad numbers null. The others keep their type, so any column of IDs stays exact."""
    columns, learned = [], roles.features + roles.privileged
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        if (is_number(column.type) and name not in key) or name in learned:
            values, found = clean_numbers(rows, [name], cleaning)
            counts.update(found)
            column = pc.if_else(np.isnan(values[:, 0]), pa.scalar(None, column.type), column)
        columns.append(column)
    return pa.record_batch(columns, schema=rows.schema)
