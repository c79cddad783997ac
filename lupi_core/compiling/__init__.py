"""How hot loops are compiled and vectorised."""
