"""Opening a finished folder."""

from pathlib import Path

from pydantic import ValidationError

from lupi_catalogs.outputs.atomic import read_finished
from lupi_flows.errors import LupiError, explain
from lupi_flows.report.summary import FORMAT_VERSION, SUMMARY, Summary


def read_summary(folder: str | Path) -> Summary:
    """Open the summary of a finished folder.

    Parameters
    ----------
    folder : str or path
        Where `train`, `study` or `evaluate` wrote, in this version of lupi or an earlier one.

    Returns
    -------
    Summary
    """
    path = Path(folder, SUMMARY).expanduser()
    stored = read_finished(path)
    if not isinstance(stored, dict) or not isinstance(stored.get("format_version"), int):
        raise LupiError(f"{folder} holds no finished study, training or evaluation")
    if stored["format_version"] > FORMAT_VERSION:
        raise LupiError(
            f"{path} has study format {stored['format_version']}, and this lupi reads up to "
            f"{FORMAT_VERSION}; upgrade lupi"
        )
    try:
        summary = Summary.model_validate(stored)
    except ValidationError as error:
        raise LupiError(f"{path} is damaged: {explain(error)[:300]}") from None
    if summary.settings.splits < 2:
        summary.verdicts = {}  # format 1 said "no measurable gain" where nothing could be tested
    return summary
