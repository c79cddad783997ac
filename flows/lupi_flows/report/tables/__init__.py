"""The report's tables. Each is defined once, for the page, for CSV and for LaTeX."""

from lupi_flows.report.summary import Summary
from lupi_flows.report.tables import classes, model, study
from lupi_flows.report.tables.table import Table


def tables_of(summary: Summary) -> dict[str, Table]:
    """Give, by name, every table that has a row to show."""
    made = [
        study.results(summary),
        study.gains(summary),
        study.controls(summary),
        study.label_curve(summary),
        classes.overview(summary),
        classes.confusion(summary),
        classes.by_magnitude(summary),
        classes.pure_samples(summary),
        classes.thresholds(summary),
        model.selection(summary),
        model.recalibration(summary),
        model.mistakes(summary),
        model.prototypes(summary),
        model.rows(summary),
    ]
    return {table.name: table for table in made if table.rows}
