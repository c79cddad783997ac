"""Tables of text, from CSV to the journals' fixed-width formats."""
