"""`lupi predict` and `lupi suggest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lupi_flows.cli.cleaning import Ranges, Sentinels
from lupi_flows.cli.inspect import is_a_model
from lupi_flows.cli.options import MemoryLimit, Scheduler, TableArgument, Workers
from lupi_flows.cli.reading import Encoding, Format, HeaderLine, Names, Separator
from lupi_flows.cli.table_options import Define, Id, Keep, Model, Where, with_flags
from lupi_flows.cli.terminal import print_table, progress_bars, stdout
from lupi_flows.errors import LupiError

if TYPE_CHECKING:
    from lupi_flows.predict.tally import Labelled

OutFile = Annotated[
    Path, Option(metavar="PATH", help="Ends in .parquet, .fits, .csv, .ecsv, .vot or .mrt.")
]


def predict(
    model: Model,
    table: TableArgument,
    out: OutFile,
    keep: Keep = None,
    define: Define = None,
    where: Where = None,
    pure: Annotated[
        list[str] | None,
        Option(metavar="CLASS=PURITY", help="Flag a sample at least this pure. Repeatable."),
    ] = None,
    id: Id = None,
    uncertain_below: Annotated[
        float | None, Option(metavar="P", help="Flag labels less probable than this. Default: 0.8.")
    ] = None,
    sentinel: Sentinels = None,
    range: Ranges = None,
    format: Format = None,
    encoding: Encoding = None,
    names: Names = None,
    separator: Separator = None,
    header_line: HeaderLine = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Label every row of a table from its photometry. HATS in, and --out NAME.hats, gives HATS."""
    flags = dict(locals())
    from lupi_catalogs import open_table
    from lupi_flows.cluster import ClusterSettings
    from lupi_flows.cluster.placement import client_for
    from lupi_flows.predict.settings import PredictSettings

    if is_a_model(table):
        raise LupiError(f"{table} is a model; give the model first, and then the table")
    settings = with_flags(PredictSettings(), flags)
    cluster = ClusterSettings(scheduler=scheduler, workers=workers, memory_limit=memory_limit)
    source = open_table(table, settings.reading)
    placement = client_for(cluster, source, "predict")

    from lupi_flows.intake.models import open_model
    from lupi_flows.predict.stage import run_predict

    opened = open_model(model)
    with placement as client, progress_bars() as progress:
        found = run_predict(opened, source, out, settings, client, progress)
    print_labelled(found, out)


def print_labelled(found: "Labelled", out: Path) -> None:
    unusable = {f"(unusable: {reason})": count for reason, count in found.unusable.items()}
    rows = [{"label": n, "rows": f"{count:,}"} for n, count in (found.labels | unusable).items()]
    for row in rows if found.shares else []:
        share = found.shares.get(row["label"])
        text = f"{share.share:.1%} ({share.low:.1%} to {share.high:.1%})" if share else ""
        row["estimated true share (95% interval)"] = text
    print_table(rows)
    for name, sample in found.pure.items():
        stdout.print(
            f"pure_{name} flags {sample.rows:,} rows with p_{name} >= {sample.threshold:g}. On "
            f"held-out rows such a sample was {sample.purity:.1%} pure (at least "
            f"{sample.least_purity:.1%}) and {sample.completeness:.1%} complete."
        )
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
        f"{found.uncertain:,} are uncertain and {found.unfamiliar:,} unlike the training set."
    )


def suggest(
    model: Model,
    table: TableArgument,
    out: OutFile,
    count: Annotated[int, Option(metavar="N", help="How many rows to suggest.")] = 50,
    keep: Keep = None,
    define: Define = None,
    where: Where = None,
    id: Id = None,
    seed: Annotated[int, Option(min=0, help="Decides every random choice.")] = 0,
    sentinel: Sentinels = None,
    range: Ranges = None,
    format: Format = None,
    encoding: Encoding = None,
    names: Names = None,
    separator: Separator = None,
    header_line: HeaderLine = None,
) -> None:
    """Choose the unlabelled rows that are most worth labelling next."""
    flags = dict(locals())
    from lupi_flows.predict.settings import PredictSettings
    from lupi_flows.suggest.stage import run_suggest

    settings = with_flags(PredictSettings(), flags)
    chosen, simulated = run_suggest(model, table, count, settings, out, seed)
    stdout.print(
        f"Wrote {len(chosen):,} {'simulated ' if simulated else ''}rows to {out}, the most "
        "worthwhile first. They are not a random sample, so keep some random labels to measure "
        "the error on."
    )
