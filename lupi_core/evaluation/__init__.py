"""Scores, intervals, verdicts, pure samples and class shares, from held-out predictions."""
