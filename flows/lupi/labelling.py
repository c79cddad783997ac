"""Using a trained model on a table."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from lupi_core.arrays import Floats
from lupi_flows.intake.settings import TableSettings
from lupi_flows.model.labeller import Labeller
from lupi_flows.options import settings_from
from lupi_flows.predict.densities import GriddedDensities, densities_file
from lupi_flows.predict.settings import PredictSettings
from lupi_flows.predict.stage import run_predict
from lupi_flows.python.calls import labelled_table, like_input, shares_table
from lupi_flows.python.keywords import keywords_of
from lupi_flows.suggest.settings import SuggestSettings
from lupi_flows.suggest.stage import run_suggest

if TYPE_CHECKING:
    from distributed import Client


@keywords_of(PredictSettings)
def predict(
    model: Labeller | str | Path,
    table: Any,
    *,
    out: str | Path | None = None,
    densities: str | Path | None = None,
    grid: ArrayLike | str | None = None,
    client: "Client | None" = None,
    **settings: Any,
) -> Any:
    """Label every row of a table from its photometry.

    Parameters
    ----------
    out : str or path, optional
        Write the labels here, in the format of its suffix, and never hold them all in memory.
        A folder, or a name that ends in "/", gets Parquet files that the workers write.
    densities : str or path, optional
        Also stream a quantity's densities to this .hdf5 file, which qp and RAIL read.
    grid : array-like or str, optional
        Their points, as for `densities`. By default they span the training values.

    Returns
    -------
    DataFrame, astropy Table or Labelled
        A row for each input row, with its label and probabilities, or its quantiles, and flags. A
        DataFrame keeps the input's index. With `out`, the table's counts and figures instead.

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"x": range(20), "kind": ["low"] * 10 + ["high"] * 10})
    >>> model = lupi.train(table, label="kind", features=["x"]).model
    >>> lupi.predict(model, pd.DataFrame({"x": [2, 17]}))["label"].tolist()
    ['low', 'high']
    """
    wanted = settings_from(PredictSettings, **settings)
    gridded = densities_file(model, table, wanted, grid, densities)
    if out is None:
        found = labelled_table(model, table, wanted, client)
    else:
        found = run_predict(model, table, out, wanted, client)
    if gridded:
        gridded.write()
    return found


@keywords_of(TableSettings)
def densities(
    model: Labeller | str | Path, table: Any, grid: ArrayLike | str, **settings: Any
) -> Floats:
    """Give the probability density of a quantity for every row of a table.

    Parameters
    ----------
    grid : array-like or str
        Rising values of the quantity, or "LOW:HIGH:POINTS".

    Returns
    -------
    ndarray of shape (n_rows, n_points)
        The mean density around each point, so that the trapezoid rule gives the probability that
        the grid spans, however narrow a peak. An unusable row is NaN.

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"x": range(40), "y": [x + (-1.0) ** x for x in range(40)]})
    >>> model = lupi.train(table, quantity="y", features=["x"], folds=2).model
    >>> lupi.densities(model, table[10::20], [0, 10, 20, 30, 40]).argmax(axis=1).tolist()
    [1, 3]
    """
    wanted = PredictSettings(**dict(settings_from(TableSettings, **settings)))
    return GriddedDensities(model, table, wanted, grid).array()


@keywords_of(PredictSettings)
def class_shares(
    model: Labeller | str | Path, table: Any, *, client: "Client | None" = None, **settings: Any
) -> Any:
    """Estimate each class's true share of a table or, with `bins`, each range's, as in n(z).

    The table needs no labels.

    Returns
    -------
    DataFrame or astropy Table
        The columns class, share, low and high; the last two bound a 95% interval.

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"x": range(100), "kind": ["low"] * 50 + ["high"] * 50})
    >>> model = lupi.train(table, label="kind", features=["x"]).model
    >>> lupi.class_shares(model, table)["share"].round(1).tolist()
    [0.5, 0.5]
    """
    return shares_table(model, table, settings_from(PredictSettings, **settings), client)


@keywords_of(SuggestSettings)
def suggest(
    model: Labeller | str | Path,
    table: Any,
    count: int | None = None,
    *,
    out: str | Path | None = None,
    **settings: Any,
) -> Any:
    """Choose the unlabelled rows that are most worth labelling next, or the likeliest of a class.

    Parameters
    ----------
    table : path, DataFrame, astropy Table or Arrow table
        Rows that have a label, or whose ID the model was trained on, are passed over.
    out : str or path, optional
        Also write them here, as a sheet to fill in or, ending in .html, a page to label on.

    Returns
    -------
    DataFrame or astropy Table
        The sheet. Its column row is each one's place in the table, from 0, and answer is empty.
        With `find`, its `attrs` or `meta` give the number of members under "expected".

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"x": range(30), "kind": ["low"] * 10 + [None] * 10 + ["high"] * 10})
    >>> model = lupi.train(table, label="kind", features=["x"]).model
    >>> bool(lupi.suggest(model, table, count=3)["row"].between(10, 19).all())
    True
    """
    wanted = settings_from(SuggestSettings, count=count, **settings)
    sheet, simulated, expected = run_suggest(model, table, wanted, out)
    notes = {"expected": expected and expected.model_dump()} if wanted.find else {}
    return like_input(table, sheet, simulated, **notes)
