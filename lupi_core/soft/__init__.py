"""A probabilistic local GMLVQ that needs no options. Predicting with it does not import numba."""

from lupi_core.soft.estimator import SoftGMLVQ
from lupi_core.soft.taught import TaughtGMLVQ

__all__ = ["SoftGMLVQ", "TaughtGMLVQ"]
