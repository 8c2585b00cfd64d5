"""The command line. Modules here import the core inside each command, so that --help stays quick."""
