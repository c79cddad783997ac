"""Scoring a saved model on another table."""
