"""The stages as Prefect flows. Nothing outside this package imports Prefect."""

import os

from lupi_flows.orchestration import lifeline

# Prefect reads these as it is imported. Whatever the user has set is kept.
PRIVATE = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_SERVER_API_HOST": "127.0.0.1",
    "PREFECT_WORKER_WEBSERVER_HOST": "127.0.0.1",
}
os.environ.update(PRIVATE | dict(os.environ))
# Our server and the runs of `lupi serve` all begin by importing this package.
lifeline.hold()


def silence_console() -> None:
    """Keep Prefect's own log off the terminal; the run's page still has it. Call before import."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
