"""A regressor of the GMLVQ family, which gives each row a probability density."""
