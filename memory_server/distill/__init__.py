"""Having a language model turn finished conversations into a few memories. See docs/memory.md."""
