"""New runs that start from what an earlier run has stored."""
