"""Using a trained model on a table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Client

    from lupi_core import Labeller


def predict(
    model: "Labeller | str | Path",
    table: Any,
    *,
    keep: Sequence[str] | None = None,
    define: Mapping[str, str] | None = None,
    where: str | None = None,
    pure: Mapping[Any, float] | None = None,
    out: str | Path | None = None,
    client: "Client | None" = None,
    **settings: Any,
) -> Any:
    """Label every row of a table from its photometry.

    Parameters
    ----------
    model : Labeller or path
        Its recipe computes the features from the table's raw columns.
    table : path, DataFrame, astropy Table or Arrow table
        The rows to label.
    keep : sequence of str, optional
        Columns to carry to the output, besides the ID and the position.
    define : mapping of str to str, optional
        Definitions that replace the model's, as where this table names a column differently.
    where : str, optional
        Label only the rows that meet this SQL condition.
    pure : mapping of class to float, optional
        Flag samples of at least these purities, in columns `pure_<class>`.
    out : str or path, optional
        Write the labels here, in the format of its suffix, and never hold them all in memory.
    client : distributed.Client, optional
        A Dask cluster whose workers can see the table and `out`.
    **settings
        Any other field of `PredictSettings`, such as `id`; `sentinels`; `ranges`.

    Returns
    -------
    DataFrame, astropy Table or Labelled
        A row for each input row, with its label, probabilities and flags. A DataFrame keeps the
        input's index. With `out`, the counts and class shares instead.

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"x": range(20), "kind": ["low"] * 10 + ["high"] * 10})
    >>> model = lupi.train(table, label="kind", features=["x"]).model
    >>> lupi.predict(model, pd.DataFrame({"x": [2, 17]}))["label"].tolist()
    ['low', 'high']
    """
    from lupi_flows.predict.settings import PredictSettings
    from lupi_flows.predict.stage import run_predict
    from lupi_flows.python.calls import labelled_table, settings_from

    asked = {"keep": keep, "define": define, "where": where, "pure": pure}
    wanted = settings_from(PredictSettings, **asked, **settings)
    if out is None:
        return labelled_table(model, table, wanted, client)
    return run_predict(model, table, out, wanted, client)


def class_shares(
    model: "Labeller | str | Path", table: Any, *, client: "Client | None" = None, **settings: Any
) -> Any:
    """Estimate each class's true share of a table, whatever the mix in the training set.

    Parameters
    ----------
    model : Labeller or path
        A trained model.
    table : path, DataFrame, astropy Table or Arrow table
        It needs no labels. A warning is logged if its classes look unlike those in training.
    client : distributed.Client, optional
        A Dask cluster whose workers can see the table.
    **settings
        As for `predict`, such as `define` and `where`.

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
    from lupi_flows.predict.settings import PredictSettings
    from lupi_flows.python.calls import settings_from, shares_table

    return shares_table(model, table, settings_from(PredictSettings, **settings), client)


def suggest(
    model: "Labeller | str | Path",
    table: Any,
    count: int = 50,
    *,
    seed: int = 0,
    out: str | Path | None = None,
    **settings: Any,
) -> Any:
    """Choose the unlabelled rows that are most worth labelling next: uncertain, and varied.

    Parameters
    ----------
    model : Labeller or path
        A trained model.
    table : path, DataFrame, astropy Table or Arrow table
        Rows that have a label, or whose ID the model was trained on, are passed over.
    count : int, default=50
        How many to choose.
    seed : int, default=0
        Decides every random choice.
    out : str or path, optional
        Also write them here.
    **settings
        As for `predict`, such as `keep`, `define` and `where`.

    Returns
    -------
    DataFrame or astropy Table
        The most worthwhile first. The column row is each one's place in the table, from 0.

    Examples
    --------
    >>> import lupi, pandas as pd
    >>> table = pd.DataFrame({"x": range(30), "kind": ["low"] * 10 + [None] * 10 + ["high"] * 10})
    >>> model = lupi.train(table, label="kind", features=["x"]).model
    >>> bool(lupi.suggest(model, table, count=3)["row"].between(10, 19).all())
    True
    """
    from lupi_flows.predict.settings import PredictSettings
    from lupi_flows.python.calls import like_input, settings_from
    from lupi_flows.suggest.stage import run_suggest

    wanted = settings_from(PredictSettings, **settings)
    return like_input(table, *run_suggest(model, table, count, wanted, out, seed))


def read_table(path: str | Path, **options: Any) -> Any:
    r"""Read a whole table, in any format that lupi knows, as an astropy Table.

    Parameters
    ----------
    path : str or path
        A file, a folder of Parquet files, a HATS catalogue or one of lupi's catalogues.
    **options
        Fields of `ReadOptions`: `format`, `encoding`, `names`, `separator` and `header_line`.

    Returns
    -------
    astropy.table.Table
        With masks for missing values, and with units and descriptions.

    Examples
    --------
    >>> import lupi, pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "t.csv")
    ...     _ = file.write_text("id;g_r\n1;0,75\n2;0,5\n")
    ...     lupi.read_table(file)["g_r"].tolist()
    [0.75, 0.5]
    """
    from lupi_flows.intake.settings import TableSettings
    from lupi_flows.python.calls import settings_from, whole_table

    return whole_table(path, settings_from(TableSettings, reading=options))


def load_model(path: str | Path) -> "Labeller":
    """Open a model that this version of lupi, or an earlier one, saved.

    Parameters
    ----------
    path : str or path
        A model.lupi, or the folder that holds one.

    Returns
    -------
    Labeller

    Raises
    ------
    LupiError
        If there is no such file.
    lupi_core.ModelFileError
        If the file is foreign, damaged, or of a newer format.

    Examples
    --------
    >>> import lupi, pandas as pd, tempfile
    >>> table = pd.DataFrame({"x": range(20), "kind": ["low"] * 10 + ["high"] * 10})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = lupi.train(table, label="kind", features=["x"], out=folder)
    ...     lupi.load_model(folder).features
    ['x']
    """
    import lupi_core
    from lupi_flows.intake.models import model_file

    model: Labeller = lupi_core.load_model(model_file(path))
    return model
