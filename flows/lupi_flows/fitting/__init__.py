"""Folds, fits and held-out predictions, which the stages share."""
