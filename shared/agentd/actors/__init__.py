"""The vocabulary of the runtime: pure data and pure decisions, with no I/O."""
