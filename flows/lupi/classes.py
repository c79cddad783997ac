"""The classes that the functions take, return and raise."""

from lupi_catalogs import CatalogError as CatalogError
from lupi_core.protocol.variant import Variant as Variant
from lupi_flows.errors import LupiError as LupiError
from lupi_flows.model.labeller import Labeller as Labeller
from lupi_flows.predict.tally import Labelled as Labelled
from lupi_flows.python.result import Result as Result
from lupi_flows.report.summary import Summary as Summary
