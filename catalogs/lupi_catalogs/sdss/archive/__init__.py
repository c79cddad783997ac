"""Asking SkyServer."""
