"""Percentiles of pair distances, out of core."""
