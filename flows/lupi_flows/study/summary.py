"""What a study returns, at its public address."""

from lupi_flows.run.summary import Summary

__all__ = ["Summary"]
