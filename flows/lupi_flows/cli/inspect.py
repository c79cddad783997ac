"""`lupi inspect`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from lupi_catalogs import ReadOptions
from lupi_flows.cli.terminal import print_table, stdout

if TYPE_CHECKING:
    from lupi_catalogs import Table
    from lupi_flows.model.opening import OpenModel

_WIDEST_VALUE = 24


def inspect(
    model: Annotated[str, Argument(metavar="MODEL|TABLE", help="A model.lupi, or any table.")],
    reading: ReadOptions,
) -> None:
    """Show what a model is and where it came from, or what a table's columns hold."""
    from lupi_catalogs import open_table

    if is_a_model(model):
        from lupi_flows.model.opening import open_model

        _show_model(open_model(model))
    else:
        _show_table(open_table(model, reading))


def is_a_model(name: str) -> bool:
    path = Path(name).expanduser()
    if path.suffix == ".lupi" or (path / "model.lupi").is_file():
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"lupi-model" in file.read(200)


def _show_table(table: "Table") -> None:
    from lupi_catalogs.tables.survey import survey_columns

    n_rows, columns = survey_columns(table)
    simulated = "SIMULATED " if table.simulated else ""
    stdout.print(f"{table.source}: {n_rows:,} {simulated}rows, {len(columns):,} columns\n")
    print_table(
        [
            {
                "column": column.name,
                "type": column.kind,
                "unit": column.unit,
                "missing": f"{column.missing:,}",
                "lowest": _shown(column.lowest),
                "highest": _shown(column.highest),
                "values": ", ".join(f"{_shown(v)} ({n:,})" for v, n in column.values.items()),
            }
            for column in columns
        ]
    )


def _shown(value: Any) -> str:
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= _WIDEST_VALUE else f"{text[: _WIDEST_VALUE - 3]}..."


def _show_model(opened: "OpenModel") -> None:
    from lupi_flows.report.formatting import GOALS, score

    model, recipe = opened.labeller, opened.labeller.recipe
    origin, test = model.origin, model.origin["test"]
    sizes = zip(model.target.strata, origin["class_sizes"], strict=True)
    facts = {
        "Variant": origin["variant"],
        "Parameters": ", ".join(f"{k} = {v}" for k, v in origin["parameters"].items()),
        "Trained on": origin["table"] + (" (SIMULATED galaxies)" if origin["simulated"] else ""),
        "Where": recipe.where,
        "Recalibrated": origin.get("recalibrated_on"),
        "Label": f"{origin['label']}: "
        + ", ".join(f"{n:,} {'' if model.classes else 'from '}{name}" for name, n in sizes),
        "Votes": ", ".join(f"{name} = {column}" for name, column in recipe.votes.items()),
        "Needs": ", ".join(model.features),
        "Codes": ", ".join(
            f"{code} in {name}"
            for name, raw in recipe.cleaning.columns.items()
            for code in raw.found
        ),
        "Units": ", ".join(
            f"{n} in {c.unit}" for n, c in recipe.cleaning.columns.items() if c.unit
        ),
        "Defines": "; ".join(f"{name} = {sql}" for name, sql in recipe.define.items()),
        "Taught by": ", ".join(origin["privileged"]),
        "Verdict": origin["verdict"],
        "Minimises": origin["goal"].replace("_", " "),
        "Held out": ", ".join(f"{GOALS[n]} {score(test[n], n)}" for n in GOALS if n in test),
        "Selection": origin.get("selection"),
        "Written": f"{origin['written']}, with seed {origin['seed']}",
        "Versions": ", ".join(f"{name} {version}" for name, version in origin["versions"].items()),
    }
    for name, value in facts.items():
        if value:
            stdout.print(f"{name:<14}{value}")
    if portrait := model.portrait:
        pairs = zip(recipe.input_names, portrait.relevances, strict=True)
        ranked = sorted(pairs, key=lambda item: -item[1])
        stdout.print()
        print_table([{"column": name, "relevance": f"{value:.3f}"} for name, value in ranked])
        rows = []
        for number, each in enumerate(portrait.prototypes):
            if model.recipe.quantity and not each.quantity:
                continue  # it only shapes the tails of densities
            values = ("" if value is None else f"{value:.3g}" for value in each.typical)
            about = (
                f"at {each.quantity[1]:.3g}" if each.quantity else model.target.strata[each.code]
            )
            row = {"prototype": f"{number} {about}", "rows": f"{each.rows:,}"}
            row["share"] = f"{each.share:.1%}"
            # A space keeps a feature's name apart from those of the other columns.
            row |= {f" {n}": value for n, value in zip(recipe.input_names, values, strict=True)}
            rows.append(row | {"for example": ", ".join(each.examples)})
        print_table(rows)
