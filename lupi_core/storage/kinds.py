"""The only classes that a model file can name, and what is kept of each."""

import dataclasses
import inspect
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from lupi_core.calibration import Calibrated
from lupi_core.labeller import Familiarity, Labeller
from lupi_core.lvq import GLVQ, GMLVQ, GRLVQ, LVQ1
from lupi_core.metrics import MetricFusion, PrivilegedITML, Whitening
from lupi_core.scaling import Standardiser
from lupi_core.soft import SoftGMLVQ, TaughtGMLVQ
from lupi_core.storage.stored_svc import StoredSVC
from lupi_core.svm import DSVMPlus, OracleSVM, SMOClassifier, SVMPlus
from lupi_core.teaching import Distilled, ExtendedGMLVQ, KnowledgeTransfer, TransformedBasis

Values = dict[str, Any]

# These names are part of the file format: a class that is renamed must keep its name here.
KINDS: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(GLVQ, GMLVQ, GRLVQ, LVQ1, DSVMPlus, OracleSVM, SMOClassifier, SVMPlus, StoredSVC),
        *(MetricFusion, PrivilegedITML, Whitening, KnowledgeTransfer, Standardiser),
        *(Distilled, ExtendedGMLVQ, TransformedBasis, Calibrated, Familiarity, Labeller),
        *(SoftGMLVQ, TaughtGMLVQ),
        *(FrozenEstimator, KNeighborsClassifier, LogisticRegression, Pipeline, StandardScaler, SVC),
    )
}


class ModelFileError(ValueError):
    """A model cannot be saved, or a file is not one that this version can load."""


def describe(model: Any) -> tuple[str, Values, Values]:
    """Return a model's kind, its constructor's arguments and what it has learned."""
    kind = type(model)
    if KINDS.get(kind.__name__) is not kind:
        raise ModelFileError(
            f"a {kind.__name__} cannot be saved without pickle; these can: {', '.join(KINDS)}"
        )
    if kind is SVC and hasattr(model, "support_"):
        return describe(StoredSVC.of(model))
    if dataclasses.is_dataclass(model):
        return (
            kind.__name__,
            {f.name: getattr(model, f.name) for f in dataclasses.fields(model)},
            {},
        )

    parameters = {}
    for name, declared in inspect.signature(kind).parameters.items():
        value = getattr(model, name)
        # scikit-learn retires parameters, so keep only those that were set.
        at_default = type(value) is type(declared.default) and value == declared.default
        if kind.__module__.startswith("lupi_core") or not at_default:
            parameters[name] = value
    state = {name: value for name, value in vars(model).items() if _is_learned(name)}
    if kind is KNeighborsClassifier and state:
        # It has no public way to its rows. The file holds just them, and loading fits again.
        names = {name: state[name] for name in state.keys() & {"feature_names_in_"}}
        state = {"rows_": model._fit_X, "labels_": model.classes_[model._y], **names}
    return kind.__name__, parameters, state


def build(kind: str, parameters: Values, state: Values) -> Any:
    if kind not in KINDS:
        raise ModelFileError(f"the file holds a {kind!r}, which this lupi does not know")
    model = KINDS[kind](**parameters)
    if isinstance(model, KNeighborsClassifier) and state:
        model.fit(state.pop("rows_"), state.pop("labels_"))
    for name, value in state.items():
        if not _is_learned(name):
            raise ValueError(f"{name} is not a fitted attribute")
        setattr(model, name, value)
    return model


def _is_learned(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
