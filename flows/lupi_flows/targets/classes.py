"""The target of classes, read from one column of labels."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs import Recipe, clean_numbers
from lupi_catalogs.tables.fields import described
from lupi_core.arrays import Bools, Floats, Ints, Labels
from lupi_core.checks.fitted import fitted_floats, require
from lupi_core.evaluation.class_shares import ClassResponse
from lupi_core.evaluation.explanation import Portrait, explain
from lupi_core.evaluation.heldout import Goal, HeldOut
from lupi_core.evaluation.purity import PurityCurves
from lupi_core.evaluation.scores import calibration_error
from lupi_core.model.contract import Judgement
from lupi_core.model.decider import Decider
from lupi_core.model.familiarity import Familiarity
from lupi_core.protocol.dataset import Dataset
from lupi_core.protocol.splits import FEWEST_ROWS
from lupi_core.shift.classes import ClassFigures, recorded, rejudged
from lupi_core.shift.record import Record, Sample, Values
from lupi_core.suggestion import doubt_of
from lupi_flows.errors import LupiError
from lupi_flows.targets import class_scores
from lupi_flows.targets.scores import GOALS, ModelScores, Scored
from lupi_flows.targets.spelling import classes_meant, commonest_spellings, folded
from lupi_flows.targets.target import Target

MAX_CLASSES = 100
_FEWEST_TO_RECALIBRATE = 10
_MEASUREMENT = "if it is a measurement rather than a class, give it as --quantity"
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")
_MOST_FRACTIONS = 10  # more classes than this, named by fractions, are a rounded measurement


@dataclass
class ClassRecord:
    """The record of format 2, for pure samples and class shares."""

    purity: PurityCurves
    response: ClassResponse


@dataclass(frozen=True)
class Classes(Target):
    """Classes, whose `names` are sorted, and are all text or all integers."""

    names: list[Any] = field(default_factory=list)

    roles: ClassVar[tuple[str, ...]] = ("label",)
    sections: ClassVar[tuple[str, ...]] = ("classes", "prototypes")
    goals: ClassVar[tuple[Goal, ...]] = GOALS
    learners: ClassVar[str] = "classifiers"

    @classmethod
    def like(cls, known: Target) -> Self:
        if not isinstance(known, Classes):
            raise LupiError("the model predicts a quantity; name its column with --quantity")
        return cls(known.strata)

    def name(self, recipe: Recipe) -> str:
        return str(recipe.label)

    def truth(self, batch: pa.RecordBatch, recipe: Recipe) -> pa.Array:
        kind = batch[recipe.label].type
        try:
            text = pc.utf8_trim_whitespace(batch[recipe.label].cast(pa.string()))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            message = f"column {recipe.label} holds {kind}, which cannot be classes"
            raise LupiError(message) from None
        none = ["", "nan", "NaN", *(f"{value:g}" for value in recipe.cleaning.sentinels)]
        codes = recipe.cleaning.codes_of(str(recipe.label))
        none += [spelling for code in codes for spelling in (f"{code:.10g}", str(code))]
        text = pc.if_else(pc.is_in(text, pa.array(none)), None, text)
        if pa.types.is_floating(kind):
            text = pc.if_else(pc.equal(text, "-0"), "0", text)  # as round(-0.3) gives
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            numbers = clean_numbers(batch, [str(recipe.label)], recipe.cleaning)[0][:, 0]
            return pc.if_else(np.isnan(numbers), None, text)
        return text

    def read(self, batch: pa.RecordBatch, recipe: Recipe) -> dict[str, Any]:
        truth = self.truth(batch, recipe)
        _require_few(pc.count_distinct(truth).as_py(), recipe)  # without reading the whole table
        return {"truth": truth}

    def surveyed(self, rows: Iterable[pa.RecordBatch], recipe: Recipe) -> Self:
        found = Counter[str]()
        for batch in rows:
            found.update(counts_of(batch["truth"]))
            _require_few(len(found), recipe)
        if not self.names:
            return replace(self, names=typed_classes(commonest_spellings(found)))
        if strangers := sorted(name for name in found if self.code(name) is None):
            raise LupiError(
                f"{recipe.label} has {', '.join(map(repr, strangers[:5]))}, but the model knows "
                f"only {', '.join(self.texts)}; rename classes with --define, or leave rows out "
                "with --where"
            )
        return self

    def understood(self, given: Counter[str], known: Counter[str]) -> Mapping[str, Any]:
        return classes_meant(given, known + Counter(self.texts))

    @property
    def strata(self) -> list[Any]:
        return self.names

    @property
    def classes(self) -> list[Any]:
        return self.names

    @property
    def texts(self) -> list[str]:
        return list(map(str, self.names))

    def codes(self, truth: pa.Array) -> pa.Array:
        spellings = truth.drop_null().unique()
        codes = pa.array(map(self.code, spellings.to_pylist()), pa.int32())
        return codes.take(pc.index_in(truth, spellings))

    def code(self, name: str) -> int | None:
        """Give a class's place, by its exact spelling or else in any letter case."""
        texts = self.texts
        alike = (place for place, text in enumerate(texts) if folded(text) == folded(name))
        return texts.index(name) if name in texts else next(alike, None)

    def require_learnable(self, codes: Ints, group: Ints | None, recipe: Recipe) -> None:
        texts = self.texts
        if len(texts) == 1:
            raise LupiError(f"{recipe.label} has only one class, {texts[0]!r}; learning needs two")
        if len(texts) > _MOST_FRACTIONS and _are_fractions(texts):
            raise LupiError(
                f"{recipe.label} has {len(texts)} different numbers; {_MEASUREMENT}, and if it "
                "is a class, put a letter before each with --define"
            )
        sizes = zip(texts, np.bincount(codes[codes >= 0], minlength=len(texts)), strict=True)
        if small := [f"{name!r} has {size}" for name, size in sizes if size < FEWEST_ROWS]:
            raise LupiError(self._too_small(", ".join(small[:5]), recipe))
        for code, name in enumerate(texts):
            if group is not None and (count := len(np.unique(group[codes == code]))) < FEWEST_ROWS:
                columns = " and ".join(filter(None, [recipe.group, recipe.id]))
                raise LupiError(
                    f"a class must lie in {FEWEST_ROWS} groups to be split, but by {columns} "
                    f"{name!r} lies in {count}; choose another --group, or --id row"
                )

    def _too_small(self, sizes: str, recipe: Recipe) -> str:
        return (
            f"a class of {recipe.label} needs {FEWEST_ROWS} usable rows to be split, but {sizes}; "
            "merge it with another or blank its labels"
            + (f"; {_MEASUREMENT}" if all(map(_NUMBER.fullmatch, self.texts)) else "")
        )

    def held_out(self, rows: pa.Table, judged: Judgement) -> HeldOut:
        optional = {n: rows[n].to_numpy() for n in ("weight", "group") if n in rows.column_names}
        truth = rows["code"].to_numpy().astype(np.int64)
        return HeldOut(truth, judged.labels.astype(np.int64), judged.probabilities, **optional)

    def row_losses(self, rows: pa.Table, goal: Goal) -> dict[str, Floats]:
        def stacked(prefix: str) -> Floats:
            return np.column_stack([rows[f"{prefix}_{name}"] for name in self.names])

        given = rows.column_names
        held = HeldOut(
            self.codes(rows["truth"].cast(pa.string())).to_numpy(),
            self.codes(rows["label"].cast(pa.string())).to_numpy(),
            stacked("p"),
            stacked("votes") if f"votes_{self.names[0]}" in given else None,
            rows["weight"].to_numpy() if "weight" in given else None,
        )
        # Spoiled labels can ruin the probabilities and leave most decisions as they were. With
        # votes, a perfect prediction still has their entropy.
        perfect = replace(held, probabilities=held.outcomes)
        losses: dict[Goal, Floats] = {goal: held.losses(goal)}
        losses["log_loss"] = held.losses("log_loss") - perfect.losses("log_loss")
        return {name: each * held.row_shares(name) * len(held) for name, each in losses.items()}

    def scores(self, scored: Scored, edges: Sequence[float], **facts: Any) -> ModelScores:
        return class_scores.model_scores(scored, self.names, edges, **facts)

    def headline(self, held: HeldOut) -> dict[str, float]:
        scores: dict[str, float] = {goal: held.score(goal) for goal in GOALS}
        return scores | {"calibration_error": calibration_error(held)}

    def breakdown(self, splits: Sequence[Scored], edges: Sequence[float]) -> dict[str, Any]:
        return class_scores.breakdown(splits, self.names, edges)

    def record(self, held: HeldOut) -> dict[str, Any]:
        return recorded(held)

    def rejudged(self, record: Record, clean: Judgement, noisy: Judgement) -> Values:
        return rejudged(record, clean, noisy)

    def figures(self, record: Record, sample: Sample) -> ClassFigures:
        return ClassFigures(record, sample, self.texts)

    @property
    def sampled_classes(self) -> list[str]:
        return self.texts

    def portrait(
        self,
        estimator: Decider,
        region: Familiarity,
        data: Dataset,
        n_labelled: int,
        name: Callable[[int], str],
    ) -> Portrait | None:
        return explain(estimator, region, data, n_labelled, name)

    def recalibrated(
        self, estimator: Decider, held: HeldOut, folds: Ints, goal: Goal
    ) -> tuple[Decider, HeldOut]:
        # Imported here, since SciPy's optimisers would slow the start of every prediction.
        from lupi_core.evaluation import recalibration

        sizes = np.bincount(held.truth, held.weight, len(self.names))
        if len(held) < _FEWEST_TO_RECALIBRATE or not sizes.all():
            fewest = f", and the fewest are of {self.names[sizes.argmin()]}" if len(held) else ""
            raise LupiError(
                f"recalibrating needs {_FEWEST_TO_RECALIBRATE} labelled rows that the model was "
                f"not trained on, with some of each class; there are {len(held):,}{fewest}"
            )
        if len(np.unique(folds)) < 2:
            raise LupiError(
                "the rows to recalibrate on lie in too few groups to measure the effect; name a "
                "finer column with --group"
            )
        values = 1 / sizes if goal == "balanced_error" else estimator.class_values
        both = recalibration.composed(estimator.correction, recalibration.fit_correction(held))
        corrected = recalibration.out_of_fold_corrected(held, folds, values)
        return Decider(estimator.classifier, values, both), corrected

    def check_model(self, estimator: Decider, record: Record | ClassRecord | None) -> None:
        n_classes, kinds = len(self.names), set(map(type, self.names))
        named = isinstance(self.names, list) and kinds in ({str}, {int})
        require(self, named and len(set(self.names)) == n_classes, "they are not distinct names")
        same = len(estimator.class_values) == n_classes
        require(self, same, f"the classifier does not have the model's {n_classes} classes")
        if isinstance(record, Record):
            truth, label, p = (record.values[name] for name in ("truth", "label", "p"))
            codes = truth.dtype == label.dtype == np.int8 and truth.ndim == label.ndim == 1
            codes = codes and bool(np.isin([truth, label], range(n_classes)).all())
            chances = p.shape == (len(record), n_classes) and ((p >= 0) & (p <= 1)).all()
            require(record, codes and chances, "a value is out of range")
        if not isinstance(record, ClassRecord):
            return
        curves, response = record.purity, record.response
        width, n_bins = len(fitted_floats(curves, "thresholds", None)), response.edges.shape[-1] + 1
        names = ("purity", "least_purity", "completeness")
        shares = [curves.thresholds, *(fitted_floats(curves, n, n_classes, width) for n in names)]
        shares.append(fitted_floats(response, "mix", n_classes))
        fitted_floats(response, "edges", n_classes, min(n_bins, 100) - 1)
        counts = fitted_floats(response, "counts", n_classes, n_classes * n_bins)
        inside = all(((each >= 0) & (each <= 1)).all() for each in shares) and (counts >= 0).all()
        require(record, width and inside and response.mix.all(), "a value is out of range")

    def answers(self, labels: Labels) -> Labels:
        return np.array(self.names)[labels]

    def fields(self, recipe: Recipe) -> list[pa.Field]:
        kind, about = pa.array(self.names).type, "Calibrated probability of"
        return [
            described("label", kind, "", f"Predicted {self.name(recipe)}", "src.class"),
            *(
                described(f"p_{name}", pa.float64(), "", f"{about} {name}", "stat.probability")
                for name in self.names
            ),
        ]

    def columns(self, judged: Judgement) -> list[pa.Array]:
        return [pa.array(self.names).take(judged.labels), *map(pa.array, judged.p.T)]

    def truth_columns(self, held: HeldOut) -> list[tuple[pa.Field, Any]]:
        names, about = pa.array(self.names), "The label given, or the class with most votes"
        return [(described("truth", names.type, "", about), names.take(held.truth))]

    def doubt(self, judged: Judgement) -> Floats:
        return doubt_of(judged.p)

    def uncertain(self, judged: Judgement, below: float) -> Bools:
        return np.asarray(judged.p[np.arange(len(judged)), judged.labels] < below)


def _are_fractions(texts: list[str]) -> bool:
    return all(map(_NUMBER.fullmatch, texts)) and any(float(text) % 1 for text in texts)


def counts_of(labels: pa.Array) -> dict[Any, int]:
    return {each["values"]: each["counts"] for each in labels.drop_null().value_counts().tolist()}


def _require_few(n_classes: int, recipe: Recipe) -> None:
    if n_classes > MAX_CLASSES:
        raise LupiError(
            f"{recipe.label} has at least {n_classes:,} different values, and the limit is "
            f"{MAX_CLASSES}; {_MEASUREMENT}"
        )


def typed_classes(names: Collection[str]) -> list[Any]:
    """Sort classes, as integers if all are written as such."""
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names)
    return sorted(map(int, names)) if whole else sorted(names)
