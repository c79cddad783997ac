"""`lupi percentiles`."""

import json
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lupi_catalogs import Cleaning, ReadOptions
from lupi_flows.cli.arguments import TableArgument
from lupi_flows.cli.flags import split_names
from lupi_flows.cli.terminal import progress_bars, stderr, stdout
from lupi_flows.cluster import ClusterSettings
from lupi_flows.errors import LupiError
from lupi_flows.fitting.settings import PercentileSettings
from lupi_flows.options import settings_from

if TYPE_CHECKING:
    from lupi_flows.percentiles.stage import Percentiles

# Asked for on their own, percentiles are worth a few minutes; inside a study they are not.
EXACT_UP_TO = 500_000


class Metric(StrEnum):
    euclidean = "euclidean"
    mahalanobis = "mahalanobis"


def percentiles(
    table: TableArgument,
    columns: Annotated[str, typer.Option(metavar="A,B", help="The columns to measure.")],
    q: Annotated[str, typer.Option("--q", metavar="3,90", help="Percentiles, from 0 to 100.")],
    cleaning: Cleaning,
    reading: ReadOptions,
    cluster: ClusterSettings,
    metric: Annotated[
        Metric, typer.Option(help="Mahalanobis uses the precision matrix of the rows.")
    ] = Metric.euclidean,
    exact: Annotated[
        bool | None,
        typer.Option(
            "--exact/--sampled",
            help="Use every pair, or a sample. Default: exact up to 500,000 rows.",
        ),
    ] = None,
    sample_pairs: Annotated[
        int | None, typer.Option(min=1, help="Pairs for --sampled. Default: a million.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Percentiles of the squared distances between all pairs of rows."""
    wanted = _parse_percentiles(q)
    if sample_pairs and exact:
        raise LupiError("--sample-pairs has no use with --exact")

    from lupi_catalogs import open_table
    from lupi_catalogs.formats.parquet.copies import as_parquet
    from lupi_flows.cluster import connect, require_visible
    from lupi_flows.percentiles.stage import table_percentiles

    limit = {True: sys.maxsize, False: 0, None: 0 if sample_pairs else EXACT_UP_TO}[exact]
    settings = settings_from(PercentileSettings, exact_up_to=limit, sample_pairs=sample_pairs)
    source = open_table(table, reading)
    chosen = source.resolve(split_names(columns))
    if not chosen or len(set(chosen)) < len(chosen):
        raise LupiError(f"--columns must name each column once, as in u_g,g_r; got {columns!r}")

    with ExitStack() as stack:
        # A remote worker is more likely to see the working directory than our /tmp.
        place = "." if cluster.scheduler and not source.parquet_files else None
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=".lupi-", dir=place))
        parquet = as_parquet(source, chosen, Path(folder).resolve())
        stack.enter_context(source.unchanged())
        client = stack.enter_context(connect(cluster))
        require_visible(client, parquet.files)
        result = table_percentiles(
            parquet,
            chosen,
            wanted,
            metric="mahalanobis" if metric is Metric.mahalanobis else "euclidean",
            settings=settings,
            client=client,
            cleaning=cleaning,
            progress=stack.enter_context(progress_bars()),
        )
    for warning in result.warnings:
        stderr.print(f"Warning: {warning}", style="yellow")
    if as_json:
        stdout.print(
            json.dumps({"metric": metric, "simulated": source.simulated, **asdict(result)})
        )
    else:
        _print(result, metric, source.simulated)


def _parse_percentiles(text: str) -> list[float]:
    with suppress(ValueError):
        q = [float(number) for number in split_names(text)]
        if q and all(0 <= number <= 100 for number in q):
            return q
    raise LupiError(f"--q must be numbers from 0 to 100, as in 3,90; got {text!r}")


def _print(result: "Percentiles", metric: Metric, simulated: bool) -> None:
    rows = f"{result.rows_used:,}{' simulated' if simulated else ''} rows"
    stderr.print(f"Squared {metric.title()} distances between {rows}.")
    if result.rows_dropped:
        stderr.print(f"{result.rows_dropped:,} rows with a missing or bad value were left out.")
    if not result.exact:
        stdout.print(
            f"# sampled: rank error at most {100 * result.rank_error:.3g} percentile points, "
            "with 99.9% confidence"
        )
    stdout.print("percentile  squared_distance")
    for percentile, value in zip(result.q, result.values, strict=True):
        stdout.print(f"{percentile:<10.10g}  {value!r}")
