"""Writing tables in the formats that astronomers publish."""
