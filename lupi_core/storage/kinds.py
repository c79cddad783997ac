"""The only classes that a model file can name, and what is kept of each."""

import dataclasses
import inspect
from importlib import import_module
from typing import Any, NamedTuple

from lupi_core.storage.sklearn_checks import FITTED_CHECKS, WRAPPERS, check_wrapper

Values = dict[str, Any]

FORMAT_VERSION = 3

# Each kind's module is imported only when a file names it, so a kind may lie in any package. The
# names are part of the file format. A class whose fields change gets a class method
# `migrated(description, version)`, which takes what an older file holds and returns today's form.
KINDS: dict[str, str] = {
    "Calibrated": "lupi_core.model.calibration",
    "Classes": "lupi_flows.targets.classes",
    "ClassRecord": "lupi_flows.targets.classes",
    "ClassResponse": "lupi_core.evaluation.class_shares",
    "Decider": "lupi_core.model.decider",
    "Distilled": "lupi_core.teaching",
    "DSVMPlus": "lupi_core.svm",
    "Encoder": "lupi_core.soft.encoder",
    "ExtendedGMLVQ": "lupi_core.teaching",
    "Familiarity": "lupi_core.model.familiarity",
    "FrozenEstimator": "sklearn.frozen",
    "GLVQ": "lupi_core.lvq",
    "GMLVQ": "lupi_core.lvq",
    "GMLVQRegressor": "lupi_core.regression.estimator",
    "Grid": "lupi_core.shift.grid",
    "GRLVQ": "lupi_core.lvq",
    "Judgement": "lupi_core.model.contract",
    "KNeighborsClassifier": "sklearn.neighbors",
    "KnowledgeTransfer": "lupi_core.teaching",
    "Labeller": "lupi_flows.model.labeller",
    "LogisticRegression": "sklearn.linear_model",
    "LVQ1": "lupi_core.lvq",
    "MetricFusion": "lupi_core.metrics",
    "NearestNeighbours": "lupi_core.neighbours",
    "OracleSVM": "lupi_core.svm",
    "Photometry": "lupi_core.soft.photometry",
    "Pipeline": "sklearn.pipeline",
    "Portrait": "lupi_core.evaluation.explanation",
    "PrivilegedITML": "lupi_core.metrics",
    "PurityCurves": "lupi_core.evaluation.purity",
    "Quantity": "lupi_flows.targets.quantity",
    "Recipe": "lupi_catalogs.recipe.recipe",
    "Record": "lupi_core.shift.record",
    "Scaled": "lupi_core.model.scaled",
    "SMOClassifier": "lupi_core.svm",
    "SoftGMLVQ": "lupi_core.soft",
    "Standardiser": "lupi_core.model.scaling",
    "StandardScaler": "sklearn.preprocessing",
    "StoredSVC": "lupi_core.storage.stored_svc",
    "SVC": "sklearn.svm",
    "SVMPlus": "lupi_core.svm",
    "TaughtGMLVQ": "lupi_core.soft",
    "TransformedBasis": "lupi_core.teaching",
    "Votes": "lupi_flows.targets.votes",
    "Whitening": "lupi_core.metrics",
}


class ModelFileError(ValueError):
    """A model cannot be saved, or a file is not one that this version can load."""


class Description(NamedTuple):
    """An object's kind, its constructor's arguments and its fitted attributes."""

    kind: str
    parameters: Values
    state: Values


def _class_of(kind: str) -> Any:
    return getattr(import_module(KINDS[kind]), kind)


def describe(model: Any) -> Description:
    """Return what a file keeps of a model."""
    kind = type(model).__name__
    if kind not in KINDS or _class_of(kind) is not type(model):
        raise ModelFileError(
            f"a {kind} cannot be saved without pickle; these can: {', '.join(KINDS)}"
        )
    if kind == "SVC" and hasattr(model, "support_"):
        return describe(_class_of("StoredSVC").of(model))
    if hasattr(model, "model_dump"):
        return Description(kind, model.model_dump(), {})
    if dataclasses.is_dataclass(model):
        fields = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
        return Description(kind, fields, {})

    parameters = {}
    for name, declared in inspect.signature(type(model)).parameters.items():
        value = getattr(model, name)
        # scikit-learn retires parameters, so keep only those that were set.
        at_default = type(value) is type(declared.default) and value == declared.default
        if KINDS[kind].startswith("lupi_core") or not at_default:
            parameters[name] = value
    state = {name: value for name, value in vars(model).items() if _is_learned(name)}
    if kind == "KNeighborsClassifier" and state:
        # Its training rows are private. The file holds only those, and loading fits again.
        names = {name: state[name] for name in state.keys() & {"feature_names_in_"}}
        state = {"rows_": model._fit_X, "labels_": model.classes_[model._y], **names}
    return Description(kind, parameters, state)


def build(description: Description, version: int) -> Any:
    """Return the model that a description in some format stands for, checking what it learned."""
    if (kind := description.kind) not in KINDS:
        raise ModelFileError(f"the file holds a {kind!r}, which this lupi does not know")
    if version < FORMAT_VERSION and hasattr(_class_of(kind), "migrated"):
        description = _class_of(kind).migrated(description, version)
    _, parameters, state = description
    model = _class_of(kind)(**parameters)
    fitted = bool(state) or dataclasses.is_dataclass(model)
    if kind == "KNeighborsClassifier" and fitted:
        model.fit(state["rows_"], state["labels_"])
        state = {name: state[name] for name in state.keys() & {"feature_names_in_"}}
    for name, value in state.items():
        if not _is_learned(name) or kind in WRAPPERS:
            raise ValueError(f"{name} is not a fitted attribute of a {kind}")
        setattr(model, name, value)

    if kind in WRAPPERS:
        check_wrapper(model)
    elif fitted and kind in FITTED_CHECKS:
        FITTED_CHECKS[kind](model)
    elif fitted and hasattr(model, "check_fitted_arrays"):
        model.check_fitted_arrays()
    return model


def _is_learned(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
