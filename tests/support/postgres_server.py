"""A throwaway PostgreSQL on loopback, from the programs on PATH."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

PASSWORD = "Throwaway-pw-71"


class Server:
    def __init__(self, folder):
        self.data, self.databases = Path(folder, "data"), 0
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        secret = Path(folder, "password")
        secret.write_text(PASSWORD)
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        self._run(
            "initdb", "-U", "admin", "-E", "UTF8", "-A", "scram-sha-256", "--pwfile", secret, "--no-sync"
        )
        options = f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nshared_buffers = 512MB\n"
        with (self.data / "postgresql.conf").open("a") as config:
            config.write(options)

    def _run(self, program, *arguments):
        user = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses to run as root.
        command = [shutil.which(program) or program, "-D", self.data, *arguments]
        subprocess.run(
            command,
            cwd=self.data.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            check=True,
            **user,
        )

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self.data.with_name("log"))

    def crash(self):
        """Without a checkpoint, so the next start must recover from the log."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def url(self, database, user="admin"):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def sql(self, url, statement):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        self.databases += 1
        self.sql(self.url("postgres"), f"CREATE DATABASE memory{self.databases}")
        return self.url(f"memory{self.databases}")


@contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory(prefix="memserver-pg-") as folder:
        server = Server(folder)
        server.start()
        try:
            yield server
        finally:
            server.crash()
