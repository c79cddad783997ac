"""`lupi init` and `lupi run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from lupi_catalogs.outputs.paths import require_local
from lupi_flows.cli.flags import Given
from lupi_flows.cli.learning import print_summary
from lupi_flows.cli.template import settings_template
from lupi_flows.cli.terminal import progress_bars, stderr, stdout
from lupi_flows.cluster import ClusterSettings
from lupi_flows.errors import LupiError
from lupi_flows.options import settings_from
from lupi_flows.settings import Settings, read_settings

SettingsFile = Annotated[Path, Argument(metavar="SETTINGS", help="A file from `lupi init`.")]


def init(
    file: Annotated[Path, Argument(metavar="[FILE]", help="Never overwritten.")] = Path(
        "lupi.toml"
    ),
) -> None:
    """Write commented settings for the paper's galaxy study."""
    require_local(file)
    text = settings_template()
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except FileExistsError:
        raise LupiError(f"{file} exists already; give another name") from None
    stdout.print(f"Wrote {file}. Look it over, then start the study with `lupi run`.")


def run(file: SettingsFile, cluster: Annotated[Given, ClusterSettings]) -> None:
    """Build the catalogue and study it, as a Prefect flow. Run it again to resume."""
    settings = read_settings(file)
    settings.cluster = settings_from(ClusterSettings, settings.cluster, **cluster)
    run_pipeline(settings)


def run_pipeline(settings: Settings) -> None:
    from lupi_catalogs.building.folder import require_replaceable
    from lupi_flows.orchestration import silence_console

    require_replaceable(settings.out / "catalog", settings.origin)
    silence_console()
    stderr.print("Starting Prefect.")
    from lupi_flows.orchestration.flows import pipeline
    from lupi_flows.orchestration.server import prefect_api
    from lupi_flows.orchestration.watching import also_reporting_to

    with prefect_api(), progress_bars() as progress, also_reporting_to(progress):
        summary = pipeline(settings)
    print_summary(summary, settings.out / "study")
