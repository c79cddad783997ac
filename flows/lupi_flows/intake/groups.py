"""Which rows must stay together: those that share an ID, or a value of the group column."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lupi_catalogs.tables.arrow_types import decoded, is_text
from lupi_core.arrays import Ints


def blanks_as_nulls(keys: pa.ChunkedArray, sentinels: Sequence[float]) -> pa.ChunkedArray:
    """Empty text and sentinels name no group, however many rows share them."""
    keys = decoded(keys)
    if is_text(keys.type):
        keys = pc.utf8_trim_whitespace(keys)
        return pc.if_else(pc.equal(keys, ""), None, keys)
    if pa.types.is_signed_integer(keys.type) or pa.types.is_floating(keys.type):
        missing = pc.is_in(keys.cast(pa.float64(), safe=False), pa.array(sentinels, pa.float64()))
        return pc.if_else(missing, None, keys)
    return keys


def repeats(keys: pa.ChunkedArray) -> Ints:
    """Return pairs of rows with the same key, of shape (2, n_pairs). A missing key is unique."""
    if pa.types.is_null(keys.type):
        return np.empty((2, 0), np.int64)
    order = pc.sort_indices(keys)
    ordered = keys.take(order)
    same = pc.equal(ordered[1:], ordered[:-1]).fill_null(False)
    return np.array([order[:-1].filter(same), order[1:].filter(same)], dtype=np.int64)


def group_numbers(pairs: Sequence[Ints], n_rows: int) -> Ints | None:
    """Number the groups that the pairs link up, or give None if every row stands alone."""
    links = np.hstack([np.empty((2, 0), np.int64), *pairs])
    if not links.size:
        return None
    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(n_rows, n_rows))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=np.int64)
