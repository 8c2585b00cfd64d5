"""The hook front end. `client` runs on every tool call, so nothing may be imported here."""
