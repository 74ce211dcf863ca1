"""The `agentd` command: thin commands over the client, and embedded mode."""
