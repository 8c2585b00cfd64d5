"""The local web page: rendered on the server, with no build step and no outside requests."""
