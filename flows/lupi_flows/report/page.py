"""report.html: one page that needs no other file, with its figures also saved beside it."""

import base64
import io
from pathlib import Path

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from lupi_flows.report import figures, verdicts, words
from lupi_flows.results.folder import REPORT
from lupi_flows.results.summary import Summary

MAIN_FIGURE = Path("figures", "errors.png")


def draw_page(summary: Summary, out: Path) -> None:
    portrait, features = summary.portrait, summary.rows.columns.features
    (out / MAIN_FIGURE).parent.mkdir(exist_ok=True)
    classes = [str(name) for name in summary.rows.classes]
    with matplotlib.rc_context(figures.STYLE):
        drawn = {
            "errors": figures.errors(summary),
            "relevances": figures.relevances(dict(zip(features, portrait.relevances, strict=True)))
            if portrait
            else None,
            "projection": figures.projection(classes, portrait),
            "metrics": figures.metrics(features, summary.metrics),
            "reliability": figures.reliability(summary, classes),
            "magnitude": figures.by_magnitude(summary),
            "spectra_curve": figures.curve(summary, "spectra"),
            "label_curve": figures.curve(summary, "labels"),
        }
        images = {
            name: _save(figure, out / MAIN_FIGURE.with_stem(name), summary.simulated)
            for name, figure in drawn.items()
        }

    templates = Environment(
        loader=PackageLoader("lupi_flows.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html.j2").render(
        summary=summary,
        words=words,
        verdicts=verdicts,
        variants=summary.about,
        images=images,
        classes=classes,
        portrait=portrait,
        array=np.array,
        settings=summary.settings.model_dump_json(indent=1),
    )
    (out / REPORT).write_text(page, encoding="utf-8")


def _save(figure: Figure | None, path: Path, simulated: bool) -> str | None:
    """Write a figure, and return it as a data URL."""
    if figure is None:
        return None
    if simulated:
        figure.supxlabel("Simulated data", x=0.01, ha="left", color="#b00020", fontsize=8)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    path.write_bytes(image.getvalue())
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
