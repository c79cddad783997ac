"""The contract that every table meets, and its columns, IDs and positions."""
