"""Asking SkyServer, and keeping only the replies that are whole."""
