"""The default model in a process of its own, for a server.

There it loads on another core while the server imports the SDK, and embeds while the server reads the store. And when
it ends, all of its memory goes back to the system, which unloading a model in place does not achieve.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from memory_server.embedding import Vectors
from memory_server.errors import ModelUnavailable

#: A large job is sent in parts of so many characters, so that a query waits for one part at most.
_PART_CHARS = 2000
_YIELD_SECONDS = 0.001
#: So many requests may be sent ahead, and so many answers are kept until they are asked for.
_AHEAD = 4
#: A part takes under a tenth of a second.
_STUCK_SECONDS = 10
log = logging.getLogger(__name__)

_Request = tuple[str, ...]


class ModelProcess:
    """Creating one starts the process, and waits for nothing. Once it has ended, each use raises `ModelUnavailable`."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()
        #: The requests whose answers have not been read, in order; and the answers that nobody has asked for yet.
        self._sent: deque[_Request] = deque()
        self._answers: dict[_Request, bytes] = {}
        #: Since when a caller has waited for vectors.
        self._asked_at: float | None = None
        code = f"from {__name__} import answer_parent; answer_parent()"
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", code, name],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise ModelUnavailable(
                f"The process of the model {name} cannot be started ({error.strerror}). Restart the client."
            ) from error
        threading.Thread(target=self._end_if_stuck, daemon=True, name="watch-model").start()

    @property
    def is_running(self) -> bool:
        """False once it was closed, or the system has ended it."""
        return self._process.poll() is None

    def _end_if_stuck(self) -> None:
        while self.is_running:
            time.sleep(_STUCK_SECONDS / 4)
            if (since := self._asked_at) and time.monotonic() - since > _STUCK_SECONDS:
                self._process.kill()

    def loaded(self, before_download: Callable[[], None]) -> "ModelProcess":
        """Wait for the model. Raises `ModelUnavailable` if it cannot be loaded."""
        try:
            while self._receive() == "downloading":
                before_download()
        except ModelUnavailable:  # `before_download` may refuse.
            self.close()
            raise
        return self

    def begin(self, texts: Sequence[str]) -> None:
        """Start on texts that `embed` is about to be asked for, unless the process is busy. It waits for no answer."""
        if sum(map(len, texts)) <= _PART_CHARS and self._lock.acquire(blocking=False):
            try:
                if len(self._sent) < _AHEAD:
                    self._asked_at = time.monotonic()  # The pipe to a stuck process may be full.
                    self._request(tuple(texts))
            finally:
                self._asked_at = None
                self._lock.release()

    def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """One row of unit length for each text."""
        import numpy as np

        rows: dict[int, Vectors] = {}
        for part in _parts(texts):
            if rows:
                time.sleep(_YIELD_SECONDS)
            with self._lock:
                data = self._ask(tuple(texts[n] for n in part))
            rows.update(zip(part, np.frombuffer(data, np.float32).reshape(len(part), -1), strict=True))
        return np.array([rows[n] for n in range(len(texts))], dtype=np.float32)

    def close(self) -> None:
        """End the process. It would also end by itself when this one does."""
        self._process.kill()
        with suppress(OSError), self._process:  # This closes the pipes, and waits.
            pass

    def _ask(self, texts: _Request) -> bytes:
        self._asked_at = time.monotonic()  # A long text fills the pipe, so sending may wait too.
        try:
            self._request(texts)
            while texts not in self._answers:
                answer = bytes(self._receive())
                self._answers[self._sent.popleft()] = answer
        finally:
            self._asked_at = None
        wanted = self._answers.pop(texts)
        self._answers = dict(list(self._answers.items())[-_AHEAD:])
        return wanted

    def _request(self, texts: _Request) -> None:
        assert self._process.stdin
        if texts not in self._sent and texts not in self._answers:
            self._sent.append(texts)
            with suppress(OSError, ValueError):  # Reading the answer shows that the process is gone.
                pickle.dump(texts, self._process.stdin)
                self._process.stdin.flush()

    def _receive(self) -> Any:
        assert self._process.stdout
        try:
            while isinstance(message := pickle.load(self._process.stdout), Warning):
                log.warning("%s", message)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.close()
            raise ModelUnavailable(
                f"The process of the model {self._name} has ended. Run `memserver doctor`."
            ) from None
        if isinstance(message, RuntimeError):
            self.close()
            raise ModelUnavailable(str(message))
        return message


def _parts(texts: Sequence[str]) -> Iterator[list[int]]:
    """The positions of the texts, with those of like length together. What fits one part stays in order."""
    positions = list(range(len(texts)))
    if sum(map(len, texts)) > _PART_CHARS:
        positions.sort(key=lambda n: len(texts[n]))
    part, chars = list[int](), 0
    for n in positions:
        if part and chars + len(texts[n]) > _PART_CHARS:
            yield part
            part, chars = [], 0
        part.append(n)
        chars += len(texts[n])
    yield from filter(None, [part])


def answer_parent() -> None:
    """In the model's process: load it, and embed each list of texts that arrives, until the parent is gone."""
    from queue import SimpleQueue

    from memory_server.embedding.lazy import why_not_loaded

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # No library can write into the replies.

    def send(message: object) -> None:
        with suppress(OSError):
            replies.write(pickle.dumps(message))
            replies.flush()

    requests: SimpleQueue[_Request] = SimpleQueue()

    def listen() -> None:
        """On a thread, so that a download does not outlast the parent."""
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        os._exit(0)

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send(Warning(record.getMessage()))

    logging.getLogger("memory_server").addHandler(Forward(logging.WARNING))
    try:
        # Imported before the thread starts: on Windows, loading a library can wait for a pending read of stdin.
        from memory_server.embedding import onnx

        threading.Thread(target=listen, daemon=True).start()
        # The server works meanwhile, and short texts gain little from a second thread.
        model = onnx.load(sys.argv[1], lambda: send("downloading"), threads=1)
        model.embed(["The first run is slow."])
        send("ready")
        while True:
            send(model.embed(requests.get()).tobytes())
    except Exception as error:  # noqa: BLE001 - the process's edge; model libraries raise anything
        send(RuntimeError(why_not_loaded(f"{sys.argv[1]} (onnx)", error)))
        os._exit(1)
