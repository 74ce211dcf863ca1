"""Embedded mode: a private Redis, a worker and a watcher, started by the client."""
