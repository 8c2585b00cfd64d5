"""Copies of the SQLite file, and the way back from one."""

import os
import re
from contextlib import closing
from pathlib import Path

from memory_server.errors import BadFile, StoreError
from memory_server.memory import utc_now
from memory_server.store.driver import connect, damaged, explain, sqlite
from memory_server.store.migrate import is_current
from memory_server.system.files import private_file

STORE_FILE = "memory.db"
_PAGES_PER_STEP = 1000
_MAX_VERDICT_CHARACTERS = 100


def _number(backup: Path) -> int:
    """A backup's place in the order in which they were made. One without a number is older than all with one."""
    found = re.match(r"(\d+)-\d{8}T", backup.name)
    return int(found[1]) if found else 0


def backups(home: Path) -> list[Path]:
    """The backups in the home folder, oldest first, whatever the clock said when each was made."""
    return sorted((home / "backups").glob("*.db"), key=lambda path: (_number(path), path.name))


def new_name(home: Path, label: str) -> Path:
    """The path for the next backup in the home folder."""
    number = max(map(_number, backups(home)), default=0) + 1
    return home / "backups" / f"{number:06}-{utc_now():%Y%m%dT%H%M%S.%f}-{label}.db"


def copy_store(source: Path, target: Path) -> None:
    """Make a consistent copy while others write. The copy gets its name only once it is whole."""
    partial = target.with_name(f"{target.name}.{os.getpid()}.partial")
    try:
        with closing(connect(source)) as old, closing(connect(private_file(partial))) as new:
            new.execute("PRAGMA journal_mode=OFF")
            # One snapshot throughout, or each write would restart the copy.
            old.execute("BEGIN").execute("SELECT count(*) FROM sqlite_master").fetchall()
            # Synced in small steps: one large sync would hold up every other writer's on that disk.
            with partial.open("r+b") as file:
                old.backup(new, pages=_PAGES_PER_STEP, progress=lambda *_: os.fsync(file.fileno()))
            old.rollback()
            new.execute("PRAGMA journal_mode=DELETE")
            # A copy of a damaged store must not pass for a backup, and push a good one out.
            if (verdict := new.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise damaged(source, " ".join(verdict.split())[:_MAX_VERDICT_CHARACTERS])
        os.replace(partial, target)
    except (sqlite.Error, OSError) as error:
        raise explain(error, source if "malformed" in str(error) else target) from error
    finally:
        if os.path.exists(partial):
            partial.unlink()


def holds(backup: Path, ids: list[str]) -> bool:
    """Whether the backup holds any of these memories. One that cannot be read counts as holding them."""
    try:
        with closing(connect(backup, "ro")) as connection:
            return any(connection.execute("SELECT 1 FROM memories WHERE id = ?", [i]).fetchone() for i in ids)
    except sqlite.Error:
        return True  # What cannot be read cannot be cleared.


def _verify(backup: Path) -> None:
    try:
        with closing(connect(backup, "ro")) as connection:
            verdict = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
            version = connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]
    except sqlite.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise BadFile(backup, f"not a usable backup ({verdict}). Name another one.")
    is_current(version, str(backup))


def restore_store(home: Path, backup: Path | None) -> tuple[Path, Path | None]:
    """Put a backup, by default the latest, in the store's place. Gives it, and where the old store went."""
    if backup is None:
        if not backups(home):
            raise StoreError(f"There is no backup in {home / 'backups'}. Name a file to restore.")
        backup = backups(home)[-1]
    backup = backup.absolute()
    _verify(backup)
    store, incoming = home / STORE_FILE, home / f"{STORE_FILE}.restoring"
    aside = home / "set-aside" / f"{utc_now():%Y%m%dT%H%M%S.%f}.db" if store.exists() else None
    copy_store(backup, incoming)
    try:
        if aside:
            private_file(aside)
        for suffix in ("-wal", "-shm", ""):
            if (old := Path(f"{store}{suffix}")).exists():
                os.replace(old, f"{aside or incoming.with_suffix('.orphan')}{suffix}")
        os.replace(incoming, store)
    except OSError as error:
        raise StoreError(
            f"{store} cannot be replaced ({error.strerror}). Close your agents first."
        ) from error
    return backup, aside
