"""The model: a recipe, a target, a fitted estimator and a record of held-out rows."""
