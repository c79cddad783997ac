"""Metrics on the ordinary features, learned from privileged data."""

from lupi_core.metrics.base import Whitening
from lupi_core.metrics.bregman import itml
from lupi_core.metrics.fusion import MetricFusion
from lupi_core.metrics.precision import MetricWarning, precision_matrix
from lupi_core.metrics.privileged_itml import PrivilegedITML

__all__ = [
    "MetricFusion",
    "MetricWarning",
    "PrivilegedITML",
    "Whitening",
    "itml",
    "precision_matrix",
]
