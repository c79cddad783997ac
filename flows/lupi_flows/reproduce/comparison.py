"""What the experiments share: where their data lie, and what they return."""

from pathlib import Path

from lupi_flows.errors import LupiError

Tables = dict[str, list[dict[str, str]]]  # rows of text, by title


def find_data(data: Path, subfolder: str, stem: str) -> Path:
    """Find a table by its name, in whatever form, in `data` or its subfolder."""
    for folder in (data, data / subfolder):
        if found := sorted(folder.glob(f"{stem}.*")):
            return found[0].resolve()
    raise LupiError(f"{data} has no {stem}.csv; docs/results.md says where to get it")
