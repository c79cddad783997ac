"""results.parquet, controls.parquet and curves.parquet: a row for each single fit."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lupi_core.evaluation.heldout import Goal, HeldOut
from lupi_flows.report.summary import Summary
from lupi_flows.targets import KINDS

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
        **dict.fromkeys(("log_loss", "crps", "scatter", "outliers"), pa.float64()),
    }
)
_UNUSED = {"results": ["control", "curve", "value"], "controls": ["curve", "value"], "curves": []}


def fit_row(
    held: HeldOut, goals: Iterable[Goal], parameters: dict[str, Any], **columns: Any
) -> dict[str, Any]:
    known = (goal for goal in goals if goal != "log_loss" or held.probabilities is not None)
    return (
        columns
        | {goal: held.score(goal) for goal in known}
        | {"parameters": json.dumps(parameters)}
    )


def write_fit_tables(folder: Path, rows: Iterable[dict[str, Any]], summary: Summary) -> None:
    tables: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        asked_for = row["variant"] in summary.variants and not row.get("control")
        name = "curves" if row.get("curve") else "results" if asked_for else "controls"
        tables.setdefault(name, []).append(row)
    note = summary.model_dump_json(include={"format_version", "simulated", "percentile_rank_error"})
    foreign = {goal for kind in KINDS for goal in kind.goals} - set(summary.goals)
    for name, found in tables.items():
        table = pa.Table.from_pylist(found, _SCHEMA.with_metadata({"lupi_study": note}))
        pq.write_table(table.drop_columns([*_UNUSED[name], *foreign]), folder / f"{name}.parquet")
