"""The learning protocol: a dataset and a variant in, held-out predictions out."""
