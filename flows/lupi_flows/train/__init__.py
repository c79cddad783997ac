"""Training one model, with a held-out prediction for every labelled row."""
