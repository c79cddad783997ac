"""The report's tables. Each is defined once, for the page, for CSV and for LaTeX."""
