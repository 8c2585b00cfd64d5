"""Finding memories: one pipeline for every caller."""
