"""What to expect of a model on a table, given how that differs from the labelled rows."""
