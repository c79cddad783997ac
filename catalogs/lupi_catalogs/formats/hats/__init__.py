"""HATS catalogues."""
