"""One module for each client, holding all that is known of it. Start with protocol.py."""
