"""What actors may not read or change in a workspace, although their `files` cover it."""
