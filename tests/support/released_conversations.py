"""conversations.db as the release writes it."""


def create_released_tables(connection):
    connection.executescript("""
        CREATE TABLE conversations (id TEXT PRIMARY KEY, project TEXT, client TEXT, at TEXT, state TEXT);
        CREATE TABLE records (conversation TEXT, at TEXT, kind TEXT, occasion TEXT, text TEXT);
        CREATE INDEX records_by_conversation ON records (conversation, kind);
        CREATE TABLE last_known (place TEXT PRIMARY KEY, rules TEXT);""")
