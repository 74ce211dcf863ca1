"""The built-in tools: files, searches and commands."""
