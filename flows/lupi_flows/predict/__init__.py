"""Labelling tables of any size with a saved model."""
