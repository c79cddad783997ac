"""Training, studying and evaluating."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lupi_flows.evaluate.settings import EvaluateSettings
from lupi_flows.evaluate.stage import run_evaluate
from lupi_flows.fitting.settings import TrainSettings
from lupi_flows.model.labeller import Labeller
from lupi_flows.model.opening import open_model
from lupi_flows.options import settings_from
from lupi_flows.python.calls import like_input_now, split_variants
from lupi_flows.python.keywords import keywords_of
from lupi_flows.python.result import Result
from lupi_flows.study.settings import StudySettings
from lupi_flows.study.stage import run_study
from lupi_flows.train.stage import run_train

if TYPE_CHECKING:
    from distributed import Client


@keywords_of(TrainSettings)
def train(
    table: Any,
    label: str | None = None,
    features: Sequence[str] | None = None,
    privileged: Sequence[str] | None = None,
    *,
    out: str | Path | None = None,
    client: "Client | None" = None,
    **settings: Any,
) -> Result:
    """Train a model on a table, and measure it on rows that it did not see.

    Returns
    -------
    Result

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"u": range(20), "g": 1, "kind": ["blue"] * 10 + ["red"] * 10})
    >>> result = lupi.train(table, label="kind", features=["u_g"], define={"u_g": "u - g"})
    >>> result.model.classes, len(result.heldout)
    (['blue', 'red'], 20)
    """
    columns = {"label": label, "features": features, "privileged": privileged}
    wanted = settings_from(TrainSettings, **columns, **settings)
    return Result(
        lambda folder, report: run_train(table, folder, wanted, client, report=report),
        out,
        like_input_now(table),
    )


@keywords_of(StudySettings)
def study(
    table: Any,
    label: str | None = None,
    features: Sequence[str] | None = None,
    privileged: Sequence[str] | None = None,
    *,
    variants: Sequence[Any] | Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    client: "Client | None" = None,
    **settings: Any,
) -> Result:
    """Compare classifiers on a table, and test against placebos whether its spectra helped.

    Parameters
    ----------
    variants : sequence or mapping, optional
        Names of built-in variants, scikit-learn classifiers, or `Variant` objects; a mapping
        names your own. By default the paper's eight, boosted-trees and best.

    Returns
    -------
    Result

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> from sklearn.naive_bayes import GaussianNB
    >>> table = pd.DataFrame({"x": range(40), "kind": ["low"] * 20 + ["high"] * 20})
    >>> result = lupi.study(table, "kind", ["x"], variants=["best", GaussianNB()], splits=2)
    >>> list(result.summary.variants)
    ['best', 'GaussianNB']
    """
    names, own = split_variants(variants)
    columns = {"label": label, "features": features, "privileged": privileged}
    wanted = settings_from(StudySettings, **columns, variants=names, **settings)
    return Result(
        lambda folder, report: run_study(table, folder, wanted, client, own=own, report=report),
        out,
        like_input_now(table),
    )


@keywords_of(EvaluateSettings)
def evaluate(
    model: Labeller | str | Path,
    table: Any,
    label: str | None = None,
    *,
    out: str | Path | None = None,
    client: "Client | None" = None,
    **settings: Any,
) -> Result:
    """Score a saved model on the labelled rows of a table.

    Parameters
    ----------
    model : Labeller or path
        Its recipe prepares the table, but its training filter drops no row.
    label : str, optional
        The column of true classes; by default the model's own label or votes.
    out : str or path, optional
        A folder for the results.

    Returns
    -------
    Result

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"x": range(20), "kind": ["low"] * 10 + ["high"] * 10})
    >>> model = lupi.train(table, label="kind", features=["x"]).model
    >>> other = pd.DataFrame({"y": [1, 2, 17, 18], "kind": ["low", "low", "high", "low"]})
    >>> lupi.evaluate(model, other, define={"x": "y"}).summary.model.error
    0.25
    """
    opened, wanted = open_model(model), settings_from(EvaluateSettings, label=label, **settings)
    return Result(
        lambda folder, report: run_evaluate(opened, table, folder, wanted, client, report=report),
        out,
        like_input_now(table),
        opened.labeller,
    )
