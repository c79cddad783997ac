"""Tables that Python holds in memory."""
