"""What scheduled runs keep between them: the published model, and the tables already labelled."""
