"""Whether a job is worth a cluster. A small one is done before workers could start."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

import fsspec

from lupi_catalogs import Table
from lupi_flows.cluster import ClusterSettings, connect, prepare_workers

if TYPE_CHECKING:
    from distributed import Client

_LARGE_BYTES = {"train": 20e6, "predict": 200e6}
_WORKER_MODULES = {"train": "lupi_flows.train.heldout", "predict": "lupi_flows.predict.pieces"}


@contextmanager
def client_for(
    cluster: ClusterSettings, table: Table, job: Literal["train", "predict"]
) -> Iterator["Client | None"]:
    """Yield a client if a cluster was asked for or the table is large, and otherwise None."""
    if cluster != ClusterSettings() or _is_larger(table, _LARGE_BYTES[job]):
        if not (cluster.scheduler or cluster.jobqueue):
            prepare_workers(_WORKER_MODULES[job])
        with connect(cluster) as client:
            yield client
    else:
        yield None


def _is_larger(table: Table, limit: float) -> bool:
    for file in table.files:
        storage, path = fsspec.core.url_to_fs(file)
        if (limit := limit - (storage.size(path) or 0)) < 0:
            return True
    return False
