"""The second tier of memory: earlier conversations and commits, which are kept without anyone asking."""
