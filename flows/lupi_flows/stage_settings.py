"""What training, a study, an evaluation and labelling can be asked to do."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from lupi_catalogs import Cleaning, ReadOptions

Goal = Literal["error", "balanced_error", "log_loss"]
Fixed = int | float | str | list[int] | list[float]


class PercentileSettings(BaseModel, extra="forbid"):
    """How percentiles of pair distances are computed."""

    exact_up_to: int = Field(
        default=50_000, ge=0, description="Use every pair up to this many rows; sample beyond."
    )
    sample_pairs: int = Field(
        default=1_000_000, ge=1, description="Pairs to sample; a million give ranks within 0.2%."
    )
    tile_rows: int = Field(
        default=32_768, ge=1, description="Rows that a worker reads at a time; sets its memory."
    )


class TableSettings(BaseModel, extra="forbid"):
    """How a table is read and prepared."""

    id: str | None = Field(
        default=None,
        description="The column of IDs; by default dr7objid, objid, id or name. "
        "In training, rows that repeat one stay on one side of every split.",
    )
    define: dict[str, str] = Field(
        default={},
        description='New columns as SQL, such as u_g = "mag_u - mag_g". '
        "Given with a saved model, they replace its own.",
    )
    where: str | None = Field(
        default=None, description='Use only the rows that meet this, such as "mag_r < 17.7".'
    )
    cleaning: Cleaning = Field(
        default=Cleaning(), description="Which values count as missing, besides any a model knows."
    )
    reading: ReadOptions = Field(
        default=ReadOptions(), description="How to read a file that does not say so itself."
    )


class TargetSettings(TableSettings):
    """Where a table keeps its classes."""

    label: str | None = Field(default=None, description="The column of classes.")
    votes: dict[str, str] = Field(
        default={},
        description="In place of a label, each class's column of votes: fractions, percentages or "
        'counts, such as elliptical = "p_el".',
    )
    vote_count: str | None = Field(default=None, description="The column of the number of votes.")
    weight: str | None = Field(default=None, description="A column of weights for fits and scores.")
    group: str | None = Field(
        default=None, description="Rows that share this column's value are never split up."
    )
    magnitude: str | None = Field(
        default=None, description="A column to plot the scores against; by default mag_r, if any."
    )
    seed: int = Field(default=0, ge=0, description="Decides every random choice.")

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.label and self.votes:
            raise ValueError("give a label or votes, not both")
        if len(self.votes) == 1:
            raise ValueError("votes need two classes or more, as in elliptical=p_el,spiral=p_cs")
        if self.vote_count and not self.votes:
            raise ValueError("a vote count needs votes")
        return self


class TrainSettings(TargetSettings):
    """A catalogue knows its own columns; any other table needs features, and a label or votes."""

    features: list[str] | None = Field(default=None, description="Columns that prediction needs.")
    privileged: list[str] | None = Field(default=None, description="Columns for training only.")
    select: int | None = Field(
        default=None,
        ge=1,
        description="Keep this many privileged columns, the most relevant in each split. "
        "A tuned study of a catalogue keeps 8 of its spectral candidates.",
    )
    use_unlabelled: bool = Field(
        default=True, description="Let rows with a spectrum but no label teach."
    )
    model: str | None = Field(
        default=None, description="The variant saved as model.lupi; by default best, or the first."
    )
    goal: Goal = Field(
        default="error", description="What is judged: error, balanced_error or log_loss."
    )

    tune: bool = Field(default=True, description="Search parameters inside each training split.")
    budget: int = Field(default=12, ge=1, le=1000, description="Candidates tried in each search.")
    folds: int = Field(
        default=5, ge=2, le=20, description="Folds, for held-out predictions and for validation."
    )
    parameters: dict[str, Fixed] = Field(
        default={}, description="Parameters to hold fixed, such as k = 5 or slack = 1."
    )

    scratch: str | None = Field(
        default=None,
        description="A folder or URL for the rows, if workers cannot see the output folder.",
    )
    percentiles: PercentileSettings = Field(
        default=PercentileSettings(), description="When pair percentiles are sampled."
    )


class StudySettings(TrainSettings):
    """A catalogue knows its own columns; any other table needs label, features and privileged."""

    variants: list[str] | None = Field(
        default=None,
        min_length=1,
        description="By default the paper's eight and, when tuning, boosted-trees and best.",
    )
    controls: bool = Field(default=True, description="Run placebos and references, for verdicts.")

    splits: int = Field(default=10, ge=1, le=200, description="Stratified train/test splits.")
    test_share: float = Field(default=0.25, gt=0, lt=1, description="Of each class, held out.")
    test_where: str | None = Field(
        default=None, description="Test on the rows that meet this, in place of a random share."
    )

    spectra_curve: list[Annotated[float, Field(gt=0, le=1)]] = Field(
        default=[], description="Repeat the study with these shares of the training spectra."
    )
    label_curve: list[Annotated[int, Field(ge=4)]] = Field(
        default=[], description="Repeat the study with these numbers of labels."
    )
    tune_curves: bool = Field(default=False, description="Tune at each point of the curves too.")


class EvaluateSettings(TargetSettings):
    """How a saved model is scored. Whatever is left out is taken from its recipe."""

    recalibrate: bool = Field(
        default=False, description="Also write a model whose probabilities suit this table."
    )


class PredictSettings(TableSettings):
    """How a table is labelled."""

    uncertain_below: float = Field(
        default=0.8, ge=0, le=1, description="Flag a label whose probability is below this."
    )
    keep: list[str] = Field(default=[], description="Columns to carry to the output.")
    pure: dict[str, Annotated[float, Field(gt=0, lt=1)]] = Field(
        default={}, description="Flag samples of at least these purities: elliptical = 0.95."
    )
