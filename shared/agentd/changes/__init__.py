"""Saved work: copies of the files that a run can change, what it changed, and the way back."""
