"""Calling a model under the cost limit."""
