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

from importlib.metadata import version

import lazy_loader

__version__ = version("lupi")
# The names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
