"""Reading a finished study, at its public address."""

from lupi_flows.report.summary import read_summary

__all__ = ["read_summary"]
