"""A run's folder: its lock, its ledger and its summary."""
