"""The writes that a server leaves until it has replied: the use of what it showed, and a new memory's vectors."""

import threading
from collections import deque
from collections.abc import Callable


class AfterReply:
    def __init__(self, quietly: Callable[[Callable[[], object]], object]) -> None:
        """`quietly` runs a write, and logs what it raises."""
        self._quietly = quietly
        #: The first is being made, or is next.
        self._writes: deque[Callable[[], object]] = deque()
        self._changed = threading.Condition()
        self._is_due = False
        threading.Thread(target=self._work, daemon=True, name="after-reply").start()

    def add(self, write: Callable[[], object]) -> None:
        """Keep a write until the next reply has gone out, or the next call begins."""
        with self._changed:
            self._writes.append(write)

    def start(self, wait: float = 0) -> None:
        """Have the writes made, and wait up to so many seconds for that. A busy store must hold up no call."""
        with self._changed:
            if self._writes:
                self._is_due = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._writes, wait)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_due)
            self._quietly(self._writes[0])
            with self._changed:
                self._writes.popleft()
                self._is_due = bool(self._writes)
                self._changed.notify_all()
