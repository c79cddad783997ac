"""Percentiles of the squared distances between all pairs of rows."""

from lupi_core.pairs.percentiles import pairwise_percentiles, sampled_percentiles

__all__ = ["pairwise_percentiles", "sampled_percentiles"]
