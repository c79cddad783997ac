"""Tables that compare variants."""

from lupi_flows.report import verdicts
from lupi_flows.report.formatting import GOALS, intervals_note
from lupi_flows.report.summary import BASELINE, Summary
from lupi_flows.report.tables.table import Cell, Column, Table, gain_column, score_column
from lupi_flows.targets.scores import Scores


def results(summary: Summary) -> Table:
    goal = summary.settings.goal
    rows = []
    for name, scores in summary.variants.items():
        own = summary.gains.get(name)
        gain, size = (own[BASELINE].mean, verdicts.detectable(own)) if own else (None, None)
        rows.append([name, summary.verdicts.get(name), *_scores(summary, scores), gain, size])
    caption = f"Scores{intervals_note(summary)} Lower is better."
    if summary.gains:
        caption += f" The gain is the baseline's {GOALS[goal]} less the variant's."
    if summary.verdicts:
        caption += " A true gain smaller than the detectable one could well have been missed."
    columns = [
        Column("Variant"),
        Column("Verdict"),
        *map(score_column, summary.goals),
        gain_column(goal, "Gain"),
        gain_column(goal, "Detectable", sign=""),
    ]
    return Table("results", caption, columns, rows).without_empty_columns()


def gains(summary: Summary) -> Table:
    goal = summary.settings.goal
    caption = f"Each control's {GOALS[goal]} less the variant's, on the same test rows."
    if summary.verdicts:
        caption += " The intervals hold for all variants at once with 95% confidence."
    return Table(
        "gains",
        caption,
        [Column("Variant"), Column("Control"), gain_column(goal, "Gain")],
        [[name, *pair] for name, own in summary.gains.items() for pair in own.items()],
        keys=2,
    )


def controls(summary: Summary) -> Table:
    return Table(
        "controls",
        f"Scores of the controls and references{intervals_note(summary)}",
        [Column("Control or reference"), *map(score_column, summary.goals)],
        [[name, *_scores(summary, scores)] for name, scores in summary.controls.items()],
    ).without_empty_columns()


def label_curve(summary: Summary) -> Table:
    goal = summary.settings.goal
    points = [point for point in summary.curves if point.curve == "labels" and not point.control]
    order = list(dict.fromkeys(point.variant for point in points))
    rows: list[list[Cell]] = [
        [
            *(point.variant, point.value, point.verdict, verdicts.worth(point) or None),
            *(point.score, point.gains.get(BASELINE), point.gains.get("shuffled")),
        ]
        for point in sorted(points, key=lambda point: (order.index(point.variant), point.value))
    ]
    caption = f"Test {GOALS[goal]} with fewer labels{intervals_note(summary)}"
    if any(point.verdict for point in points):
        caption += (
            " Those of the gains allow for the number of tests. Where the spectra helped, their "
            "worth is the labels that the baseline needs to do as well."
        )
    columns = [
        *(Column("Variant"), Column("Labels", ",.0f"), Column("Verdict"), Column("Worth")),
        score_column(goal),
        *(gain_column(goal, "Gain on baseline"), gain_column(goal, "On placebo")),
    ]
    return Table("label_curve", caption, columns, rows, keys=2).without_empty_columns()


def _scores(summary: Summary, scores: Scores) -> list[Cell]:
    return [getattr(scores, goal) for goal in summary.goals]
