"""Upkeep: fading, merging and the rest of what keeps a store small and true."""
