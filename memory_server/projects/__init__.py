"""Which project a folder belongs to, and splitting and joining projects."""
