"""`lupi serve` and `lupi deployments`."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from lupi_flows.cli.pipeline import SettingsFile
from lupi_flows.cli.terminal import stderr, stdout
from lupi_flows.settings import read_settings


def serve(
    file: SettingsFile,
    port: Annotated[
        int,
        Option(min=0, max=65535, help="For our own Prefect server, unless PREFECT_API_URL is set."),
    ] = 4200,
) -> None:
    """Refresh the model and label the inbox on their schedules, on this machine, until Ctrl-C."""
    settings = read_settings(file)

    from lupi_flows.orchestration import deployments
    from lupi_flows.orchestration.server import configured_api, prefect_api
    from lupi_flows.unattended.inbox import Inbox
    from lupi_flows.unattended.publishing import Models

    wanted = deployments.deployments(file.expanduser().absolute(), settings)
    inbox = Inbox(settings.classify, settings.out)
    is_ours = not configured_api()
    stderr.print("Starting Prefect.")
    with prefect_api(port) as url, suppress(KeyboardInterrupt):
        stdout.print(f"Runs:   {url.removesuffix('/api')}\nInbox:  {inbox.folder}")
        stdout.print(f"Labels: {inbox.outbox}")
        if is_ours:
            stdout.print(deployments.how_to_get_in(url, wanted[0]))
        deployments.serve(wanted, Models(settings.out))


def deployments(
    file: SettingsFile,
    pool: Annotated[str, Option(metavar="NAME", help="The Prefect work pool.")] = "lupi",
) -> None:
    """Print a prefect.yaml that deploys these settings to a Prefect work pool."""
    settings = read_settings(file)

    from lupi_flows.orchestration.deployments import deployments, prefect_yaml

    stdout.print(prefect_yaml(deployments(file.expanduser().absolute(), settings), pool), end="")
