"""Labelling one batch of a table: the columns that go in, and those that come out."""

import copy
import logging
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs import Table, exact_ids, known_roles
from lupi_catalogs.tables.fields import described, description_of
from lupi_catalogs.tables.id_columns import PLAIN_IDS
from lupi_core.arrays import Bools, Floats, Ints
from lupi_core.inputs import Inputs
from lupi_flows.errors import LupiError
from lupi_flows.forecast.figures import Rules
from lupi_flows.forecast.sides import covariates_of
from lupi_flows.intake.recipes import ROW, chosen_id, refuse_unused_definitions
from lupi_flows.model.labeller import Labeller
from lupi_flows.model.training_rows import among_ids, are_survey_ids, checksums
from lupi_flows.predict.sampling import CovariateReader
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.tally import Tally, tally_of
from lupi_flows.targets.classes import Classes

log = logging.getLogger(__name__)

_UCDS = {"missing": "meta.number", "reason": "meta.note"}
_POSITION_UCDS = ("pos.eq.ra;meta.main", "pos.eq.dec;meta.main")


class LabelledBatch(NamedTuple):
    output: pa.RecordBatch
    rows: Ints  # the input's row numbers
    features: Floats
    tally: Tally


class Labelling:
    """A model bound to a table's columns. It holds no data, and so can be sent to a worker.

    Attributes
    ----------
    model, trained : Labeller
        The first has any bins as its classes.
    inputs : list of str
        The table's columns that `label` needs.
    schema : pyarrow.Schema
        Of the output.
    sampler : CovariateReader
        Reads only what a sample of the table needs.
    pure : dict
        By class, the purity that was asked for.
    rules : Rules
        What that sample decided, once `follow` has been called.
    """

    def __init__(
        self, model: Labeller, table: Table, settings: PredictSettings, also: tuple[str, ...] = ()
    ) -> None:
        """`also` names columns that the output must keep under their own names."""
        self.trained, model = model, model.binned(settings.bins) if settings.bins else model
        if not model.classes and (settings.pure or settings.adapt):
            raise LupiError("--pure and --adapt are for classes; give the ranges with --bins")
        self.model, self._uncertain_below = model, settings.uncertain_below
        self.recipe = recipe = model.recipe.for_another_table(
            known_roles(table), settings.define, settings.where, settings.cleaning
        )
        self._reader = CovariateReader(model, recipe, table)
        self.sampler, self._view = copy.deepcopy(self._reader), self._reader.view
        self._view.check_ranges(settings.cleaning, model.recipe.cleaning.ranges)
        self.pure = {_class_named(model, name): purity for name, purity in settings.pure.items()}

        likely = (table.roles.id if table.roles else None, recipe.id)
        self.id = chosen_id(table, recipe, settings.id, likely)
        # Unrelated tables often have a column "id" of 1, 2, 3, so the inputs must then agree too.
        self._ids_suffice = bool(settings.id) or are_survey_ids(model.trained_ids)
        comparable = settings.id or str(self.id).lower() == str(model.origin["id"]).lower()
        can_tell = self.id and comparable and (self._ids_suffice or model.trained_rows is not None)
        self._trained_ids = model.trained_ids if can_tell else None
        self.key = self._view.parts(self._view.add(self.id)) if self.id else []
        # A table's own id or name stays beside a survey's ID, since it is what its owner joins on.
        plain = (column for name in PLAIN_IDS for column in table.columns if column.lower() == name)
        is_surveys = self.id and not settings.id and self.id.lower() not in PLAIN_IDS
        own = next(plain, None) if is_surveys else None
        carried = [*self.key, own, *(table.position or ()), *also, *settings.keep]
        self._carried = list(dict.fromkeys(map(self._view.add, filter(None, carried))))
        refuse_unused_definitions(settings.define, self._view, model.recipe)
        self.inputs, self.bounds = self._view.inputs, self._view.bounds
        for name, factor in self._view.factors.items():
            log.info(
                "%s is multiplied by %g, to give the unit that it had in training.", name, factor
            )
        self._ucds = dict(zip(table.position or (), _POSITION_UCDS, strict=False))
        self.follow(Rules())

    def follow(self, rules: Rules) -> None:
        self.rules = rules
        self.schema = self._schema()

    def _schema(self) -> pa.Schema:
        model, text, flag = self.model, pa.string(), pa.bool_()
        own = [
            ("prototype", pa.int32(), "The nearest prototype, as lupi inspect numbers them"),
            ("uncertain", flag, f"{model.target.confidence} is below {self._uncertain_below:g}"),
            ("unfamiliar", flag, "Far from the training rows, or where there are no labels"),
            ("unusable", flag, "No label could be given"),
            ("reason", text, "Why the row is unusable"),
            ("missing", pa.int32(), "Features that the row lacked"),
        ]
        for name, cut in self.rules.cuts.items():
            about = "No row is usable"
            if cut:
                about = (
                    f"p_{name} >= {cut.threshold:g} and not unfamiliar, for a purity of at least"
                )
                about += f" {cut.least_purity:.3f}"
            own.append((f"pure_{name}", flag, about))
        if self._trained_ids is not None:
            own.append(("trained_on", flag, "The model was trained on a label of this ID"))
        number = described(ROW, pa.int64(), "", "Row of the input, from 0", "meta.record")
        first = [] if self.id else [number]
        last = model.target.fields(model.recipe)
        last += [described(n, kind, "", about, _UCDS.get(n, "meta.code")) for n, kind, about in own]
        taken = {field.name.lower() for field in (*first, *last)}
        return pa.schema([*first, *(self._carried_field(n, taken) for n in self._carried), *last])

    def _carried_field(self, name: str, taken: set[str]) -> pa.Field:
        source = self._view.field(name)
        kind, about = source.type, {"description": "From the input", **description_of(source)}
        if name in self._ucds:
            about.setdefault("ucd", self._ucds[name])
        if name in self.key:
            kind = exact_ids(pa.array([], kind), name).type
            kind = pa.int64() if pa.types.is_integer(kind) and kind != pa.uint64() else kind
            ucd = "meta.id;meta.main" if name == self.id else "meta.id.part"
            about = {"description": "Identifier, from the input", "ucd": ucd}
            about |= description_of(source)
        elif pa.types.is_nested(kind):
            raise LupiError(f"column {name} holds {kind}, which cannot be carried to the output")
        if name.lower() in taken:
            while name.lower() in taken or (name != source.name and name in self._carried):
                name = f"input_{name}"
            log.info("The input's %s is carried as %s.", source.name, name)
        return described(name, kind, **about)

    def label(self, stored: pa.RecordBatch, first_row: int) -> LabelledBatch:
        model = self.model
        batch, places = self._view.apply(stored)
        inputs = self._reader.inputs(batch)
        X, missing = inputs.values, inputs.n_missing
        unusable = ~inputs.usable(model.estimator.takes_gaps)
        reasons = np.zeros(len(X), dtype=np.int64)
        reasons[unusable] = 1 + inputs[unusable].first_gap
        # These rows are judged as the training mean, and their results masked below.
        X[unusable] = model.familiarity.mean
        if not len(X):
            empty = pa.RecordBatch.from_pylist([], self.schema)
            return LabelledBatch(empty, places, X, tally_of(model, None, {}, len(stored)))

        found, usable = model.estimator.judge(inputs), ~unusable
        if self.rules.adaptation:
            found = self.rules.adaptation(found)
        unfamiliar = self._unfamiliar(batch, inputs)
        flags = {
            "uncertain": model.target.uncertain(found, self._uncertain_below) & usable,
            "unfamiliar": unfamiliar & usable,
            "unusable": unusable,
        }
        names, extra = list(map(str, model.classes)), {}
        for name, cut in self.rules.cuts.items():
            likely = found.p[:, names.index(name)] >= (cut.threshold if cut else np.inf)
            extra[f"pure_{name}"] = likely & usable & ~unfamiliar
        carried = {name: batch[name] for name in self._carried}
        carried |= {n: stored[n].take(places) for n in self._view.factors if n in carried}
        carried |= {name: exact_ids(batch[name], name) for name in self.key}
        if self.id and self._trained_ids is not None:
            seen = extra["trained_on"] = among_ids(
                exact_ids(batch[self.id], self.id), self._trained_ids
            )
            if not self._ids_suffice and model.trained_rows is not None and seen.any():
                seen[seen] = np.isin(checksums(X[seen]), model.trained_rows)
        answers = model.target.columns(found)
        answers.append(pa.nulls(len(X)) if found.nearest is None else pa.array(found.nearest))
        if unusable.any():
            # FITS readers take a null flag badly.
            answers = [
                pc.if_else(unusable, False if c.type == "bool" else None, c) for c in answers
            ]
        columns: list[Any] = [
            *([] if self.id else [first_row + places]),
            *carried.values(),
            *answers,
            *flags.values(),
            pa.array(["", *(f"no valid {name}" for name in model.recipe.gap_names)]).take(reasons),
            missing,
            *extra.values(),
        ]
        output = pa.record_batch(columns, self.schema.names).cast(self.schema)
        counted = flags | extra | {"with_gaps": (missing > 0) & usable, "reasons": reasons}
        tally = tally_of(model, found, counted, len(stored))
        tally["rows"]["no_id"] = output[0].null_count
        return LabelledBatch(output, first_row + places, X, tally)

    def _unfamiliar(self, batch: pa.RecordBatch, inputs: Inputs) -> Bools:
        model, frontier = self.model, self.rules.frontier
        outlying = model.familiarity.excludes(inputs.values)
        if frontier is None:
            return outlying
        covariates = covariates_of(model.recipe, inputs, self._reader.magnitudes(batch))
        levels = model.record.grid.levels(covariates, frontier.columns)
        return outlying | frontier.beyond(levels, outlying)


def _class_named(model: Labeller, name: str) -> str:
    classes = Classes(model.classes)
    if (code := classes.code(name)) is None:
        raise LupiError(f"--pure {name}: the model's classes are {', '.join(classes.texts)}")
    return classes.texts[code]
