"""The commands' options and help. Each command imports what it needs only when it runs."""
