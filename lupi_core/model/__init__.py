"""A finished model, and the parts that it is built from."""
