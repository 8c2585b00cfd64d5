"""`memserver hook`: hand the event to a running server, or else handle it here.

This is the start-up cost of every tool call, so it imports only what the interpreter has built in.
"""

import _socket
import _thread
import os
import sys
import time

from memory_server import __version__
from memory_server.system.home import home_folder

MAX_EVENT = 32_000_000
#: The variables that travel with an event.
PREFIXES = ("MEMORY_SERVER_", "CLAUDE_PROJECT_DIR", "CURSOR_PROJECT_DIR")
_GREETING_SECONDS = 0.3
_STALL_SECONDS = 1.6
_LAST_SECONDS = 4.5


def _receive(channel: _socket.socket, most: int) -> bytes:
    data = b""
    while len(data) < most and (chunk := channel.recv(min(most - len(data), 65_536))):
        data += chunk
    return data


def _ask(endpoint: str, request: bytes) -> bytes | None:
    """The server's answer, or None if it is gone, stopped, or runs with another store or model."""
    with open(endpoint, "rb") as file:
        ours, theirs, address = file.read().split(b" ", 2)
    channel = _socket.socket(_socket.AF_INET if address.isdigit() else _socket.AF_UNIX)
    try:
        channel.settimeout(_GREETING_SECONDS)
        channel.connect(("127.0.0.1", int(address)) if address.isdigit() else address)
        # Each side proves that it can read the owner-only file before anything private is sent.
        channel.sendall(ours)
        if _receive(channel, len(theirs)) != theirs:
            return None
        channel.settimeout(None)
        channel.sendall(request)
        channel.shutdown(_socket.SHUT_WR)
        answer = _receive(channel, MAX_EVENT)
        return answer[1:] if answer.startswith(b"+") else None
    except (ConnectionRefusedError, FileNotFoundError):
        os.unlink(endpoint)
        os.unlink(endpoint + ".sock")
        return None
    finally:
        channel.close()


def _ask_servers(home: str, event: bytes) -> bytes | None:
    variables = [f"{name}={value}" for name, value in os.environ.items() if name.startswith(PREFIXES)]
    request = "\0".join([f"cwd={os.getcwd()}", *variables]).encode("utf-8", "replace") + b"\0\0" + event
    folder, started = os.path.join(home, "run"), time.monotonic()
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if name.endswith(f"@{__version__}") and time.monotonic() - started < _GREETING_SECONDS:
            try:
                if (answer := _ask(os.path.join(folder, name), request)) is not None:
                    return answer
            except (OSError, ValueError):
                continue
    return None


def main() -> None:
    """Always exits 0: any other way out could block the user's prompt or tool call."""
    home, event, leaving = home_folder(), b"", _thread.allocate_lock()

    def leave(answer: bytes, fault: BaseException | str | None = None) -> None:
        leaving.acquire()
        try:
            # Cursor takes anything but JSON from a permission hook as a refusal.
            sys.stdout.buffer.write(answer or (b"{}" if b'"cursor_version"' in event else b""))
            sys.stdout.buffer.flush()
            if fault:
                from pathlib import Path

                from memory_server.system.fault_log import describe, log_fault

                log_fault(Path(home), f"hook: {fault if isinstance(fault, str) else describe(fault)}")
        finally:
            os._exit(0)

    def watch() -> None:
        """Waiting ends early. Work on a slow machine gets longer, since giving up would drop the guard."""
        started = time.monotonic()
        time.sleep(_STALL_SECONDS)
        while time.monotonic() - started < _LAST_SECONDS:
            used = time.process_time()
            time.sleep(0.15)
            if time.process_time() - used < 0.005:
                break
        leave(b"", "gave up waiting for the event, the server or the store")

    try:
        _thread.start_new_thread(watch, ())
        event = sys.stdin.buffer.read(MAX_EVENT + 1)
        if len(event) > MAX_EVENT:
            leave(b"", f"the event is over {MAX_EVENT:,} bytes")
        answer = _ask_servers(home, event)
        if answer is None:
            from memory_server.hooks.local import answer_here

            answer = answer_here(event)
        leave(answer)
    except BaseException as error:  # noqa: BLE001 - the front end's edge
        leave(b"", error)
