"""How much lupi reads at a time, and the largest inputs, which are well above real use."""

from collections.abc import Iterator

from lupi_catalogs.errors import CatalogError

BATCH_ROWS = 65_536
BATCH_BYTES = 32 << 20
MAX_LINE_CHARACTERS = 1_000_000
MAX_COLUMNS = 20_000
MAX_ARRAY_ELEMENTS = 5_000  # a longer array stays one column
MAX_PIXELS = 10_000  # of a spectrum; a longer array may be left out
MAX_FITS_HEADER_BYTES = 16 << 20
# Formats that are read whole: their size once decompressed.
MAX_UNPACKED_BYTES = 800 << 20


def rows_at_once(width: int, most: int) -> int:
    """Give the rows in a batch, if each has `width` values that may become doubles."""
    return max(1, min(most, BATCH_BYTES // (8 * max(width, 1))))


def runs_of(rows: int, row_bytes: int, source: object) -> Iterator[slice]:
    """Divide a file's rows into runs to read at once; a table with none has one that is empty."""
    check_unpacked(row_bytes, f"one row of {source}")
    step = max(1, BATCH_BYTES // max(1, row_bytes))
    return (slice(start, min(start + step, rows)) for start in range(0, max(1, rows), step))


def check_columns(count: int, source: object) -> None:
    if count > MAX_COLUMNS:
        raise CatalogError(f"{source} has {count:,} columns, and the limit is {MAX_COLUMNS:,}")


def check_unpacked(size: int, source: object) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise CatalogError(
            f"{source} unpacks to over {MAX_UNPACKED_BYTES >> 20:,} MB, the limit for a format "
            "that is read whole; convert it to Parquet, FITS or CSV, which may be of any size"
        )
