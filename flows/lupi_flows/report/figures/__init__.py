"""The report's figures, each saved as PNG and PDF."""

import base64
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from lupi_flows.report.figures import classes, model, study
from lupi_flows.report.figures.style import COLOURS, STYLE, fonts_for
from lupi_flows.report.summary import Summary

__all__ = ["COLOURS", "STYLE", "draw_figures"]


def draw_figures(summary: Summary, folder: Path) -> dict[str, str]:
    """Write every figure that has something to show.

    Parameters
    ----------
    summary : Summary
        Of training, a study or an evaluation.
    folder : pathlib.Path
        The folder for the figures.

    Returns
    -------
    dict of str to str
        Each figure as a data URL, by name.
    """
    folder.mkdir(exist_ok=True)
    rows, is_study = summary.rows, summary.kind == "study"
    names = [*map(str, rows.classes), *rows.columns.features, *summary.variants]
    names += [*summary.controls, rows.columns.magnitude or ""]
    with matplotlib.rc_context(STYLE | {"font.family": fonts_for("".join(names))}):
        drawn = {
            "errors": study.errors(summary) if is_study else classes.overview(summary),
            "label_curve": study.curve(summary, "labels"),
            "spectra_curve": study.curve(summary, "spectra"),
            "magnitude": study.by_magnitude(summary) if is_study else None,
            "class_magnitude": classes.by_magnitude(summary),
            "thresholds": classes.thresholds(summary),
            "reliability": classes.reliability(summary),
            "relevances": model.relevances(summary),
            "projection": model.projection(summary),
            "metrics": model.metrics(summary),
        }
        return {
            name: _save(figure, folder / name, summary.simulated)
            for name, figure in drawn.items()
            if figure
        }


def _save(figure: Figure, stem: Path, simulated: bool) -> str:
    if simulated:
        figure.supxlabel("Simulated data", x=0.01, ha="left", color="#b00020", fontsize=8)
    # Layout is the slowest step, so it is done once for both formats.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
    image = stem.with_suffix(".png")
    figure.savefig(image, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(image.read_bytes()).decode()}"
