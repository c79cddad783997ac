"""What is true of a table whose rows are unlike the labelled ones."""
