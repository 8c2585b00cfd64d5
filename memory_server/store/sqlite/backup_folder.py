"""Which backups the home folder has, and what each holds. backups.py makes and unpacks them."""

import re
from contextlib import closing
from pathlib import Path

from memory_server.memory import utc_now
from memory_server.store.schema import MEMORIES
from memory_server.store.sqlite.driver import connect, sqlite


def _number(backup: Path) -> int:
    """A backup's place in the order in which they were made. One without a number is older than all with one."""
    found = re.match(r"(\d+)-\d{8}T", backup.name)
    return int(found[1]) if found else 0


def day_of(backup: Path) -> str:
    """The day in the backup's name."""
    return backup.name.partition("T")[0][-len("YYYYMMDD") :]


def listed(home: Path) -> list[Path]:
    """The backups in the home folder, oldest first, whatever the clock said when each was made."""
    return sorted((home / "backups").glob("*.db"), key=lambda path: (_number(path), path.name))


def set_aside(home: Path) -> list[Path]:
    """The files that a restored backup took the place of."""
    return sorted((home / "set-aside").glob("*.db"))


def new_name(home: Path, label: str) -> Path:
    """The path for the next backup in the home folder."""
    number = max(map(_number, listed(home)), default=0) + 1
    return home / "backups" / f"{number:06}-{utc_now():%Y%m%dT%H%M%S.%f}-{label}.db"


def files_in(backup: Path) -> set[str] | None:
    """The names of the files that the backup holds. None if it cannot be read."""
    try:
        with closing(connect(backup, "ro")) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            carried = (
                connection.execute("SELECT name FROM carried WHERE part = 0") if "carried" in tables else ()
            )
            return {name for (name,) in carried} | ({MEMORIES.file} if "memories" in tables else set())
    except sqlite.Error:
        return None


def latest_with(home: Path, name: str) -> Path | None:
    """The latest backup that holds this file."""
    return next((path for path in reversed(listed(home)) if name in (files_in(path) or ())), None)
