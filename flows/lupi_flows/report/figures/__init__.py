"""The report's figures, each saved as PNG and PDF."""

import base64
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from lupi_flows.cluster.cores import n_cores, on_cores
from lupi_flows.report.figures.style import STYLE, fonts_for
from lupi_flows.report.summary import Summary


def draw_figures(
    summary: Summary, figures: dict[str, Callable[[Summary], Figure | None]], folder: Path
) -> dict[str, str]:
    """Write every figure that has something to show, and give each as a data URL."""
    folder.mkdir(exist_ok=True)
    rows = summary.rows
    names = [*map(str, rows.classes), *rows.columns.features, *summary.variants]
    names += [*summary.controls, rows.columns.magnitude or ""]
    with matplotlib.rc_context(STYLE | {"font.family": fonts_for("".join(names))}):
        calls = {name: partial(_saved, f, summary, folder / name) for name, f in figures.items()}
        images = dict(on_cores(calls, n_cores()))
    return {name: images[name] for name in figures if images[name]}


def _saved(draw: Callable[[Summary], Figure | None], summary: Summary, stem: Path) -> str | None:
    if not (figure := draw(summary)):
        return None
    if summary.simulated:
        figure.supxlabel("Simulated data", x=0.01, ha="left", color="#b00020", fontsize=8)
    # Layout is the slowest step, so it is done once for both formats.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
    image = stem.with_suffix(".png")
    figure.savefig(image, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(image.read_bytes()).decode()}"
