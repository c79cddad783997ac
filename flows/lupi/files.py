"""Opening tables and models."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from lupi_catalogs import ReadOptions
from lupi_flows.options import settings_from
from lupi_flows.python.calls import whole_table
from lupi_flows.python.keywords import keywords_of

if TYPE_CHECKING:
    from lupi_flows.model.labeller import Labeller


@keywords_of(ReadOptions)
def read_table(path: str | Path, **settings: Any) -> Any:
    r"""Read a whole table, in any format that lupi knows, as an astropy Table.

    Parameters
    ----------
    path : str or path
        A file, a folder of Parquet files, a HATS catalogue or one of lupi's catalogues.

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
    return whole_table(path, settings_from(ReadOptions, **settings))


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
    from lupi_flows.model.opening import model_file

    model: Labeller = lupi_core.load_model(model_file(path))
    return model
