"""Reading a finished study, at its public address."""

from lupi_flows.run.summary import read_summary

__all__ = ["read_summary"]
