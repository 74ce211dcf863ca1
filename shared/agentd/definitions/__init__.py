"""Task, workflow and script files: read, checked, and compiled into blueprints."""
