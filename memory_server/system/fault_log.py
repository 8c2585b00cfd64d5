"""The log of faults that no caller saw. `doctor` shows it."""

import logging
import os
import re
import traceback
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from memory_server.errors import MemoryServerError
from memory_server.memory import stamp, utc_now
from memory_server.system.files import private_file
from memory_server.text.escape import one_line
from memory_server.text.secrets.redact import redact
from memory_server.text.times import minute

_MAX_BYTES = 200_000
_STAMP = re.compile(r"\A[\d-]{10}T[\d:]{8}Z")


def _path(home: Path) -> Path:
    return home / "logs" / "faults.log"


def describe(error: BaseException) -> str:
    """Our own message, or for a bug its type and place."""
    if isinstance(error, MemoryServerError):
        return redact(str(error))
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    return redact(f"Unexpected {type(error).__name__}{place}: {one_line(str(error), 300)}")


def log_fault(home: Path, message: str) -> None:
    """Add a line to the log that `doctor` shows. When the log is full, its older half goes."""
    with suppress(OSError):
        path = private_file(_path(home))
        if path.stat().st_size > _MAX_BYTES:
            path.write_bytes(path.read_bytes()[-_MAX_BYTES // 2 :].partition(b"\n")[2])
        with path.open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"{stamp(utc_now())[:19]}Z {one_line(redact(message), 600)}\n")


def recent_faults(home: Path, days: int = 7) -> list[str]:
    """The log's lines of the last days, with their times on the user's clock."""
    since = stamp(utc_now() - timedelta(days=days))
    try:
        lines = _path(home).read_text("utf-8", "replace").splitlines()
    except OSError:
        return []
    return [_STAMP.sub(lambda found: minute(found[0]), line) for line in lines if line >= since]


class FaultHandler(logging.Handler):
    """Sends the package's warnings to the log."""

    def __init__(self, home: Path) -> None:
        super().__init__(logging.WARNING)
        self._home = home

    def emit(self, record: logging.LogRecord) -> None:
        """Write the message to the fault log."""
        log_fault(self._home, record.getMessage())
