"""From a user's table to the rows that a model is trained or scored on."""
