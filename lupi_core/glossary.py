"""The parameters that many public functions share, each described once."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_GLOSSARY = """
X : array-like of shape (n_rows, n_features)
    The training rows.
y : array-like of shape (n_rows,)
    Their classes.
privileged : array-like of shape (n_rows, n_privileged), default=None
    Columns for training only. A row with a NaN or a masked value has none.
sample_weight : array-like of shape (n_rows,), default=None
    How many observations each row counts as: a weight of 2 is the same as giving it twice.
shares : array-like of shape (n_rows, n_classes), default=None
    Shares of the votes, summing to 1 in each labelled row, to learn in place of `y`. The
    classes are then 0 to n_classes - 1.
groups : array-like of shape (n_rows,), default=None
    Rows of one group stay on one side of the inner validation.
points : NumPy or Dask array of shape (n_rows, n_features)
    The rows, all finite.
q : float or array-like of float
    The percentiles, from 0 to 100. All are served by the same passes.
metric : array-like of shape (n_features, n_features), default=None
    The matrix M in (a - b)' M (a - b). None is Euclidean.
client : distributed.Client, default=None
    Whose workers read the rows. None works in the calling thread, even if a default client exists.
progress : callable, default=None
    Called with the name of a step, the tasks done and the tasks in all.
"""
_HEADING = "Parameters\n----------\n"


def documented(function: Function, glossary: str = _GLOSSARY) -> Function:
    """Describe, from a glossary, the parameters that a function's docstring does not."""
    opening, *sections = re.split(r"\n\n(?=.+\n-{3,}\n)", inspect.getdoc(function) or "")
    own = sections.pop(0) if sections and sections[0].startswith(_HEADING) else ""
    found = re.finditer(r"^\**(\w+) : .*(?:\n    .*)*", f"{glossary}\n{own}", re.MULTILINE)
    entries = {entry[1]: entry[0] for entry in found}
    names = inspect.signature(function).parameters
    sections.insert(0, _HEADING + "\n".join(entries[name] for name in names if name in entries))
    if function.__name__ == "fit":
        sections.append("Returns\n-------\nself\n    The fitted estimator.")
    function.__doc__ = "\n\n".join([opening, *sections]) + "\n"
    return function
