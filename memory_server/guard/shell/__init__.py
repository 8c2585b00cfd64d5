"""What a shell command would run and change. Nothing here runs anything."""
