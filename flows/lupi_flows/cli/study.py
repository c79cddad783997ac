"""`lupi study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from lupi_flows.cli.cleaning import Ranges, Sentinels, cleaning_from
from lupi_flows.cli.options import (
    MemoryLimit,
    Scheduler,
    TableArgument,
    Workers,
    given,
    split_names,
)
from lupi_flows.cli.terminal import print_table, progress_bars, stdout

if TYPE_CHECKING:
    from lupi_flows.study.summary import Summary

Out = Annotated[Path, Option(metavar="DIR", help="Folder for the results. Rerun to resume.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The classes.")]
Features = Annotated[str | None, Option(metavar="A,B", help="Columns that every row has.")]
Privileged = Annotated[str | None, Option(metavar="C,D", help="Columns for training only.")]
Splits = Annotated[int | None, Option(help="Stratified 75/25 splits. Default: 10.")]
Seed = Annotated[int | None, Option(help="Decides every random choice. Default: 0.")]
Tune = Annotated[bool | None, Option(help="Search parameters in each split. Default: tune.")]
Budget = Annotated[int | None, Option(help="Candidates tried in each search. Default: 12.")]
Variants = Annotated[
    str | None,
    Option(
        metavar="V,W", help="Default: the paper's eight, and when tuning boosted-trees and best."
    ),
]


def study(
    table: TableArgument,
    out: Out,
    label: Label = None,
    features: Features = None,
    privileged: Privileged = None,
    id: Annotated[str | None, Option(metavar="COLUMN", help="IDs, checked for repeats.")] = None,
    magnitude: Annotated[
        str | None, Option(metavar="COLUMN", help="Plot error against it.")
    ] = None,
    variants: Variants = None,
    splits: Splits = None,
    seed: Seed = None,
    tune: Tune = None,
    budget: Budget = None,
    controls: Annotated[
        bool | None, Option(help="Run placebos, for verdicts. Default: do.")
    ] = None,
    balanced: Annotated[bool, Option("--balanced", help="Minimise the balanced error.")] = False,
    select: Annotated[int | None, Option(help="Keep this many privileged columns.")] = None,
    model: Annotated[str | None, Option(metavar="VARIANT", help="Save this as model.lupi.")] = None,
    spectra_curve: Annotated[
        str | None, Option(metavar="0.1,0.5,1", help="Shares of spectra.")
    ] = None,
    label_curve: Annotated[
        str | None, Option(metavar="30,100,300", help="Numbers of labels.")
    ] = None,
    sentinel: Sentinels = None,
    range: Ranges = None,
    settings: Annotated[
        Path | None, Option(metavar="FILE", help="Take [study] and [cluster] from here; flags win.")
    ] = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Train and compare classifiers on a table, and say whether its spectra helped."""
    from lupi_catalogs import open_table
    from lupi_flows.cluster import connect
    from lupi_flows.settings import Settings, read_settings
    from lupi_flows.study.arms import chosen_variants
    from lupi_flows.study.columns import choose_columns

    lists = given(
        features=features,
        privileged=privileged,
        variants=variants,
        spectra_curve=spectra_curve,
        label_curve=label_curve,
    )
    flags = given(
        label=label,
        id=id,
        magnitude=magnitude,
        splits=splits,
        seed=seed,
        tune=tune,
        budget=budget,
        controls=controls,
        goal="balanced_error" if balanced else None,
        select=select,
        model=model,
        **{name: split_names(text) for name, text in lists.items()},
    )
    base = read_settings(settings) if settings else Settings()
    if sentinel or range:
        flags["cleaning"] = base.study.cleaning.joined_with(cleaning_from(sentinel, range))
    wanted = base.study.model_validate(dict(base.study) | flags)
    cluster = base.cluster.with_flags(scheduler, workers, memory_limit)
    # A misspelt name should not wait for a cluster.
    columns = choose_columns(open_table(table), wanted)
    chosen_variants(wanted, has_spectra=bool(columns.privileged))
    with connect(cluster) as client, progress_bars() as progress:
        from lupi_flows.study.stage import run_study

        summary = run_study(table, out, wanted, client, progress)
    print_summary(summary, out)


def print_summary(summary: "Summary", out: Path) -> None:
    from lupi_flows.report import words
    from lupi_flows.study.outputs import MODEL, REPORT

    if summary.simulated:
        stdout.print(words.SIMULATED, style="bold red")
    print_table(words.results_table(summary))
    stdout.print(words.headline(summary), style="bold")
    for sentence in words.findings(summary):
        stdout.print(sentence)
    stdout.print(f"\nReport: {out / REPORT}" + f"\nModel:  {out / MODEL}" * bool(summary.model))
