"""A study's settings, at their public address."""

from lupi_flows.stage_settings import StudySettings

__all__ = ["StudySettings"]
