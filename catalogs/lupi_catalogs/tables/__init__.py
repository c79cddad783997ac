"""Reading and cleaning the tables that users bring."""
