"""Learning with privileged information: arrays in, arrays out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lupi_core.calibration import Calibrated
    from lupi_core.labeller import Labeller
    from lupi_core.lvq import GLVQ, GMLVQ, GRLVQ, LVQ1
    from lupi_core.metrics import MetricFusion, PrivilegedITML, Whitening, itml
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

_MODULES = (
    "pairs",
    "soft",
    "metrics",
    "lvq",
    "teaching",
    "calibration",
    "labeller",
    "svm",
    "storage",
)


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a worker that only counts pairs stays small.
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
