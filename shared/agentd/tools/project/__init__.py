"""What a project has written down for its agents: instructions and skills."""
