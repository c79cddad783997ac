"""Prototype classifiers."""

from lupi_core.lvq.gmlvq import GMLVQ
from lupi_core.lvq.simpler import GLVQ, GRLVQ, LVQ1

__all__ = ["GLVQ", "GMLVQ", "GRLVQ", "LVQ1"]
