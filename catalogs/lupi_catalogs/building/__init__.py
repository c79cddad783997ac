"""Making, checking and remaking catalogue folders."""
