"""Running a command and holding its output, however much there is."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress

_HEAD, _TAIL, _MIDDLE = 1_000_000, 4_000_000, 200_000
_WORTH_KEEPING = re.compile(rb"(?im)^[^\n]{0,300}?(?:error\b|fail|panic|exception)[^\n]{0,300}$")
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)
]


class Capture:
    """The start, the end, and from between them the lines that mention an error."""

    def __init__(self) -> None:
        self.total = 0
        self._head, self._middle = bytearray(), bytearray()
        self._tail: deque[bytes] = deque()
        self._held = self._dropped = 0

    def read(self, descriptor: int) -> None:
        while chunk := os.read(descriptor, 65_536):
            self.total += len(chunk)
            if len(self._head) < _HEAD:
                self._head += chunk
                continue
            self._tail.append(chunk)
            self._held += len(chunk)
            while self._held > _TAIL:
                old = self._tail.popleft()
                self._held, self._dropped = self._held - len(old), self._dropped + len(old)
                lower = old.lower()
                if len(self._middle) < _MIDDLE and any(
                    word in lower for word in (b"error", b"fail", b"panic", b"exception")
                ):
                    self._middle += b"".join(line + b"\n" for line in _WORTH_KEEPING.findall(old))

    @property
    def data(self) -> bytes:
        tail = b"".join(list(self._tail))
        if not self._dropped:
            return bytes(self._head) + tail
        # Half a line could hold half a secret, which redaction would not know.
        note = f"\n[{self._dropped:,} bytes left out here, but for lines that mention an error]\n".encode()
        return bytes(self._head).rpartition(b"\n")[0] + note + self._middle + tail.partition(b"\n")[2]


def run_command(command: list[str], capture: Capture) -> int:
    """Its exit code, negative for a signal. Both of its streams go to the capture, in the order written."""
    child = subprocess.Popen(
        [shutil.which(command[0]) or command[0], *command[1:]],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert child.stdout

    def forward(number: int, _: object) -> None:
        # A terminal has already sent Ctrl-C to the child.
        if not (number == signal.SIGINT and sys.stdin and sys.stdin.isatty()):
            with suppress(OSError, ValueError):
                child.send_signal(number)

    before = {number: signal.signal(number, forward) for number in _SIGNALS}
    reader = threading.Thread(target=capture.read, args=[child.stdout.fileno()], daemon=True)
    reader.start()
    code = child.wait()
    reader.join(1)  # What it left running in the background may keep the pipe open.
    for number, handler in before.items():
        signal.signal(number, handler)
    return code
