"""Whether a job is worth a cluster. A small one is done before workers could start."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Literal

from lupi_catalogs import Table
from lupi_catalogs.formats.storage import locate
from lupi_flows.cluster import ClusterSettings, connect, prepare_workers
from lupi_flows.cluster.cores import CAN_FORK, forking, is_command

if TYPE_CHECKING:
    from distributed import Client

_LARGE_BYTES = {"train": 20e6, "predict": 200e6}
_WORKER_MODULES = {"train": "lupi_flows.fitting.heldout", "predict": "lupi_flows.predict.pieces"}


def client_for(
    cluster: ClusterSettings, table: Table, job: Literal["train", "predict"]
) -> AbstractContextManager["Client | None"]:
    """Give a block a client if a cluster was asked for or a large table needs one, or else None.

    Local workers begin their imports at this call, so make it before the slow imports of ours.
    """
    forks_suffice = CAN_FORK and is_command.get() and (job == "train" or table.parquet_files)
    if cluster == ClusterSettings() and (forks_suffice or not _is_larger(table, _LARGE_BYTES[job])):
        return forking()
    if not (cluster.scheduler or cluster.jobqueue):
        prepare_workers(_WORKER_MODULES[job])
    return connect(cluster)


def _is_larger(table: Table, limit: float) -> bool:
    for file in table.files:
        storage, path = locate(file)
        if (limit := limit - (storage.size(path) or 0)) < 0:
            return True
    return False
