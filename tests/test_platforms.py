"""What other platforms bring: an older SQLite, and Windows' ways with dead servers and dead parents."""

import json
import os
import socket
import subprocess
import time
from contextlib import closing, suppress

import psutil
import pytest
from support.harness import told

from memory_server.store import checkpoints
from memory_server.store.conversations import ConversationStore
from memory_server.store.driver import sqlite
from memory_server.store.sqlite import SqliteEngine


def pretend(monkeypatch, version):
    monkeypatch.setattr(sqlite, "sqlite_version", version)
    monkeypatch.setattr(sqlite, "sqlite_version_info", tuple(map(int, version.split("."))))


def test_the_version_of_sqlite_decides_and_doctor_says_so(box, monkeypatch):
    racing = ["3.44.5", "3.45.9", "3.50.4", "3.50.6", "3.51.2"]
    for version in (*racing, "3.44.6", "3.50.7", "3.51.3", "3.53.0"):
        pretend(monkeypatch, version)
        assert checkpoints.has_race() == (version in racing), version
    for version in ("3.50.4", "3.51.3"):
        pretend(monkeypatch, version)
        (said,) = [each["message"] for each in box.json("doctor")["checks"] if each["subject"] == "sqlite"]
        assert said.startswith(version) and ("WAL-reset" in said) == (version in racing)


@pytest.mark.parametrize("name", ["memory.db", "conversations.db"])
def test_an_older_sqlite_makes_checkpoints_only_under_the_write_lock(box, monkeypatch, name):
    pretend(monkeypatch, "3.50.4")
    path, log, real, locked = box.home / name, box.home / f"{name}-wal", sqlite.connect, []

    def note(statement):
        if "wal_checkpoint" in statement:
            with closing(real(path, timeout=0, isolation_level=None)) as other:
                locked.append(True)
                with suppress(sqlite.OperationalError):
                    other.execute("BEGIN IMMEDIATE")
                    locked[-1] = False

    def traced(*arguments, **options):
        connection = real(*arguments, **options)
        connection.set_trace_callback(note)
        return connection

    monkeypatch.setattr(sqlite, "connect", traced)
    store = SqliteEngine(box.home) if name == "memory.db" else ConversationStore(box.home)

    def write(statement):
        with store.writing(None, False, 5) if name == "memory.db" else store.open(write=True) as opened:
            driver = getattr(opened, "_connection", opened).driver
            assert driver.execute("PRAGMA wal_autocheckpoint").fetchall() == [(0,)]
            driver.execute(statement)

    with closing(store):
        write("CREATE TABLE filler (text, padding)")
        for _ in range(14):
            write("INSERT INTO filler VALUES ('quokka', zeroblob(1000000))")
            assert log.stat().st_size < 6_000_000
        assert path.stat().st_size > 8_000_000 and b"quokka" in log.read_bytes()
        write("DELETE FROM filler")
        store.scrub()
        assert b"quokka" not in box.stored_bytes() and log.stat().st_size < 10_000
    assert locked and all(locked)


def endpoints(box):
    return [path for path in box.home.glob("run/*@*") if path.suffix != ".sock"]


@pytest.mark.full
def test_a_silent_endpoint_is_removed_only_once_its_server_is_dead(box):
    box.add("Use pnpm.", "--forbid-command", "npm")
    npm = json.dumps(box.event("PreToolUse", tool_name="Bash", tool_input={"command": "npm ci"}))
    others = set(psutil.Process().children())
    # A port that neither answers nor refuses, as a closed one on Windows does for two seconds.
    with socket.create_server(("127.0.0.1", 0)) as silent, box.serving():
        (server,), (endpoint,) = set(psutil.Process().children()) - others, endpoints(box)
        endpoint.write_text(f"a b {silent.getsockname()[1]}")
        assert told(box.run("hook", input=npm).stdout)[0] == "deny" and endpoint.exists()
        server.kill()
        server.wait(20)
        assert told(box.run("hook", input=npm).stdout)[0] == "deny"
        assert os.listdir(box.home / "run") == []


@pytest.mark.full
def test_a_new_server_removes_what_dead_ones_left_and_spares_earlier_releases(box):
    (run := box.home / "run").mkdir()
    for name in ("dead.lock", "dead@0.0.1.sock", "earlier@0.0.1.sock"):
        (run / name).touch()
    with box.serving():
        pass
    assert os.listdir(run) == ["earlier@0.0.1.sock"]


#: A server whose parent's number never changes, behind launchers that pass their command on and wait.
AS_ON_WINDOWS = """
import os, subprocess, sys
if launchers := int(os.environ["LAUNCHERS"]):
    sys.exit(subprocess.call(sys.orig_argv, env=os.environ | {"LAUNCHERS": str(launchers - 1)}))
os.getppid = lambda parent=os.getppid(): parent
from memory_server.entry import main
main()
"""
STARTS_ANOTHER = "import subprocess, sys; subprocess.call([sys.executable, '-c', *sys.argv[1:]])"


@pytest.mark.full
@pytest.mark.parametrize("launchers", [0, 2])
def test_the_server_leaves_when_its_client_dies_though_stdin_stays_open(box, launchers):
    box.env["LAUNCHERS"] = str(launchers)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with box.popen(STARTS_ANOTHER, STARTS_ANOTHER, AS_ON_WINDOWS, "serve", **pipes) as shell:

        def answers():
            print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}), file=shell.stdin, flush=True)
            return "result" in shell.stdout.readline()

        assert answers()
        client, *_, server = psutil.Process(shell.pid).children(recursive=True)
        # Whoever started the client does not count.
        shell.kill()
        assert not ends(server, 1.5) and answers()
        client.kill()
        assert ends(server, 20)


def ends(process, seconds):
    deadline = time.monotonic() + seconds
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
    return True
