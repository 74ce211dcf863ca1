"""Following a run at a terminal or in a log."""
