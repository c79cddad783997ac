"""One streaming pass over a user's table: the usable rows, and an account of the others."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lupi_catalogs import Recipe, Table, View, clean_numbers, exact_ids
from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.model.labeller import LARGEST_VALUE
from lupi_flows.errors import LupiError
from lupi_flows.intake.recipes import spelled
from lupi_flows.intake.rows_file import BATCH_ROWS, matrix, matrix_column
from lupi_flows.intake.sampling import Reservoir
from lupi_flows.intake.targets import VoteScale, class_names, read_votes

MAX_CLASSES = 100
_SAMPLE_VALUES = 2_000_000
_RESERVED = "the test condition"


class Scan:
    """Copies the usable rows to an Arrow stream, and surveys them on the way.

    Nothing that it finds depends on how the table is cut into files or batches.
    """

    def __init__(
        self,
        table: Table,
        recipe: Recipe,
        *,
        allows_gaps: bool,
        use_unlabelled: bool = False,
        test_where: str | None = None,
    ) -> None:
        tests = {_RESERVED: test_where} if test_where else {}
        with_tests = recipe.model_copy(update={"define": recipe.define | tests})
        self.view = View(table.schema, table.source, with_tests)
        self.table, self.recipe = table, spelled(recipe, self.view)
        self.position = [self.view.add(name) for name in table.position or ()]
        if tests and self.view.field(self.view.add(_RESERVED)).type != pa.bool_():
            raise LupiError(f"--test-where must be a condition, as in x > 17, not {test_where}")
        if (group := self.recipe.group) and pa.types.is_nested(kind := self.view.field(group).type):
            raise LupiError(f"column {group} holds {kind}, which cannot name groups")
        self._allows_gaps, self._use_unlabelled = allows_gaps, use_unlabelled
        self._test_where = test_where

        self.names = self.recipe.features + self.recipe.privileged
        self.counts = Counter[str]()
        self.bad_values = Counter[tuple[str, str]]()
        self.class_sizes = Counter[str]()
        self.vote_scale = VoteScale(self.recipe)
        self._hashes = [hashlib.sha256() for _ in self.names]
        # Of the labelled rows, which are what a classifier learns from.
        self._lowest, self._highest = np.full((2, len(self.names)), np.nan)
        size = _SAMPLE_VALUES // len(self.names)
        self._samples = {True: Reservoir(size), False: Reservoir(size)}

    def with_recipe(self, recipe: Recipe) -> "Scan":
        return Scan(
            self.table,
            recipe,
            allows_gaps=self._allows_gaps,
            use_unlabelled=self._use_unlabelled,
            test_where=self._test_where,
        )

    def copy_to(self, target: Path) -> None:
        batches = self._usable_batches()
        if (first := next(batches, None)) is None:
            return
        with pa.ipc.new_stream(str(target), first.schema) as writer:
            writer.write_batch(first)
            for batch in batches:
                writer.write_batch(batch)

    def _usable_batches(self) -> Iterator[pa.RecordBatch]:
        for stored in self.table.batches(self.view.inputs, BATCH_ROWS):
            batch, places = self.view.apply(stored)
            rows = self.counts["read"] + places
            self.counts.update(read=len(stored), filtered=len(stored) - len(batch))
            yield self._usable(batch, rows)

    def _usable(self, batch: pa.RecordBatch, rows: Ints) -> pa.RecordBatch:
        recipe, n_features = self.recipe, len(self.recipe.features)
        values, bad = clean_numbers(batch, self.names, recipe.cleaning)
        values[np.abs(values) >= LARGEST_VALUE] = np.nan
        self.bad_values += bad
        labels = class_names(batch, recipe)
        labelled = labels.is_valid().to_numpy(zero_copy_only=False)
        gaps = np.isnan(values[:, :n_features]).sum(axis=1)
        usable = gaps <= (n_features // 2 if self._allows_gaps else 0)
        teaches = ~np.isnan(values[:, n_features:]).all(axis=1) & self._use_unlabelled
        columns = self._descriptors(batch) | {"row": rows, "label": labels}
        kept = usable & (labelled | teaches)
        if recipe.weight:
            columns["weight"] = self._weights(batch, rows, labelled & usable)
            self.counts["weightless"] += int((usable & labelled & (columns["weight"] == 0)).sum())
            kept &= columns["weight"] != 0
        if recipe.votes:
            votes = read_votes(batch, recipe)
            self.vote_scale.see(votes)
            columns["votes"] = matrix_column(votes)
        self.counts.update(
            bad_features=int((~usable).sum()),
            unused=int((usable & ~kept & ~labelled).sum()),
            labelled=int((kept & labelled).sum()),
            unlabelled=int((kept & ~labelled).sum()),
            with_gaps=int((kept & labelled & (gaps > 0)).sum()),
        )
        columns["values"] = matrix_column(values)
        everything = pa.record_batch(columns)
        for kind, sample in self._samples.items():
            chosen = usable & (labelled == kind)
            sample.add(everything.select(["values"]).filter(chosen), rows[chosen])
        self._survey(values, kept, labelled)
        self._count_classes(labels.filter(kept))
        return everything if kept.all() else everything.filter(kept)

    def _descriptors(self, batch: pa.RecordBatch) -> dict[str, Any]:
        """The columns that say which row is which."""
        recipe = self.recipe
        columns = dict(zip(("ra", "dec"), (batch[n] for n in self.position), strict=False))
        if recipe.id:
            columns["id"] = exact_ids(batch[recipe.id], recipe.id)
        if recipe.group:
            columns["group"] = batch[recipe.group]
        if recipe.magnitude:
            columns["magnitude"] = self._numbers(batch, recipe.magnitude)
        if _RESERVED in batch.schema.names:
            columns["reserved"] = batch[_RESERVED].fill_null(False)
        return columns

    def _numbers(self, batch: pa.RecordBatch, column: str) -> Floats:
        return clean_numbers(batch, [column], self.recipe.cleaning)[0][:, 0]

    def _weights(self, batch: pa.RecordBatch, rows: Ints, needed: Bools) -> Floats:
        name = str(self.recipe.weight)
        weights = self._numbers(batch, name)
        if len(odd := np.flatnonzero(needed & ~(weights >= 0))):
            raise LupiError(
                f"row {rows[odd[0]]:,} has a label, but its weight in {name} is "
                f"{'negative' if weights[odd[0]] < 0 else 'missing'}; "
                "leave such rows out with --where, or give them a weight with --define"
            )
        return np.where(weights >= 0, weights, np.nan)

    def _survey(self, values: Floats, kept: Bools, labelled: Bools) -> None:
        for hasher, column in zip(self._hashes, values.T, strict=True):
            hasher.update(column[kept])
        learned = values if (kept & labelled).all() else values[kept & labelled]
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(learned, initial=np.nan))
        self._highest = np.fmax(self._highest, np.fmax.reduce(learned, initial=np.nan))

    def _count_classes(self, labels: pa.Array) -> None:
        found = labels.drop_null().value_counts()
        names, counts = (found.field(part).to_pylist() for part in ("values", "counts"))
        self.class_sizes.update(dict(zip(names, counts, strict=True)))
        if len(self.class_sizes) > MAX_CLASSES:
            raise LupiError(
                f"{self.recipe.label} has at least {len(self.class_sizes):,} different values, and "
                f"the limit is {MAX_CLASSES}; is it a measurement rather than a class?"
            )

    def sample(self, labelled: bool) -> Floats:
        """Features and privileged columns of usable rows, whether they were kept or not."""
        found = self._samples[labelled].table()
        return np.empty((0, len(self.names))) if found is None else matrix(found["values"])

    def useless_columns(self) -> dict[str, str]:
        """Name the columns that hold nothing, or nothing new, each with the reason."""
        reasons: dict[str, str] = {}
        first_with: dict[tuple[bool, bytes], str] = {}
        for place, name in enumerate(self.names):
            is_feature = name in self.recipe.features
            low, high = self._lowest[place], self._highest[place]
            content = (is_feature, self._hashes[place].digest())
            if np.isnan(low):
                reasons[name] = "has no valid value in a labelled row"
            elif low == high:
                reasons[name] = "is constant"
            elif first_with.setdefault(content, name) != name:
                reasons[name] = f"repeats {first_with[content]}"
        return reasons
