"""How a table's raw columns become features, labels and privileged columns."""
