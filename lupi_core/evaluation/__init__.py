"""The protocol of a study: splits, search, scores and paired tests."""
