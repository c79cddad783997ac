"""What makes any estimator fit to be a model: raw inputs in, and a `Judgement` out."""
