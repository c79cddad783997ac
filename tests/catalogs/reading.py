"""Helpers for the tests of readers and writers."""

from lupi_catalogs import ReadOptions, open_table
from lupi_catalogs.tables.table import read_whole


def columns_of(source, **options):
    """Read a whole table into a dictionary of lists."""
    table = open_table(source, ReadOptions(**options))
    return read_whole(table, table.columns).to_pydict()


def written(folder, content, name="table.csv"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name
