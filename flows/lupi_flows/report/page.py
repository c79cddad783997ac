"""report.html: one page that needs no other file, with its figures and tables also beside it."""

from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from lupi_flows.report import formatting, methods, paper, references, words
from lupi_flows.report.figures import COLOURS, draw_figures
from lupi_flows.report.summary import Summary
from lupi_flows.report.tables import classes, tables_of
from lupi_flows.run.folder import REPORT

MAIN_FIGURE = Path("figures", "errors.png")


def draw_page(summary: Summary, out: Path) -> None:
    """Write the page, its figures and tables, and the files for a paper."""
    tables, paragraph = tables_of(summary), methods.paragraph(summary)
    paper.write_tables(tables.values(), out / "tables", summary.simulated)
    paper.write_methods(paragraph, out / "paper", summary.simulated)
    templates = Environment(
        loader=PackageLoader("lupi_flows.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["commas"] = "{:,}".format
    page = templates.get_template("report.html.j2").render(
        summary=summary,
        words=words,
        formatting=formatting,
        images=draw_figures(summary, out / MAIN_FIGURE.parent),
        most_classes_drawn=len(COLOURS),
        tables=tables,
        confusion_of=partial(classes.confusion, summary),
        paragraph=paragraph,
        cited=references.cited,
        references=[references.REFERENCES[key] for key in methods.works_cited(paragraph)],
    )
    (out / REPORT).write_text(page, encoding="utf-8")
