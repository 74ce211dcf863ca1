"""Private copies of a workspace: taking one, merging it, and committing it to a branch."""
