"""The writes that a server leaves until it has replied: the use of what it showed, and a new memory's vector."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor


class AfterReply:
    def __init__(self, quietly: Callable[[Callable[[], object]], object]) -> None:
        """`quietly` runs a write, and logs what it raises."""
        self._quietly = quietly
        self._waiting: deque[Callable[[], object]] = deque()
        self._running = threading.Lock()
        self._thread = ThreadPoolExecutor(1, "after-reply")

    def add(self, write: Callable[[], object]) -> None:
        """Keep a write until the next reply has gone out, or the next call begins."""
        self._waiting.append(write)

    def start(self) -> None:
        """Make the waiting writes on another thread."""
        if self._waiting:
            self._thread.submit(self.finish)

    def finish(self) -> None:
        """Return once every write that was added has been made."""
        with self._running:
            while self._waiting:
                self._quietly(self._waiting.popleft())
