"""Galaxy classifiers that are taught by spectra, and then need photometry alone.

A table is a path, a pandas DataFrame, an astropy Table or an Arrow table. One comes back as a
DataFrame if one went in, and otherwise as an astropy Table. Work runs in this process unless a
Dask `client` is given.

Examples
--------
>>> import lupi, pandas as pd
>>> table = pd.DataFrame({"x": range(20), "kind": ["low"] * 10 + ["high"] * 10})
>>> model = lupi.train(table, label="kind", features=["x"]).model
>>> lupi.predict(model, table)["label"][[0, 19]].tolist()
['low', 'high']
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from lupi.labelling import class_shares, load_model, predict, read_table, suggest
from lupi.learning import evaluate, study, train

if TYPE_CHECKING:
    from lupi_catalogs import CatalogError
    from lupi_core import Labeller
    from lupi_core.protocol.variant import Variant
    from lupi_flows.errors import LupiError
    from lupi_flows.predict.tally import Labelled
    from lupi_flows.python.result import Result
    from lupi_flows.run.summary import Summary

__version__ = version("lupi")
__all__ = [
    "CatalogError",
    "Labelled",
    "Labeller",
    "LupiError",
    "Result",
    "Summary",
    "Variant",
    "class_shares",
    "evaluate",
    "load_model",
    "predict",
    "read_table",
    "study",
    "suggest",
    "train",
]

# Imported on first use, like all that the functions compute with, so that `import lupi` is quick.
_TYPES = {
    "CatalogError": "lupi_catalogs",
    "Labelled": "lupi_flows.predict.tally",
    "Labeller": "lupi_core",
    "LupiError": "lupi_flows.errors",
    "Result": "lupi_flows.python.result",
    "Summary": "lupi_flows.run.summary",
    "Variant": "lupi_core.protocol.variant",
}


def __getattr__(name: str) -> Any:
    if name not in _TYPES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_TYPES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
