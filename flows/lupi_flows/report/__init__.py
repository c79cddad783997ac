"""What a study found, in words, tables and figures."""

from lupi_flows.report.page import write_report

__all__ = ["write_report"]
