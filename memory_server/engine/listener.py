"""The engine's process: being the only one, accepting its owner's connections, and leaving after the last."""

import gc
import hmac
import os
import secrets
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from memory_server.engine import protocol
from memory_server.system.fault_log import log_fault
from memory_server.system.files import private_folder, replace_file

if TYPE_CHECKING:
    from memory_server.engine.service import Service

#: It stays so long after its last client, since a restarted client or the next hook often follows.
_LINGER_SECONDS = 10
_CHECK_SECONDS, _GREETING_SECONDS, _CLOSING_SECONDS = 0.25, 5, 1
_MAX_SOCKET_PATH = 100


class Listener:
    """Creating one makes it reachable. Raises `Timeout` if the home folder has an engine already."""

    def __init__(self, home: str, cleanup: ExitStack) -> None:
        self._home, self._endpoint = home, Path(protocol.endpoint(home))
        private_folder(self._endpoint.parent)
        cleanup.enter_context(FileLock(f"{self._endpoint}.lock", mode=0o600).acquire(blocking=False))
        self._theirs, self._ours = secrets.token_hex(16).encode(), secrets.token_hex(16).encode()
        self._socket, address = _listen(self._endpoint)
        self._published = b" ".join([self._theirs, self._ours, address])
        replace_file(self._endpoint, self._published, private=True)
        cleanup.callback(self._withdraw)
        self._loaded: Service | None = None
        self._loading, self._counting = threading.Lock(), threading.Lock()
        self._clients, self._idle_since, self._is_leaving = 0, time.monotonic(), False

    def run(self) -> None:
        """Serve until no client has been there for a while."""
        threading.Thread(target=self._accept, daemon=True).start()
        while not self._is_leaving:
            time.sleep(_CHECK_SECONDS)
            with self._counting:
                has_lingered = time.monotonic() - self._idle_since > _LINGER_SECONDS
                self._is_leaving = not self._clients and (has_lingered or not self._is_published())

    def close(self) -> None:
        """Close the stores. A long job must not keep us: every write that was acknowledged is committed."""
        if self._loaded:
            closing = threading.Thread(target=self._loaded.close, daemon=True)
            closing.start()
            closing.join(_CLOSING_SECONDS)

    def _is_published(self) -> bool:
        """False once the home folder has been deleted, after which another engine may have taken our place."""
        with suppress(OSError):
            return self._endpoint.read_bytes() == self._published
        return False

    def _withdraw(self) -> None:
        if self._is_published():
            with suppress(OSError):
                self._endpoint.unlink()
                self._endpoint.with_suffix(".sock").unlink()

    def _accept(self) -> None:
        while True:
            try:
                connection = self._socket.accept()[0]
            except OSError:  # Such as too many open files, which passes.
                time.sleep(_CHECK_SECONDS)
            else:
                threading.Thread(target=self._greet, args=[connection], daemon=True).start()

    def _greet(self, connection: socket.socket) -> None:
        connection.settimeout(_GREETING_SECONDS)
        with suppress(OSError), connection, connection.makefile("rb") as incoming:
            if hmac.compare_digest(incoming.read(len(self._theirs)), self._theirs) and self._admit():
                try:
                    connection.settimeout(None)
                    connection.sendall(self._ours)
                    self._service().attend(incoming, connection.makefile("wb"))
                except ImportError as error:
                    log_fault(Path(self._home), f"engine: {error}. Install memory-server again.")
                finally:
                    with self._counting:
                        self._clients, self._idle_since = self._clients - 1, time.monotonic()

    def _admit(self) -> bool:
        with self._counting:
            self._clients += not self._is_leaving
            return not self._is_leaving

    def _service(self) -> "Service":
        """The program is imported only now, so that clients which start at the same time find us listening."""
        with self._loading:
            if self._loaded is None:
                from memory_server.engine.service import Service

                self._loaded = Service(self._home)
                gc.freeze()  # Or every full collection would walk all that the imports made.
            return self._loaded


def _listen(endpoint: Path) -> tuple[socket.socket, bytes]:
    """A Unix socket in the owner-only folder, with its address. On Windows, or if its path is too long, a loopback port."""
    path = endpoint.with_suffix(".sock")
    if not hasattr(socket, "AF_UNIX") or len(bytes(path)) > _MAX_SOCKET_PATH:
        listening = socket.create_server(("127.0.0.1", 0))
        return listening, str(listening.getsockname()[1]).encode()
    path.unlink(missing_ok=True)  # An engine that was killed leaves it.
    listening = socket.socket(socket.AF_UNIX)
    listening.bind(bytes(path))
    path.chmod(0o600)
    listening.listen()
    return listening, bytes(path)


def _tell_starter(outcome: bytes) -> None:
    """The starter reads this one line. Whatever a library prints later goes nowhere."""
    with suppress(OSError):
        os.write(1, outcome)
    os.dup2(2, 1)


def main(home: str) -> None:
    """Run the engine of this home folder, unless it has one."""
    # Once it is no child of the starter, a client that ends all of its own processes leaves it to the others.
    if hasattr(os, "fork") and os.fork():
        return
    os.chdir(os.sep)
    # Our matrices are small, and each BLAS thread costs memory and spins. NumPy reads this when it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as cleanup:
        try:
            listener = Listener(home, cleanup)
        except Timeout:
            return _tell_starter(protocol.TAKEN)
        _tell_starter(protocol.LISTENING)
        with suppress(KeyboardInterrupt):
            listener.run()
    listener.close()
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
