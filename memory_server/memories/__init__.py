"""Storing and changing memories: remember, correct, forget, purge, fading, staleness and undo."""
