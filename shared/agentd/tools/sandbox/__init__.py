"""The sandbox that commands run in: what it shows, and how bubblewrap is told."""
