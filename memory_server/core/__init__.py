"""The rules about memories, the same for every front end and every engine."""
