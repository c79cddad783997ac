"""Exact nearest neighbours."""

from lupi_core.neighbours.classifier import NearestNeighbours

__all__ = ["NearestNeighbours"]
