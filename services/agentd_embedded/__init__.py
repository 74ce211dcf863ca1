"""Embedded mode: a private Redis, a worker and a watcher for each run, started by the client."""
