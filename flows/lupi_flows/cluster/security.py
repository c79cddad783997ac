"""Admitting only our own run, since whoever reaches a Dask port can run code as its owner."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

from lupi_flows.cluster.settings import Tls

if TYPE_CHECKING:
    from distributed import Security

NO_HTTP = "lupi_flows.cluster.no_http"


def credentials(tls: Tls | None) -> "Security":
    """Give the user's certificate, or else a new one that only this run knows."""
    from distributed import Security

    if tls is None:
        return Security.temporary()  # type: ignore[no-any-return]
    files = {"tls_ca_file": str(tls.ca_file)}
    for role in ("client", "scheduler", "worker"):
        files[f"tls_{role}_cert"] = str(tls.cert)
        files[f"tls_{role}_key"] = str(tls.key or tls.cert)
    return Security(require_encryption=True, **files)


@contextmanager
def shared_certificate(folder: str | Path) -> Iterator[Tls]:
    """Make a certificate for one run's batch jobs, in a file that only its owner can read."""
    new: Any = credentials(None)
    with NamedTemporaryFile(
        "w", prefix=".lupi-", suffix=".pem", dir=Path(folder).expanduser()
    ) as file:
        file.write(new.tls_worker_key + new.tls_worker_cert)
        file.flush()
        yield Tls(ca_file=Path(file.name), cert=Path(file.name))


def scheduler_options(dashboard: str | None) -> dict[str, Any]:
    """Give a scheduler a dashboard at this address, or else no HTTP port at all."""
    if dashboard:
        return {"dashboard_address": dashboard}
    return {"dashboard_address": "127.0.0.1:0", "dashboard": False, "preload": [NO_HTTP]}
