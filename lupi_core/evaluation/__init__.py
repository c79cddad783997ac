"""Scores, intervals, verdicts, and pure samples, from held-out predictions."""
