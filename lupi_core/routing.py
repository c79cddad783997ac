"""Passing per-row metadata, such as privileged columns or weights, to whatever takes it."""

import inspect
from typing import Any, ClassVar

from sklearn import config_context


class RequestsPrivileged:
    """Mixin: under scikit-learn's metadata routing, `fit` gets `privileged` without asking."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"privileged": True}


class PassesMetadata(RequestsPrivileged):
    """Mixin for a meta-estimator whose `fit` hands `**metadata` on to its parts.

    Whether it takes an item depends on those parts, so it answers by `takes_metadata(name)`.
    """

    __metadata_request__fit: ClassVar[dict[str, None]] = {
        "sample_weight": None,
        "shares": None,
        "groups": None,
    }


def takes(estimator: Any, name: str) -> bool:
    """Say whether an estimator, or anything inside it, takes an item of metadata in `fit`.

    Parameters
    ----------
    estimator : estimator
        Any estimator. Pipelines, searches and lupi's meta-estimators are looked into. A pipeline
        takes `sample_weight` only if its last step does, and a search takes `groups` if its
        splitter does. A `FrozenEstimator` accepts, and ignores, what its estimator takes.
    name : str
        Such as "privileged", "sample_weight", "shares" or "groups".

    Returns
    -------
    bool
        Whether `fit_with` can deliver the item.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from lupi_core import SVMPlus
    >>> model = make_pipeline(StandardScaler(), SVMPlus())
    >>> takes(model, "privileged"), takes(model, "sample_weight")
    (True, False)
    """
    return bool(_keywords(estimator, name))


def fit_with(estimator: Any, X: Any, y: Any, **metadata: Any) -> Any:
    """Fit an estimator, passing each item of metadata to whatever inside it takes that item.

    Parameters
    ----------
    estimator : estimator
        Any estimator; see `takes`. It is fitted in place.
    X : array-like of shape (n_rows, n_features)
        The training rows.
    y : array-like of shape (n_rows,) or None
        Their classes.
    **metadata : array-like with n_rows rows, or None
        Such as `privileged`, `sample_weight`, `shares` and `groups`. None is left out.

    Returns
    -------
    estimator
        The fitted estimator.

    Raises
    ------
    ValueError
        If nothing takes one of the items.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from lupi_core import SVMPlus
    >>> X, y, Z = [[0], [1], [8], [9]], [0, 0, 1, 1], [[0], [2], [3], [1]]
    >>> model = fit_with(make_pipeline(StandardScaler(), SVMPlus()), X, y, privileged=Z)
    >>> model[-1].privileged_vectors_.shape
    (4, 1)
    """
    arguments = {
        keyword: value
        for name, value in require_taken(estimator, metadata).items()
        for keyword in _keywords(estimator, name)
    }
    # The step__name keywords are those of scikit-learn without its own routing.
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **arguments)


def require_taken(estimator: Any, metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the items that are not None. Raises ValueError if one would be dropped."""
    given = {name: value for name, value in metadata.items() if value is not None}
    for name in given:
        if not takes(estimator, name):
            shown = " ".join(repr(estimator).split())
            raise ValueError(f"{name} was given, but {shown} does not take it; leave it out")
    return given


def taken_by(estimator: Any, metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the items that one part of a meta-estimator takes."""
    return {name: value for name, value in metadata.items() if takes(estimator, name)}


def _keywords(estimator: Any, name: str) -> list[str]:
    """Return the keywords of `estimator.fit` that deliver an item."""
    if not hasattr(estimator, "fit"):  # a pipeline's "passthrough"
        return []
    # By name, so as not to import what the caller does not use.
    ancestors = {kind.__name__ for kind in type(estimator).__mro__}
    if "FrozenEstimator" in ancestors:
        return [name] if takes(estimator.estimator, name) else []
    if "Pipeline" in ancestors:
        if name == "sample_weight" and not takes(estimator.steps[-1][1], name):
            return []
        steps = estimator.steps
        return [f"{step}__{keyword}" for step, part in steps for keyword in _keywords(part, name)]
    if hasattr(estimator, "takes_metadata"):
        return [name] if estimator.takes_metadata(name) else []
    if name in inspect.signature(estimator.fit).parameters:
        return [name]
    if hasattr(estimator, "cv") and hasattr(estimator, "estimator"):
        return _search_keywords(estimator, name)
    return []


def _search_keywords(search: Any, name: str) -> list[str]:
    keywords = _keywords(search.estimator, name)
    if name != "groups":
        return keywords
    # A search keeps the plain keyword for its splitter, and does not pass it on.
    routing = getattr(search.cv, "get_metadata_routing", None)
    splits_by_group = routing is not None and routing().consumes("split", [name])
    passed_on = [keyword for keyword in keywords if keyword != name]
    return [name, *passed_on] if splits_by_group else passed_on
