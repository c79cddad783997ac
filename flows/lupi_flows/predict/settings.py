"""The settings of labelling, at their public address."""

from lupi_flows.stage_settings import PredictSettings

__all__ = ["PredictSettings"]
