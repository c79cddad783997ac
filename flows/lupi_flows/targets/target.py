"""The interface between the stages and what they learn. No stage asks which kind it has."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc

from lupi_catalogs import Recipe, View
from lupi_core.arrays import Bools, Floats, Ints, Labels
from lupi_core.evaluation.explanation import Portrait
from lupi_core.evaluation.heldout import Goal, HeldOut
from lupi_core.model.contract import Judgement
from lupi_core.model.familiarity import Familiarity
from lupi_core.protocol.dataset import Dataset
from lupi_core.shift.record import Record, Sample, Values
from lupi_flows.errors import LupiError
from lupi_flows.targets.scores import ModelScores, Scored


class Target(ABC):
    """What is learned. It is a small, frozen dataclass, which a model stores and workers are sent.

    Made with no arguments it knows nothing yet, and `surveyed` gives one that knows the table.

    Attributes
    ----------
    roles : tuple of str
        The fields of a recipe that name its columns. Giving the first asks for this kind.
    sections : tuple of str
        The parts of the report that describe its model.
    goals : tuple of str
        The scores by which variants are compared. The first is the default.
    learners : str
        The key of its variants in `LEARNERS`.
    """

    roles: ClassVar[tuple[str, ...]]
    sections: ClassVar[tuple[str, ...]]
    goals: ClassVar[tuple[Goal, ...]]
    learners: ClassVar[str]
    confidence: ClassVar[str] = "The label's probability"  # what `uncertain` compares

    # Reading

    @classmethod
    @abstractmethod
    def like(cls, known: "Target") -> Self:
        """Give the target that reads the truth for a model of the `known` one."""

    @abstractmethod
    def name(self, recipe: Recipe) -> str:
        """Name it in messages and reports."""

    def described_by(self, view: View, recipe: Recipe) -> Self:
        """Take what a table says of the target's column, such as its unit."""
        return self

    @abstractmethod
    def truth(self, batch: pa.RecordBatch, recipe: Recipe) -> pa.Array:
        """Read each row's label. Null is none."""

    @abstractmethod
    def read(self, batch: pa.RecordBatch, recipe: Recipe) -> dict[str, Any]:
        """Read the column "truth", and any others that `surveyed` and `coded` need."""

    @abstractmethod
    def surveyed(self, rows: Iterable[pa.RecordBatch], recipe: Recipe) -> Self:
        """Learn what it must from all that was read, or refuse what a known target cannot take."""

    def understood(self, given: Counter[str], known: Counter[str]) -> Mapping[str, Any]:
        """Read a sheet's answers as `truth` would give them. `known` counts the table's classes."""
        try:
            return {answer: float(answer.replace(",", ".")) for answer in given}
        except ValueError as error:
            raise LupiError(
                f"an answer must be a number, not{str(error).partition(':')[2]}"
            ) from None

    def answered(self, read: dict[str, Any], answers: pa.Array, recipe: Recipe) -> dict[str, Any]:
        """Lay answers, which are null where there is none, over the columns that were read."""
        return read | {"truth": pc.coalesce(answers.cast(read["truth"].type), read["truth"])}

    def coded(self, rows: pa.RecordBatch) -> dict[str, Any]:
        """Turn what was read into fields of a `Dataset`, besides its codes."""
        return {}

    # Strata, by which rows are split, sampled and shuffled

    @property
    @abstractmethod
    def strata(self) -> list[Any]:
        """Their names."""

    @abstractmethod
    def codes(self, truth: pa.Array) -> pa.Array:
        """Give each row's stratum, or null."""

    @abstractmethod
    def require_learnable(self, codes: Ints, group: Ints | None, recipe: Recipe) -> None:
        """Refuse rows that are too few to be split."""

    # Losses and scores

    @abstractmethod
    def held_out(self, rows: pa.Table, judged: Judgement) -> HeldOut:
        """Pair rows of the prepared file with their predictions. The result knows their losses."""

    @abstractmethod
    def row_losses(self, rows: pa.Table, goal: Goal) -> dict[str, Floats]:
        """Give the losses by which two models are compared, from the columns of heldout.parquet.

        Zero is a perfect prediction, and rows are weighted so that the mean is the score.
        """

    @abstractmethod
    def scores(self, scored: Scored, edges: Sequence[float], **facts: Any) -> ModelScores:
        """Score a model, also between these edges of magnitude. `facts` say which model it is."""

    @abstractmethod
    def headline(self, held: HeldOut) -> dict[str, float]:
        """Give the few scores that a model's origin keeps, and a recalibration compares."""

    @abstractmethod
    def breakdown(self, splits: Sequence[Scored], edges: Sequence[float]) -> dict[str, Any]:
        """Give the fields of a variant's `Scores` that are not mean losses."""

    # The parts of a model

    @abstractmethod
    def record(self, held: HeldOut) -> dict[str, Any]:
        """Give the arrays that a model keeps, coarsely, of these held-out rows."""

    @abstractmethod
    def rejudged(self, record: Record, clean: Judgement, noisy: Judgement) -> Values:
        """Give those arrays for the rows with added noise, from the model's view of both."""

    @abstractmethod
    def figures(self, record: Record, sample: Sample) -> Any:
        """Compare a table with the record. The result has a `shift`, and `stated` figures."""

    @property
    def sampled_classes(self) -> list[str]:
        """Those whose pure samples a report describes."""
        return []

    @abstractmethod
    def portrait(
        self,
        estimator: Any,
        region: Familiarity,
        data: Dataset,
        n_labelled: int,
        name: Callable[[int], str],
    ) -> Portrait | None:
        """Describe an estimator by a sample of its labelled rows, whose IDs `name` gives."""

    @abstractmethod
    def recalibrated(
        self, estimator: Any, held: HeldOut, folds: Ints, goal: Goal
    ) -> tuple[Any, HeldOut]:
        """Adapt an estimator to new rows. Also give their predictions, adapted out of fold."""

    @abstractmethod
    def check_model(self, estimator: Any, record: Any) -> None:
        """Raise ValueError unless these parts of a loaded model suit this target."""

    def binned(self, edges: Sequence[float], estimator: Any, record: Any) -> dict[str, Any]:
        """Give the parts of a model whose classes are the ranges between these edges."""
        raise LupiError("--bins is for a model of a quantity, and this one predicts classes")

    def grid(self, estimator: Any) -> Floats:
        """Give the points at which densities are written, unless others are asked for."""
        raise LupiError("densities are for a model of a quantity, and this one predicts classes")

    # Output columns

    @property
    def classes(self) -> list[Any]:
        """The labels that it can give, if they are few."""
        return []

    def answers(self, labels: Labels) -> Labels:
        """Put a judgement's labels in the table's own terms."""
        return labels

    @abstractmethod
    def fields(self, recipe: Recipe) -> list[pa.Field]:
        """Describe the columns of a prediction."""

    @abstractmethod
    def columns(self, judged: Judgement) -> list[pa.Array]:
        """Give them."""

    @abstractmethod
    def truth_columns(self, held: HeldOut) -> list[tuple[pa.Field, Any]]:
        """Give the columns of heldout.parquet that hold the truth, the chief one first."""

    @abstractmethod
    def doubt(self, judged: Judgement) -> Floats:
        """Give how unsure each prediction is, from 0 up, for choosing rows to label."""

    @abstractmethod
    def uncertain(self, judged: Judgement, below: float) -> Bools:
        """Mark the rows whose label has a probability below this."""
