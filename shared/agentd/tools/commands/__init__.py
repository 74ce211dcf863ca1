"""Running a command, as a tool call or as a `shell` step."""
