"""`lupi predict` and `lupi suggest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lupi_flows.cli.arguments import Model, TableArgument
from lupi_flows.cli.inspect import is_a_model
from lupi_flows.cli.terminal import print_table, progress_bars, stdout
from lupi_flows.cluster import ClusterSettings
from lupi_flows.errors import LupiError
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.suggest.settings import SuggestSettings

if TYPE_CHECKING:
    from lupi_flows.predict.tally import Labelled

_SUFFIXES = "Ends in .parquet, .fits, .csv, .ecsv, .vot or .mrt."
OutFile = Annotated[Path, Option(metavar="PATH", help=_SUFFIXES)]

DensitiesFile = Annotated[
    Path | None,
    Option(metavar="PATH", help="Also write a quantity's densities, as .hdf5 for qp and RAIL."),
]
Grid = Annotated[
    str | None,
    Option(metavar="LOW:HIGH:POINTS", help="For --densities. By default, the training range."),
]


def predict(
    model: Model,
    table: TableArgument,
    out: Annotated[str, Option(metavar="PATH", help=f"{_SUFFIXES} Or in /, for Parquet parts.")],
    settings: PredictSettings,
    cluster: ClusterSettings,
    densities: DensitiesFile = None,
    grid: Grid = None,
) -> None:
    """Label every row of a table from its photometry. HATS in, and --out NAME.hats, gives HATS."""
    from lupi_catalogs import open_table
    from lupi_flows.cluster.placement import client_for

    if is_a_model(table):
        raise LupiError(f"{table} is a model; give the model first, and then the table")
    source = open_table(table, settings.reading)
    placement = client_for(cluster, source, "predict")

    from lupi_flows.model.opening import open_model
    from lupi_flows.predict.densities import densities_file
    from lupi_flows.predict.stage import run_predict

    opened = open_model(model)
    gridded = densities_file(opened, source, settings, grid, densities)
    with placement as client, progress_bars() as progress:
        found = run_predict(opened, source, out, settings, client, progress)
    print_labelled(found, Path(out))
    if gridded:
        gridded.write()
        stdout.print(f"Wrote their densities at {len(gridded.grid):,} points to {densities}.")


def print_labelled(found: "Labelled", out: Path) -> None:
    from lupi_flows.forecast.sentence import ASSUMPTION

    unusable = {f"(unusable: {reason})": count for reason, count in found.unusable.items()}
    rows = [{"label": n, "rows": f"{count:,}"} for n, count in (found.labels | unusable).items()]
    for row in rows if found.shares else []:
        row["true share (95% interval)"] = str(found.shares.get(row["label"], ""))
        for figure in ("purity", "completeness") if found.error else ():
            row[figure] = str(getattr(found, figure).get(row["label"], ""))
    print_table(rows)
    if found.error:
        stdout.print(f"The error to expect on this table is {found.error}.", style="bold")
    if found.outliers:
        scatter = f"a scatter of {found.scatter}, " if found.scatter else ""
        stdout.print(
            f"On this table, expect {scatter}{found.outliers} outliers, and {found.coverage_68} "
            "of the truths inside their 68% intervals.",
            style="bold",
        )
    for name, sample in found.pure.items():
        stdout.print(
            f"pure_{name} flags {sample.rows:,} rows with p_{name} >= {sample.threshold:g}. Here "
            f"they are about {sample.purity:.1%} pure (at least {sample.least_purity:.1%}) and "
            f"{sample.completeness:.1%} complete."
        )
    if found.difference and found.difference not in found.warnings:
        stdout.print(found.difference)
    if found.worth and (found.error or found.outliers or found.pure):
        stdout.print(ASSUMPTION)
    others = {
        "lacked a feature, and have wider probabilities": found.with_gaps,
        "have IDs that the model was trained on, and are flagged trained_on": found.trained_on,
        "were left out by --where": found.filtered,
    }
    for words, count in others.items():
        if count:
            stdout.print(f"{count:,} rows {words}.")
    stdout.print(
        f"Wrote {found.rows:,} {'simulated ' if found.simulated else ''}rows to {out}; "
        f"{found.uncertain:,} are uncertain and {found.unfamiliar:,} unfamiliar."
    )


def suggest(model: Model, table: TableArgument, out: OutFile, settings: SuggestSettings) -> None:
    """Choose the unlabelled rows that are most worth labelling, or observing, next."""
    from lupi_flows.suggest.stage import run_suggest

    sheet, simulated, expected = run_suggest(model, table, settings, out)
    stdout.print(f"Wrote {len(sheet):,} {'simulated ' if simulated else ''}rows to {out}.")
    if expected:
        verb = "lie in" if ":" in str(settings.find) else "be"
        stdout.print(
            f"Expect {expected.value:.0f} ({expected.low:.0f} to {expected.high:.0f}) of them to "
            f"{verb} {settings.find}, with 95% confidence.",
            style="bold",
        )
    elif settings.find:
        stdout.print("The labels are too unlike these rows to say how many to expect.")
    elif out.suffix.lower() == ".html":
        stdout.print(f"Open it and label them; then train again with --answers {out.stem}.csv")
    else:
        stdout.print(f"Fill in its column answer; then train again with --answers {out}")
