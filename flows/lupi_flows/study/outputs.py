"""A study's tables of single fits, and reading a stored study."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lupi_core.evaluation import scores
from lupi_flows.errors import LupiError
from lupi_flows.files import read_finished, replacing
from lupi_flows.study.steps import Unit
from lupi_flows.study.summary import FORMAT_VERSION, Summary
from lupi_flows.study.work import Outcome

SUMMARY, MODEL, REPORT = "summary.json", "model.lupi", "report.html"
WRITTEN = (SUMMARY, MODEL, REPORT, "results.parquet", "controls.parquet", "curves.parquet", "work")

_SCHEMA = pa.schema(
    {
        "variant": pa.string(),
        "control": pa.string(),
        "curve": pa.string(),
        "value": pa.float64(),
        "split": pa.int64(),
        "error": pa.float64(),
        "balanced_error": pa.float64(),
        "parameters": pa.string(),
        "seconds": pa.float64(),
    }
)


def write_tables(
    out: Path, outcomes: dict[Unit, Outcome], variants: Sequence[str], summary: Summary
) -> None:
    """Write the variants, their controls and the curves to a file each."""
    records: dict[str, list[dict[str, object]]] = {"results": [], "controls": [], "curves": []}
    for (arm, split, point), outcome in outcomes.items():
        asked_for = arm.variant in variants and not arm.control
        counts = np.array(outcome.confusion)
        records["curves" if point else "results" if asked_for else "controls"].append(
            {
                **arm._asdict(),
                **(point._asdict() if point else {}),
                "split": split,
                "error": scores.error(counts),
                "balanced_error": scores.balanced_error(counts),
                "parameters": json.dumps(outcome.parameters),
                "seconds": outcome.seconds,
            }
        )
    note = summary.model_dump_json(include={"format_version", "simulated", "percentile_rank_error"})
    unused = {
        "results": ["control", "curve", "value"],
        "controls": ["curve", "value"],
        "curves": [],
    }
    for name, found in records.items():
        path = out / f"{name}.parquet"
        if not found:
            path.unlink(missing_ok=True)
            continue
        table = pa.Table.from_pylist(found, _SCHEMA.with_metadata({"lupi_study": note}))
        with replacing(path) as temporary:
            pq.write_table(table.drop_columns(unused[name]), temporary)


def read_summary(folder: str | Path) -> Summary:
    """Open the summary of a finished study."""
    path = Path(folder, SUMMARY)
    stored = read_finished(path)
    if not isinstance(stored, dict) or "format_version" not in stored:
        raise LupiError(f"{folder} holds no finished study")
    if stored["format_version"] > FORMAT_VERSION:
        raise LupiError(
            f"{path} has study format {stored['format_version']}, and this lupi reads up to "
            f"{FORMAT_VERSION}; upgrade lupi"
        )
    return Summary.model_validate(stored)
