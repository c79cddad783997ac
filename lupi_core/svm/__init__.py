"""Support vector machines that learn from privileged data, and the plain one they extend."""

from lupi_core.svm.deviation import DSVMPlus
from lupi_core.svm.plain import OracleSVM, SMOClassifier
from lupi_core.svm.plus import SVMPlus

__all__ = ["DSVMPlus", "OracleSVM", "SMOClassifier", "SVMPlus"]
