"""Checks that the parts of a loaded `Labeller` agree. Each estimator has checked its own."""

from functools import cache
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from lupi_core.model.labeller import Labeller
from lupi_core.model.origin import Origin


def check_labeller(model: Labeller) -> None:
    _require_names("features", model.features, (str,))
    _require_names("classes", model.classes, (str, int))
    n_features, n_classes = len(model.features), len(model.classes)
    if not np.array_equal(model.classifier.classes_, np.arange(n_classes)):
        raise ValueError(f"the classifier does not have the model's {n_classes} classes")
    classifier_width = getattr(model.classifier, "n_features_in_", n_features)
    if not model.scaler.n_features_in_ == classifier_width == n_features:
        raise ValueError(f"the scaler or the classifier does not take {n_features} features")
    if model.raw is not hasattr(model.classifier, "probabilities_and_nearest"):
        raise ValueError("the model and its classifier disagree on who scales the features")
    if model.calibration is not None or not model.raw:
        _require("calibration", model.calibration, (n_classes + 1, n_classes))
    _require("class_values", model.class_values, (n_classes,), low=1e-300)
    _require("the training mean", model.familiarity.mean, (n_features,))
    _require("the training spread", model.spread, (n_features,), low=1e-300)
    _require("the whitening", model.familiarity.whitening, (n_features, n_features))
    _require("the familiar distance", np.asarray(model.familiarity.limit, float), (), low=0)
    _check_held_out_record(model, n_classes)
    _check_origin(model)


def _check_held_out_record(model: Labeller, n_classes: int) -> None:
    if (curves := model.purity) is not None:
        _require("the thresholds", curves.thresholds, (len(curves.thresholds) or 1,), 0, 1)
        for curve in (curves.purity, curves.least_purity, curves.completeness):
            _require("a purity curve", curve, (n_classes, len(curves.thresholds)), 0, 1)
    if (response := model.response) is not None:
        n_bins = min(response.edges.shape[-1] + 1, 100)
        _require("the class mix", response.mix, (n_classes,), 1e-300, 1)
        _require("the cells' edges", response.edges, (n_classes, n_bins - 1))
        _require("the cells' counts", response.counts, (n_classes, n_classes * n_bins), low=0)
    if (ids := model.trained_ids) is not None and (
        ids.ndim != 1 or ids.dtype.kind not in "iS" or (ids[1:] < ids[:-1]).any()
    ):
        raise ValueError("the training IDs are not a sorted list")


@cache
def _origin_type() -> TypeAdapter[Origin]:
    return TypeAdapter(Origin)


def _check_origin(model: Labeller) -> None:
    # A user may have built the model, with notes of their own as its origin.
    if isinstance(model.origin, dict) and "cleaning" not in model.origin:
        return
    try:
        origin = _origin_type().validate_python(model.origin, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ValueError(f"its origin is wrong at {place}: {first['msg'].lower()}") from None
    prototypes = origin["portrait"]["prototypes"] if origin["portrait"] else []
    if (
        len(origin["class_sizes"]) != len(model.classes)
        or any(len(span) != 2 for span in origin["cleaning"]["ranges"].values())
        or any(not 0 <= prototype["code"] < len(model.classes) for prototype in prototypes)
        or any(len(prototype["position"]) != len(model.features) for prototype in prototypes)
    ):
        raise ValueError("its origin does not describe this model")


def _require_names(what: str, names: Any, kinds: tuple[type, ...]) -> None:
    if not isinstance(names, list) or not any(all(type(n) is k for n in names) for k in kinds):
        raise ValueError(f"the {what} are not a list of names")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"the {what} are none, or not all different")


def _require(
    name: str, array: Any, shape: tuple[int, ...], low: float = -1e300, high: float = 1e300
) -> None:
    if not isinstance(array, np.ndarray) or array.dtype != np.float64 or array.shape != shape:
        raise ValueError(f"{name} must be numbers of shape {shape}")
    if not ((array >= low) & (array <= high)).all():
        raise ValueError(f"{name} holds a value that is not finite, or is out of range")
