"""The tree and the events, drawn for people."""
