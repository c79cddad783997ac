"""Tables of how well a quantity is predicted."""

from lupi_flows.report import words
from lupi_flows.report.summary import Summary
from lupi_flows.report.tables.table import Column, Table, score_column
from lupi_flows.targets.scores import Band

BANDS = ("by_magnitude", "by_prediction")


def bands_of(summary: Summary, kind: str) -> tuple[str, list[Band]]:
    """Give the bands of one kind, and the name of what they divide."""
    columns, found = summary.rows.columns, summary.model and summary.model.quantity
    name = columns.magnitude or "" if kind == "by_magnitude" else f"Predicted {columns.label}"
    return name, getattr(found, kind, [])


def scores(summary: Summary) -> Table:
    found, caption = summary.model.intervals if summary.model else {}, ""
    if summary.model and summary.model.quantity:
        scale = words.error_scale(summary, summary.model.quantity)
        caption = f"Scores with 95% intervals. Bias, scatter and CRPS are in {scale}."
    columns = {goal: score_column(goal) for goal in found}
    rows = [[column.title, column.text(found[goal])] for goal, column in columns.items()]
    return Table("scores", caption, [Column("Score"), Column("Value")], rows)


def forecast(summary: Summary) -> Table:
    goals = [
        g for g in ("scatter", "outliers", "coverage_68") if getattr(summary.forecast, g, None)
    ]
    return Table(
        "expected",
        "The scores to expect on the unlabelled rows, with 95% intervals.",
        list(map(score_column, goals)),
        [[getattr(summary.forecast, goal).interval for goal in goals]] if goals else [],
        keys=0,
    )


def bands(summary: Summary, kind: str) -> Table:
    name, found = bands_of(summary, kind)
    return Table(
        kind,
        f"Scores in bins of {name}, with 95% intervals.",
        [
            *(Column("From", ".4g"), Column("To", ".4g"), Column("Rows", ",.0f")),
            *map(score_column, found[0].scores if found else []),
        ],
        [[band.low, band.high, band.rows, *band.scores.values()] for band in found],
        keys=2,
    )


def outliers(summary: Summary) -> Table:
    found = summary.model and summary.model.quantity
    return Table(
        "outliers",
        "The largest errors, each median with its central 95%. Some may be faults in the table.",
        [Column("ID"), Column("Truth", ".4g"), Column("Predicted", ".4g"), Column("Rival peaks")],
        [
            [each.id, each.truth, each.predicted, "yes" if each.multimodal else "no"]
            for each in (found.worst if found else [])
        ],
    )
