"""The folder that training, a study or an evaluation leaves, and the summary in it."""
