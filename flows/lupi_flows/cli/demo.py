"""`lupi demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from lupi_catalogs import CatalogSettings
from lupi_flows.cli.pipeline import run_pipeline
from lupi_flows.cli.terminal import print_table, stdout
from lupi_flows.cluster import ClusterSettings
from lupi_flows.errors import LupiError
from lupi_flows.settings import Settings
from lupi_flows.study.settings import StudySettings

_GALAXIES, _SPLITS = 1500, 4
_TABLE, _MODEL, _LABELS = "galaxies.parquet", "model", "labels.parquet"


def demo(
    cluster: ClusterSettings,
    out: Annotated[Path, Option(metavar="DIR", help="Folder for the results.")] = Path("demo"),
) -> None:
    """Run the whole pipeline offline, on simulated galaxies."""
    from lupi_catalogs.sandbox import Sandbox

    _keep_real_results_safe(out)
    with Sandbox(_GALAXIES) as sandbox:
        catalog = CatalogSettings(skyserver=sandbox.url, min_interval=0)
        study = StudySettings(splits=_SPLITS, tune=False, model="best")
        run_pipeline(Settings(out=out, catalog=catalog, study=study, cluster=cluster))

    from lupi_flows.reproduce import demo

    survey = demo.shallow_survey(out / "catalog")
    stdout.print("\nThe same simulated galaxies, in a shallower survey of five bands.\n")
    stdout.print(
        f"With only {demo.FEW_LABELS} labels (the mean of {demo.DRAWS} draws):", style="bold"
    )
    print_table(demo.few_labels(survey))
    figures = demo.bright_labels(survey, out / _TABLE, out / _MODEL, out / _LABELS)
    stdout.print("With labels mostly for bright, red galaxies (95% intervals):", style="bold")
    print_table(figures)
    stdout.print(
        f"Table:  {out / _TABLE}\nReport: {out / _MODEL}/report.html\nLabels: {out / _LABELS}"
    )


def _keep_real_results_safe(out: Path) -> None:
    from lupi_catalogs import CatalogError, open_table
    from lupi_catalogs.outputs.atomic import read_finished

    def is_simulated(file: Path) -> bool:
        try:
            return open_table(file).simulated
        except CatalogError:
            return False

    for file in (out / _TABLE, out / _LABELS):
        if file.exists() and not is_simulated(file):
            raise LupiError(f"{file} is not the demo's, which would replace it; give another --out")
    for name in ("catalog/manifest.json", "study/summary.json", f"{_MODEL}/summary.json"):
        if isinstance(found := read_finished(out / name), dict) and not found.get("simulated"):
            raise LupiError(
                f"{(out / name).parent} holds real data, which the demo would replace; "
                "give another --out"
            )
