"""`lupi demo`, `lupi init` and `lupi run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lupi_catalogs import CatalogSettings
from lupi_catalogs.outputs.paths import require_local
from lupi_flows.cli.flags import Given
from lupi_flows.cli.learning import print_summary
from lupi_flows.cli.predict import print_labelled
from lupi_flows.cli.template import settings_template
from lupi_flows.cli.terminal import progress_bars, stderr, stdout
from lupi_flows.cluster import ClusterSettings
from lupi_flows.errors import LupiError
from lupi_flows.options import settings_from
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.settings import Settings, read_settings
from lupi_flows.study.settings import StudySettings

SettingsFile = Annotated[Path, Argument(metavar="SETTINGS", help="A file from `lupi init`.")]

_DEMO_GALAXIES = 1500
_DEMO_SPLITS = 5
_DEMO_LABELS = "labels.parquet"


def demo(
    cluster: ClusterSettings,
    out: Annotated[Path, Option(metavar="DIR", help="Folder for the results.")] = Path("demo"),
) -> None:
    """Run the whole pipeline offline, on simulated galaxies."""
    from lupi_catalogs.sandbox import Sandbox
    from lupi_flows.predict.stage import run_predict

    _keep_real_results_safe(out)
    with Sandbox(_DEMO_GALAXIES) as sandbox:
        catalog = CatalogSettings(skyserver=sandbox.url, min_interval=0)
        study = StudySettings(splits=_DEMO_SPLITS, tune=False, model="best")
        _run_pipeline(Settings(out=out, catalog=catalog, study=study, cluster=cluster))
    labels = out / _DEMO_LABELS
    stdout.print("\nLabelling the catalogue from its photometry alone:")
    print_labelled(run_predict(out / "study", out / "catalog", labels, PredictSettings()), labels)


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
    _run_pipeline(settings)


def _run_pipeline(settings: Settings) -> None:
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


def _keep_real_results_safe(out: Path) -> None:
    from lupi_catalogs.outputs.atomic import read_finished

    labels = out / _DEMO_LABELS
    # A Parquet file's notes are in its footer.
    if labels.exists() and b"{simulated: true}" not in labels.read_bytes()[-100_000:]:
        raise LupiError(f"{labels} is not the demo's, which would replace it; give another --out")
    for record in (out / "catalog" / "manifest.json", out / "study" / "summary.json"):
        if isinstance(found := read_finished(record), dict) and not found.get("simulated"):
            raise LupiError(
                f"{record.parent} holds real data, which the demo would replace; give another --out"
            )
