"""Registering the server in each client."""
