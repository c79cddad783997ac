"""Catalogues from any service that speaks the Table Access Protocol."""
