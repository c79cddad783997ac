"""report.html: one page that needs no other file, with its figures and tables also beside it."""

from collections import ChainMap
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from lupi_flows.report import formatting, methods, paper, references, words
from lupi_flows.report.figures import draw_figures
from lupi_flows.report.figures.style import COLOURS
from lupi_flows.report.sections import sections_of
from lupi_flows.report.summary import Summary
from lupi_flows.report.tables import classes

MAIN_FIGURE = Path("figures", "errors.png")


def draw_page(summary: Summary, out: Path, file: Path) -> None:
    sections, paragraph = sections_of(summary), methods.paragraph(summary)
    made = (make(summary) for section in sections.values() for make in section.tables)
    tables = {table.name: table for table in made if table.rows}
    # Of two figures with one name, the earlier section's is drawn.
    figures = dict(ChainMap(*(section.figures for section in sections.values())))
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
        sections=sections,
        words=words,
        formatting=formatting,
        images=draw_figures(summary, figures, out / MAIN_FIGURE.parent),
        most_classes_drawn=len(COLOURS),
        tables=tables,
        confusion_of=partial(classes.confusion, summary),
        paragraph=paragraph,
        cited=references.cited,
        references=[references.REFERENCES[key] for key in methods.works_cited(paragraph)],
    )
    file.write_text(page, encoding="utf-8")
