"""What a study returns, at its public address."""

from lupi_flows.results.summary import Summary

__all__ = ["Summary"]
