"""One streaming pass over a user's table: the usable rows, and an account of the others."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from lupi_catalogs import Recipe, Table, View, clean_numbers, exact_ids
from lupi_catalogs.recipe.roles import BAND_ROLES
from lupi_catalogs.tables.arrow_types import matrix, matrix_column
from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.inputs import Inputs
from lupi_flows.errors import LupiError
from lupi_flows.intake.answers import Answers
from lupi_flows.intake.inputs import InputReader
from lupi_flows.intake.repeats import repeats_bands
from lupi_flows.intake.rows_file import BATCH_ROWS, INPUTS, SAMPLED, inputs_columns
from lupi_flows.intake.sampling import Reservoir, sample_size, uniform
from lupi_flows.intake.sharing import Source, in_shares, numbered
from lupi_flows.intake.spectra import n_pixels, read_spectra
from lupi_flows.targets import Target

if TYPE_CHECKING:
    from distributed import Client

_SAMPLE_VALUES = 2_000_000
_RESERVED = "the test condition"


@dataclass(repr=False)
class Scan:
    """Copies the usable rows to Arrow streams, and surveys them on the way.

    Nothing that it finds depends on how the table is cut into files or batches.
    """

    table: Table
    recipe: Recipe
    target: Target
    allows_gaps: bool
    use_unlabelled: bool = False
    test_where: str | None = None
    minds_outliers: bool = False  # whether a method in use is misled by wild values
    answers: Answers | None = None

    def __post_init__(self) -> None:
        table, recipe, where = self.table, self.recipe, self.test_where
        define = recipe.define | ({_RESERVED: where} if where else {})
        self.view = View(table.schema, table.source, recipe.model_copy(update={"define": define}))
        self._inputs = InputReader(recipe, self.view)
        as_trained = {role: getattr(recipe, role) for role in (*BAND_ROLES, "features")}
        self.recipe = recipe.renamed(self.view.add).model_copy(update=as_trained)
        self.position = [self.view.add(name) for name in table.position or ()]
        if where and self.view.field(self.view.add(_RESERVED)).type != pa.bool_():
            raise LupiError(f"--test-where must be a condition, as in x > 17, not {where}")
        if (group := self.recipe.group) and pa.types.is_nested(kind := self.view.field(group).type):
            raise LupiError(f"column {group} holds {kind}, which cannot name groups")

        self.arrays = {
            n: self._n_pixels(n) for n in self.recipe.privileged if self.view.is_array(n)
        }
        self.names = self.recipe.input_names + self.recipe.privileged
        self._forget()

    def _forget(self) -> None:
        self.counts = Counter[str]()
        self.bad_values = Counter[tuple[str, str]]()
        self._hashes = np.zeros(len(self.names), np.uint64)
        # Of the labelled rows, which are what an estimator learns from.
        self._lowest, self._highest = np.full((2, len(self.names)), np.nan)
        self._observed = np.zeros(len(self.recipe.bands), bool)
        size = _SAMPLE_VALUES // len(self.names)
        self._samples = {True: Reservoir(size), False: Reservoir(size)}
        self.unlabelled = Reservoir(sample_size(len(self.recipe.input_names)))

    def _n_pixels(self, name: str) -> int:
        if name not in self.table.columns:  # It is stored as its elements.
            return int(self.view.field(name).type.list_size)
        sizes = (n_pixels(batch[0], name) for batch in self.table.batches([name], 256))
        return next(filter(None, sizes), 1)

    def merge_answers(self, sheets: Sequence[Any]) -> None:
        if sheets:
            self.answers = Answers.of(sheets, self.table, self.recipe, self.target)

    def copy_to(self, folder: Path, client: "Client | None") -> None:
        """Write a file for each piece of the table. Their names sort in the table's order."""
        folder.mkdir(exist_ok=True)
        light, table = copy.copy(self), self.table.within(self.view.bounds)
        del light.table
        light._forget()  # or it would share what is merged here
        for part in in_shares(client, table, _copied, light, folder, writing_in=[folder]):
            self.counts.update(part.counts)
            self.bad_values.update(part.bad_values)
            self._hashes += part._hashes
            self._observed |= part._observed
            self._lowest = np.fmin(self._lowest, part._lowest)
            self._highest = np.fmax(self._highest, part._highest)
            for kind, sample in self._samples.items():
                sample.merge(part._samples[kind])
            self.unlabelled.merge(part.unlabelled)

    def _usable_batches(self, source: Source) -> Iterator[pa.RecordBatch]:
        for first_row, stored in numbered(source, self.view.inputs, BATCH_ROWS):
            batch, places = self.view.apply(stored)
            rows = first_row + places
            self.counts.update(read=len(stored), filtered=len(stored) - len(batch))
            yield self._usable(batch, rows)

    def _usable(self, batch: pa.RecordBatch, rows: Ints) -> pa.RecordBatch:
        recipe = self.recipe
        inputs, bad = self._inputs.read(batch)
        privileged, spectra = self._privileged(batch)
        self.bad_values += bad
        columns = self._descriptors(batch) | self.target.read(batch, recipe)
        if recipe.fluxes and not recipe.magnitude:
            columns["magnitude"] = inputs.values[:, 0].copy()
        if self.answers:
            columns = self.target.answered(columns, self.answers.at(rows)[0], recipe)
        columns["row"] = rows
        labelled = columns["truth"].is_valid().to_numpy(zero_copy_only=False)
        usable = inputs.usable(self.allows_gaps)
        teaches = ~np.isnan(privileged).all(axis=1) & self.use_unlabelled
        kept = usable & (labelled | teaches)
        if recipe.weight:
            columns["weight"] = self._weights(columns["weight"], rows, labelled & usable)
            self.counts["weightless"] += int((usable & labelled & (columns["weight"] == 0)).sum())
            kept &= columns["weight"] != 0
        self.counts.update(
            bad_features=int((~usable).sum()),
            unused=int((usable & ~kept & ~labelled).sum()),
            labelled=int((kept & labelled).sum()),
            unlabelled=int((kept & ~labelled).sum()),
            with_gaps=int((kept & labelled & (inputs.n_missing > 0)).sum()),
        )
        self._survey(inputs, privileged, rows, usable, kept, labelled)
        matrices = inputs_columns(inputs) | (
            {"privileged": privileged} if recipe.privileged else {}
        )
        matrices |= {"spectra": np.hstack(spectra)} if spectra else {}
        everything = pa.record_batch(columns | {n: matrix_column(m) for n, m in matrices.items()})
        drawn = usable & ~labelled & self.unlabelled.wants(rows)
        sampled = everything.select([name for name in SAMPLED if name in everything.schema.names])
        self.unlabelled.add(sampled.filter(drawn), rows[drawn])
        return everything if kept.all() else everything.filter(kept)

    def _privileged(self, batch: pa.RecordBatch) -> tuple[Floats, list[Floats]]:
        """Give the privileged columns, where a spectrum is its level, and the spectra's shapes."""
        names, cleaning, spectra = self.recipe.privileged, self.recipe.cleaning, []
        values, bad = clean_numbers(batch, [n for n in names if n not in self.arrays], cleaning)
        for name, size in self.arrays.items():
            level, shape = read_spectra(batch[name], name, size, cleaning)
            values = np.insert(values, names.index(name), level, axis=1)
            bad[name, "missing"] = int(np.isnan(level).sum())
            spectra.append(shape)
        self.bad_values += bad
        return values, spectra

    def _descriptors(self, batch: pa.RecordBatch) -> dict[str, Any]:
        """The columns that say which row is which."""
        recipe = self.recipe
        columns = dict(zip(("ra", "dec"), (batch[n] for n in self.position), strict=False))
        if recipe.id:
            columns["id"] = exact_ids(batch[recipe.id], recipe.id)
        if recipe.group:
            columns["group"] = batch[recipe.group]
        for role, name in recipe.columns_of_numbers().items():
            columns[role] = clean_numbers(batch, [name], recipe.cleaning)[0][:, 0]
        if _RESERVED in batch.schema.names:
            columns["reserved"] = batch[_RESERVED].fill_null(False)
        return columns

    def _weights(self, weights: Floats, rows: Ints, needed: Bools) -> Floats:
        if len(odd := np.flatnonzero(needed & ~(weights >= 0))):
            raise LupiError(
                f"row {rows[odd[0]]:,} has a label, but its weight in {self.recipe.weight} is "
                f"{'negative' if weights[odd[0]] < 0 else 'missing'}; "
                "leave such rows out with --where, or give them a weight with --define"
            )
        return np.where(weights >= 0, weights, np.nan)

    def _survey(
        self,
        inputs: Inputs,
        privileged: Floats,
        rows: Ints,
        usable: Bools,
        kept: Bools,
        labelled: Bools,
    ) -> None:
        values = np.hstack([inputs.values, privileged])
        if inputs.n_bands:
            self._observed |= ~inputs.gaps[kept & labelled, : inputs.n_bands].all(axis=0)
        for kind, sample in self._samples.items():
            chosen = usable & (labelled == kind) & sample.wants(rows)
            parts = inputs_columns(replace(inputs, values=values))
            sample.add(
                pa.table({n: matrix_column(p[chosen]) for n, p in parts.items()}), rows[chosen]
            )
        # A sum of terms, each of a value and its row, is the same however the table is shared out.
        bits, factors = values.view(np.uint64), (uniform(rows) * 2**63).astype(np.uint64) | 1
        self._hashes += np.einsum("i,ij->j", factors * kept, bits ^ (bits >> 32))
        learned = values if (kept & labelled).all() else values[kept & labelled]
        self._lowest = np.fmin(self._lowest, np.fmin.reduce(learned, initial=np.nan))
        self._highest = np.fmax(self._highest, np.fmax.reduce(learned, initial=np.nan))

    def sample(self, labelled: bool) -> Floats:
        """Features and privileged columns of usable rows, whether they were kept or not."""
        found = self._samples[labelled].table()
        return np.empty((0, len(self.names))) if found is None else matrix(found["features"])

    def useless_columns(self) -> dict[str, str]:
        """Name the columns that hold nothing, or nothing new, each with the reason."""
        bands, empty = self.recipe.bands, "has no valid value in a labelled row"
        reasons = {
            band: empty for band, seen in zip(bands, self._observed, strict=True) if not seen
        }
        first_with: dict[tuple[bool, int], str] = {}
        for place, name in list(enumerate(self.names))[len(bands) :]:
            is_feature = name in self.recipe.features
            low, high = self._lowest[place], self._highest[place]
            content = (is_feature, int(self._hashes[place]))
            if np.isnan(low):
                reasons[name] = empty
            elif name in self.arrays:
                continue  # spectra may all have been normalised to one level
            elif low == high:
                reasons[name] = "is constant"
            elif first_with.setdefault(content, name) != name:
                reasons[name] = f"repeats {first_with[content]}"
        return reasons

    def repeating_bands(self) -> list[str]:
        """Name the features that are made from the bands alone, by definition or in the table."""
        recipe, sample = self.recipe, self._samples[True].table()
        if not (recipe.bands and recipe.features and sample):
            return []
        photometry = {self.view.add(name) for _, name in recipe.columns(BAND_ROLES)}
        marked = repeats_bands(Inputs(*(matrix(sample[name]) for name in INPUTS)))
        return [
            name
            for name, repeats in zip(recipe.features, marked, strict=False)
            if repeats or photometry >= {*self.view.sources(self.view.add(name), photometry)}
        ]


def _copied(blank: Scan, folder: Path, sources: list[Source]) -> Scan:
    """Copy some pieces, and give a scan of those alone."""
    scan = copy.copy(blank)
    scan._forget()
    for source in sources:
        batches = scan._usable_batches(source)
        if (first := next(batches, None)) is not None:
            file = folder / f"{getattr(source, 'first_row', 0):020}.arrows"
            with pa.ipc.new_stream(str(file), first.schema) as writer:
                for batch in chain([first], batches):
                    writer.write_batch(batch)
    return scan
