"""Placing the answers of filled-in sheets in the rows of a table."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs import Recipe, Table, View, exact_ids
from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.inputs import Inputs
from lupi_flows.errors import LupiError
from lupi_flows.intake.inputs import InputReader
from lupi_flows.intake.recipes import ROW
from lupi_flows.intake.rows_file import BATCH_ROWS
from lupi_flows.intake.sheets import Entry, comparable, entries_of
from lupi_flows.targets import Target
from lupi_flows.targets.classes import counts_of

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answers:
    """Answers by the sorted numbers of their rows, and whether the model chose each row."""

    rows: Ints
    truth: pa.Array
    chosen: Bools
    among: int  # the most unlabelled rows that a sheet was drawn from

    @classmethod
    def of(cls, sheets: Sequence[Any], table: Table, recipe: Recipe, target: Target) -> Self:
        entries = [entry for sheet in sheets for entry in entries_of(sheet, recipe)]
        placed, labels, known = _placed(entries, table, recipe, target)
        understood = target.understood(_counts(placed), known)
        merged: dict[int, Entry] = {}
        for row, entry in sorted(placed, key=lambda pair: pair[0]):
            first = merged.setdefault(row, entry)
            if understood[first.answer] != understood[entry.answer]:
                raise LupiError(
                    f"{_named(entry, recipe)} has conflicting answers: {first.answer!r} in "
                    f"{first.sheet} and {entry.answer!r} in {entry.sheet}; keep one"
                )
            merged[row] = first._replace(chosen=first.chosen and entry.chosen)
        truth = {row: understood[entry.answer] for row, entry in merged.items()}
        given = {row: new for row, new in truth.items() if new is not None}
        if changed := sum(labels[row] not in (None, new) for row, new in given.items()):
            log.warning("%s answers differ from the table's labels, and replace them", changed)
        log.info("Merged %s answers.", f"{len(given):,}")
        chosen = np.array([entry.chosen and row in given for row, entry in merged.items()])
        among = max(entry.among for entry in entries)
        return cls(np.array(list(merged)), pa.array(truth.values()), chosen, among)

    def at(self, rows: Ints) -> tuple[pa.Array, Bools]:
        """Give some rows' answers, null where there is none, and mark those the model chose."""
        places = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
        found = self.rows[places] == rows
        return self.truth.take(pa.array(places, mask=~found)), found & self.chosen[places]

    def stands_for(self, chosen: Bools, labelled: Bools, n_rows: int) -> Floats:
        """Weight labelled rows for scoring, as the two strata of a sample of `n_rows`.

        A row that the model chose stands for itself, and the others for the rest of the table.
        """
        n_chosen, n_others = (labelled & chosen).sum(), (labelled & ~chosen).sum()
        rest = max(n_rows - n_chosen, self.among, 1)
        return np.where(chosen, max(n_others, 1) / rest, 1.0)


def _counts(placed: list[tuple[int, Entry]]) -> Counter[str]:
    return Counter(answer for _, answer in {(row, entry.answer) for row, entry in placed})


def _placed(
    entries: list[Entry], table: Table, recipe: Recipe, target: Target
) -> tuple[list[tuple[int, Entry]], dict[int, Any], Counter[Any]]:
    """Find each entry's rows. Also give those rows' own labels, and the count of each class."""
    view = View(table.schema, table.source, recipe.model_copy(update={"where": None}))
    reader, recipe = InputReader(recipe, view), recipe.renamed(view.add)
    by_key: dict[str | int, list[Entry]] = {}
    for entry in entries:
        by_key.setdefault(entry.key, []).append(entry)
    ids = pa.array([key for key in by_key if isinstance(key, str)], pa.string())
    numbers = [key for key in by_key if isinstance(key, int)]
    placed, labels, known, first = [], {}, Counter[Any](), 0
    for stored in table.batches(view.inputs, BATCH_ROWS):
        batch, rows = view.apply(stored)[0], first + np.arange(len(stored))
        truth, first = target.truth(batch, recipe), first + len(stored)
        if pa.types.is_string(truth.type):
            known.update(counts_of(truth))
        keys: list[Any] = [(p, int(rows[p])) for p in np.flatnonzero(np.isin(rows, numbers))]
        if len(ids):
            own = exact_ids(batch[recipe.id], str(recipe.id)).cast(pa.string())
            own = pc.replace_substring_regex(own, r"^0+(\d+)$", r"\1")
            keys += [(p, comparable(own[p])) for p in np.flatnonzero(pc.is_in(own, ids))]
        for place, key in keys:
            labels[int(rows[place])] = truth[place].as_py()
            for entry in by_key[key]:
                if isinstance(key, int):
                    _require_same_row(entry, reader.read(batch[place : place + 1])[0], recipe)
                placed.append((int(rows[place]), entry))
    found = {entry.key for _, entry in placed}
    if lost := [entry for entry in entries if entry.key not in found]:
        raise LupiError(
            f"{len(lost):,} of the answers name no row of {table.source}, such as "
            f"{_named(lost[0], recipe)} in {lost[0].sheet}; use the table that they were "
            "suggested from, and check that no spreadsheet rounded the IDs"
        )
    return placed, labels, known


def _require_same_row(entry: Entry, inputs: Inputs, recipe: Recipe) -> None:
    """A row number names another object once the table is sorted or cut, so compare the values."""
    for name, value in zip(recipe.input_names, inputs.values[0], strict=True):
        shown = entry.cells.get(name)
        if isinstance(shown, float) and abs(shown - value) > 0.01 * (1 + abs(value)):
            raise LupiError(
                f"{ROW} {entry.key} has {name} = {shown:g} in {entry.sheet}, but {value:g} in the "
                "table; use the table that the sheet was suggested from, in the same order"
            )


def _named(entry: Entry, recipe: Recipe) -> str:
    return f"{ROW if isinstance(entry.key, int) else recipe.id} {entry.key}"
