"""What each stage found, as Prefect artifacts."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path

from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact

from lupi_catalogs import Manifest
from lupi_flows.predict.stage import Labelled
from lupi_flows.report import REPORT, words
from lupi_flows.report.page import MAIN_FIGURE
from lupi_flows.report.summary import Summary


def verbatim(text: object) -> str:
    """Quote a user's text as Markdown code, in which nothing is a link, an image or a tag."""
    line = " ".join(str(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"


def plain(sentence: str) -> str:
    """Escape a sentence that may hold a user's names, so that Markdown shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>&!|~#]", r"\\\g<0>", " ".join(sentence.split()))


def _publish(key: str, simulated: bool, *paragraphs: str) -> None:
    warning = [f"**{words.SIMULATED}**"] if simulated else []
    create_markdown_artifact("\n\n".join([*warning, *filter(None, paragraphs)]), key)


def _listed(counts: Mapping[str, int]) -> str:
    return "\n".join(f"- {verbatim(name)}: {count:,}" for name, count in counts.items() if count)


def show_catalog(manifest: Manifest, folder: Path) -> None:
    lost = _listed(manifest.lost)
    _publish(
        "lupi-catalog",
        manifest.simulated,
        f"{manifest.rows:,} rows in {verbatim(folder)}, from {manifest.pages_fetched:,} new pages.",
        _listed(manifest.classes),
        lost and f"Left out of {manifest.candidates:,}:\n\n{lost}",
    )


def show_study(summary: Summary, folder: Path) -> None:
    _publish(
        "lupi-verdict",
        summary.simulated,
        f"## {plain(words.headline(summary))}",
        *map(plain, words.findings(summary)),
        f"Report: {verbatim(folder / REPORT)}",
    )
    caption = words.SIMULATED if summary.simulated else f"Test rows of {verbatim(summary.table)}"
    create_table_artifact(words.results_table(summary), "lupi-results", caption)
    image = base64.b64encode((folder / MAIN_FIGURE).read_bytes()).decode()
    create_image_artifact(f"data:image/png;base64,{image}", "lupi-errors", caption)


def show_labels(found: Labelled, file: Path) -> None:
    _publish(
        "lupi-labels",
        found.simulated,
        f"{found.rows:,} rows in {verbatim(file)}: {found.uncertain:,} uncertain, "
        f"{found.unfamiliar:,} unlike the training set, {sum(found.unusable.values()):,} unusable.",
        _listed(found.labels),
        *map(verbatim, found.warnings),
    )


def show_failures(reasons: Mapping[str, str]) -> None:
    lines = [f"- {verbatim(name)}: {verbatim(reason)}" for name, reason in reasons.items()]
    _publish("lupi-not-labelled", False, "## Not labelled", "\n".join(lines))
