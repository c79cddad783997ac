"""What a study returns, at its public address."""

from lupi_flows.report.summary import Summary

__all__ = ["Summary"]
