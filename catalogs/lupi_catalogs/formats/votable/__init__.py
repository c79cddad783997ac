"""VOTables."""
