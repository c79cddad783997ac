"""The columns of an SDSS catalogue."""
