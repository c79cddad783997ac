"""`lupi predict` and `lupi inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lupi_flows.cli.cleaning import Ranges, Sentinels, cleaning_from
from lupi_flows.cli.options import MemoryLimit, Scheduler, TableArgument, Workers, given
from lupi_flows.cli.terminal import print_table, progress_bars, stdout

Model = Annotated[Path, Argument(metavar="MODEL", help="A study's model.lupi.")]


def predict(
    model: Model,
    table: TableArgument,
    out: Annotated[Path, Option(metavar="FILE", help="Ends in .parquet, .fits or .csv.")],
    id: Annotated[str | None, Option(metavar="COLUMN", help="IDs to carry to the output.")] = None,
    uncertain_below: Annotated[
        float | None, Option(metavar="P", help="Flag labels less probable than this. Default: 0.8.")
    ] = None,
    sentinel: Sentinels = None,
    range: Ranges = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Label every row of a table from its photometry."""
    from lupi_flows.cluster import ClusterSettings, connect
    from lupi_flows.predict.layout import open_labeller
    from lupi_flows.predict.settings import PredictSettings
    from lupi_flows.predict.stage import run_predict
    from lupi_flows.predict.writers import writer_for

    settings = PredictSettings(
        **given(id=id, uncertain_below=uncertain_below), cleaning=cleaning_from(sentinel, range)
    )
    cluster = ClusterSettings(scheduler=scheduler, workers=workers, memory_limit=memory_limit)
    # A mistaken path should not wait for a cluster.
    writer_for(out)
    open_labeller(model)
    with connect(cluster) as client, progress_bars() as progress:
        found = run_predict(model, table, out, settings, client, progress)
    counts = [
        *found.labels.items(),
        *((f"(unusable: {reason})", count) for reason, count in found.unusable.items()),
    ]
    print_table([{"label": name, "rows": f"{count:,}"} for name, count in counts])
    stdout.print(
        f"Wrote {found.rows:,} {'simulated ' * found.simulated}rows to {out}; "
        f"{found.uncertain:,} are uncertain and {found.unfamiliar:,} unlike the training set."
    )


def inspect(model: Model) -> None:
    """Show what a model is, and where it came from."""
    from lupi_flows.predict.layout import open_labeller

    labeller = open_labeller(model)
    origin, test = labeller.origin, labeller.origin["test"]
    sizes = zip(labeller.classes, origin["class_sizes"], strict=True)
    facts = {
        "Variant": origin["variant"],
        "Parameters": ", ".join(f"{k} = {v}" for k, v in origin["parameters"].items()),
        "Trained on": origin["table"] + " (SIMULATED galaxies)" * origin["simulated"],
        "Label": f"{origin['label']}: " + ", ".join(f"{n:,} {name}" for name, n in sizes),
        "Needs": ", ".join(labeller.features),
        "Taught by": ", ".join(origin["privileged"]),
        "Verdict": origin["verdict"],
        "Minimises": origin["goal"].replace("_", " "),
        "On test rows": f"error {test['error']:.2%}, balanced error {test['balanced_error']:.2%}, "
        f"calibration error {test['calibration_error']:.3f}",
        "Written": f"{origin['written']}, with seed {origin['seed']}",
        "Versions": ", ".join(f"{name} {version}" for name, version in origin["versions"].items()),
    }
    for name, value in facts.items():
        if value:
            stdout.print(f"{name:<14}{value}")
    if portrait := origin["portrait"]:
        ranked = sorted(portrait["relevances"].items(), key=lambda item: -item[1])
        stdout.print()
        print_table([{"column": name, "relevance": f"{value:.3f}"} for name, value in ranked])
        print_table(
            [
                {"prototype": f"{number} {labeller.classes[prototype['code']]}"}
                | {"rows": f"{prototype['rows']:,}"}
                | {
                    n: f"{v:.3g}"
                    for n, v in zip(labeller.features, prototype["position"], strict=True)
                }
                for number, prototype in enumerate(portrait["prototypes"])
            ]
        )
