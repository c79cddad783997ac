"""A simulated SkyServer on 127.0.0.1, for trying the pipeline and for testing it."""

from lupi_catalogs.sandbox.faults import FAULTS, Fault
from lupi_catalogs.sandbox.server import Request, Sandbox

__all__ = ["FAULTS", "Fault", "Request", "Sandbox"]
