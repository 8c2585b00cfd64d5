"""Deciding whether a command or an edit breaks a rule."""
