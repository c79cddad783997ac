"""Ways for privileged data to teach a classifier that will never see it."""

from lupi_core.teaching.basis import ExtendedGMLVQ, TransformedBasis
from lupi_core.teaching.distillation import Distilled
from lupi_core.teaching.transfer import KnowledgeTransfer

__all__ = ["Distilled", "ExtendedGMLVQ", "KnowledgeTransfer", "TransformedBasis"]
