"""Memories that a team keeps in the repository, under .memory/."""
