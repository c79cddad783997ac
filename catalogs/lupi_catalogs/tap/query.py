"""Making a catalogue from a TAP service: its pages become one table, which is imported."""

import logging
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lupi_catalogs.archives.pages import PAGES_FOLDER, Pages
from lupi_catalogs.building.database import batches_of, join_database, read_pages
from lupi_catalogs.building.folder import SCRATCH, drafting, publish
from lupi_catalogs.building.importing import import_catalog
from lupi_catalogs.building.lists import write_ids, write_list, write_not_found
from lupi_catalogs.building.manifest import Manifest
from lupi_catalogs.errors import CatalogError
from lupi_catalogs.outputs.checksums import checksums, with_absolute_paths
from lupi_catalogs.settings import NOT_FOUND_FILE, Finding, ImportSettings, Progress
from lupi_catalogs.tables.arrow_types import is_text
from lupi_catalogs.tables.ids import exact_ids
from lupi_catalogs.tables.names import resolve_column
from lupi_catalogs.tables.parquet import CATALOG_FILE
from lupi_catalogs.tap.client import Client, Columns
from lupi_catalogs.tap.lists import read_ids, read_positions
from lupi_catalogs.tap.selecting import by_ids, near
from lupi_catalogs.tap.settings import QuerySettings

logger = logging.getLogger(__name__)


def query_catalog(
    settings: QuerySettings, out: Path, progress: Progress = lambda step, done, total: None
) -> Manifest:
    """Make a catalogue from a table of a TAP service, by a condition, by IDs or by positions.

    Parameters
    ----------
    settings : QuerySettings
        The service, its table and columns, and which rows to fetch.
    out : pathlib.Path
        The folder. A query that was stopped resumes there; a finished one is fetched afresh.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.

    Returns
    -------
    Manifest
    """
    settings, out = with_absolute_paths(settings), Path(out).absolute()
    inputs = checksums([settings.ids, settings.positions])
    client = Client(settings, out / PAGES_FOLDER, progress)
    columns = client.probe(settings.columns)
    for name in filter(None, [settings.label, *settings.features, *settings.privileged]):
        resolve_column(name.partition("[")[0], columns.schema.names, "the query")
    with drafting(out, settings) as draft:
        files, missing = _fetch(client, columns, settings, draft)
        if not files:
            raise CatalogError(f"no row of {settings.table} matches the query")
        (scratch := draft / SCRATCH).mkdir()
        roles = settings.model_dump(include={"label", "features", "privileged", "cleaning"})
        rows = _sorted(Pages(files, columns.schema, columns.key), scratch)
        as_import = ImportSettings(table=rows, id=columns.key, **roles)
        imported = import_catalog(as_import, scratch / "import")
        (scratch / "import" / CATALOG_FILE).rename(draft / CATALOG_FILE)
        if not settings.ids:
            write_ids(draft, columns.key)
        lost = {"no ID": client.without_id, "not found": missing}
        record = {
            "settings": settings,
            "sources": {"server": client.session.url, "table": settings.table},
            "sql": list(client.sql.values()),
            "requests": client.session.sent,
            "pages_fetched": client.pages_fetched,
            "candidates": imported.rows + sum(lost.values()),
            "lost": lost,
            "inputs": inputs,
        }
        manifest = publish(draft, imported.model_copy(update=record))
        # Unlike a data release, a service's table can change, so pages serve only to resume.
        client.forget_pages()
    if missing:
        logger.warning(f"Not found: {missing:,} of the list; {out / NOT_FOUND_FILE} names them.")
    return manifest


def _fetch(
    client: Client, columns: Columns, settings: QuerySettings, draft: Path
) -> tuple[list[Path], int]:
    """Give the pages, and how many of a list were not found. Write the files about a list."""
    among = " that meets the condition" if settings.where else ""
    if settings.positions and settings.radius:
        vectors, own = read_positions(settings.positions, settings)
        client.read_capabilities()
        ids, found = near(client, vectors, settings.radius, settings.position)
        files = by_ids(client, columns, ids)
        missing = pc.indices_nonzero(found[0].is_null()).to_pylist()
        heading, reason = "list_row", f"no row{among} is within {settings.radius:g} arcseconds"
    elif settings.ids:
        key = columns.key
        integers = not is_text(columns.schema.field(key).type)
        ids, own = read_ids(settings.ids, settings.id_column, key, integers)
        client.read_capabilities()
        files = by_ids(client, columns, ids)
        fetched = Pages(files, pa.schema([columns.schema.field(key)]), key).read()[key]
        came = pc.is_in(ids, exact_ids(fetched, key).cast(ids.type))
        found = pa.table([pc.if_else(came, ids, None), ids], [key, "requested"])
        write_ids(draft, key, ids.drop_null().unique().to_pylist())
        missing = ids.filter(pc.invert(came)).drop_null().unique().to_pylist()
        heading, reason = "id", f"no row{among} has this ID"
    else:
        return client.fetch(columns), 0
    write_list(draft, found, own)
    write_not_found(draft, heading, [(each, reason) for each in missing])
    return files, len(missing)


def _sorted(pages: Pages, scratch: Path) -> Path:
    """Write the pages as one table, in an order that no service or batch size changes."""
    file, names = scratch / "rows.parquet", pages.schema.names
    order = ", ".join(f"#{n + 1}" for n in [names.index(pages.key), *range(len(names))])
    with (
        join_database(scratch / "spill", "the pages") as database,
        pq.ParquetWriter(file, pages.schema) as writer,
    ):
        for batch in batches_of(read_pages(database, pages).order(order)):
            writer.write_batch(batch.rename_columns(names).cast(pages.schema))
    return file


def examine(settings: QuerySettings) -> Iterator[Finding]:
    client = Client(settings, Path(), lambda step, done, total: None)
    try:
        client.probe(settings.columns)
    except CatalogError as error:
        yield Finding(f"{error}\nA query would fail.", False)
        return
    client.read_capabilities()
    yield Finding(f"{settings.table} at {client.session.url} works", True)
    yield Finding(f"Lists are {'uploaded' if client.uploads else 'sent in batches'}.", True)
    yield Finding("A query should work.", True)
