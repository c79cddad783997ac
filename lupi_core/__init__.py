"""Learning with privileged information: arrays in, arrays out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lupi_core.lvq import GLVQ, GMLVQ, GRLVQ, LVQ1
    from lupi_core.metrics import MetricFusion, PrivilegedITML, Whitening, itml
    from lupi_core.model.calibration import Calibrated
    from lupi_core.model.labeller import Labeller
    from lupi_core.neighbours import NearestNeighbours
    from lupi_core.pairs import pairwise_percentiles, sampled_percentiles
    from lupi_core.soft import SoftGMLVQ, TaughtGMLVQ
    from lupi_core.storage import ModelFileError, load_model, save_model
    from lupi_core.svm import DSVMPlus, OracleSVM, SMOClassifier, SVMPlus
    from lupi_core.teaching import Distilled, ExtendedGMLVQ, KnowledgeTransfer, TransformedBasis

__all__ = [
    "GLVQ",
    "GMLVQ",
    "GRLVQ",
    "LVQ1",
    "Calibrated",
    "DSVMPlus",
    "Distilled",
    "ExtendedGMLVQ",
    "KnowledgeTransfer",
    "Labeller",
    "MetricFusion",
    "ModelFileError",
    "NearestNeighbours",
    "OracleSVM",
    "PrivilegedITML",
    "SMOClassifier",
    "SVMPlus",
    "SoftGMLVQ",
    "TaughtGMLVQ",
    "TransformedBasis",
    "Whitening",
    "itml",
    "load_model",
    "pairwise_percentiles",
    "sampled_percentiles",
    "save_model",
]

# Each name's module is imported on first use, so that a command loads only what it needs.
_MODULES = {
    "Calibrated": "model.calibration",
    "Distilled": "teaching",
    "DSVMPlus": "svm",
    "ExtendedGMLVQ": "teaching",
    "GLVQ": "lvq",
    "GMLVQ": "lvq",
    "GRLVQ": "lvq",
    "itml": "metrics",
    "KnowledgeTransfer": "teaching",
    "Labeller": "model.labeller",
    "load_model": "storage",
    "LVQ1": "lvq",
    "MetricFusion": "metrics",
    "ModelFileError": "storage",
    "NearestNeighbours": "neighbours",
    "OracleSVM": "svm",
    "pairwise_percentiles": "pairs",
    "PrivilegedITML": "metrics",
    "sampled_percentiles": "pairs",
    "save_model": "storage",
    "SMOClassifier": "svm",
    "SoftGMLVQ": "soft",
    "SVMPlus": "svm",
    "TaughtGMLVQ": "soft",
    "TransformedBasis": "teaching",
    "Whitening": "metrics",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
