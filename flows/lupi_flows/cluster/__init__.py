"""Starting or joining a Dask cluster, checking its workers, and running work on it."""

from lupi_flows.cluster.checks import require_visible
from lupi_flows.cluster.connecting import connect
from lupi_flows.cluster.local import prepare_workers
from lupi_flows.cluster.running import run_all
from lupi_flows.cluster.settings import ClusterSettings, JobQueue, Tls

# Re-exported for lupi's own stages; docs/api.md says which are public.
__all__ = [
    "ClusterSettings",
    "JobQueue",
    "Tls",
    "connect",
    "prepare_workers",
    "require_visible",
    "run_all",
]
