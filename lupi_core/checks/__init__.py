"""What every estimator checks: its parameters, its input and its fitted attributes."""
