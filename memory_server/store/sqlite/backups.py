"""Backups: one file each, with a copy of the store and of all else on this machine that cannot be made again.

A backup is a SQLite file. Its tables are those of memory.db, and its table `carried` holds the other files.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock

from memory_server.episode import NO_EPISODE
from memory_server.errors import BadFile, Damaged, StoreError
from memory_server.memory import utc_now
from memory_server.store.migrate import is_current
from memory_server.store.schema import LEARNED_HERE, MEMORIES, PAST
from memory_server.store.sqlite.backup_folder import files_in
from memory_server.store.sqlite.driver import connect, sqlite
from memory_server.store.sqlite.faults import damaged, explain
from memory_server.system.files import move_file, private_file, private_folder

#: Whether the past is on, and the pauses, without which `learn` would read what was said in them.
CHOICE_FILES = ("past.json", "pauses.json")
#: What a backup holds when the memories are in PostgreSQL, and when they are in memory.db.
FILES_BESIDE_THE_STORE = (PAST.file, LEARNED_HERE.file, *CHOICE_FILES)
DATABASES = (MEMORIES.file, LEARNED_HERE.file, PAST.file)
EVERYTHING = (*DATABASES, *CHOICE_FILES)
_PAGES_PER_STEP = 1000
_PART_BYTES = 8 * 1024 * 1024
_MAX_VERDICT_CHARACTERS = 100


@dataclass(frozen=True)
class Made:
    """A new backup."""

    path: Path
    #: By file, the damage that kept it out of the backup.
    left_out: dict[str, Damaged]


def purge_lock(home: Path) -> FileLock:
    """Held by a purge and by a backup, since a backup made halfway through a purge would keep the text."""
    return FileLock(private_folder(home) / "purge.lock")


def _copy_database(source: Path, target: Path) -> None:
    """Make a consistent copy while others write. Raises `Damaged` if the copy shows that the source is."""
    try:
        with closing(connect(source)) as old, closing(connect(private_file(target))) as new:
            new.execute("PRAGMA journal_mode=OFF")
            # One snapshot throughout, or each write would restart the copy.
            if not old.execute("BEGIN").execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                raise damaged(source, "the file is empty")
            # Synced in small steps: one large sync would hold up every other writer's on that disk.
            with target.open("r+b") as file:
                old.backup(new, pages=_PAGES_PER_STEP, progress=lambda *_: os.fsync(file.fileno()))
            old.rollback()
            new.execute("PRAGMA journal_mode=DELETE")
            # A copy of a damaged file must not pass for a backup, and push a good one out.
            if (verdict := new.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise damaged(source, " ".join(verdict.split())[:_MAX_VERDICT_CHARACTERS])
    except (sqlite.Error, OSError) as error:
        is_of_source = "malformed" in str(error) or "not a database" in str(error)
        raise explain(error, source if is_of_source else target) from error


def _leave_out_records(copy: Path) -> None:
    """Take the conversation records out of a copy of the past, since nothing in a backup expires."""
    with closing(connect(copy)) as connection:
        has_table = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'records'").fetchall()
        if has_table and connection.execute("SELECT 1 FROM conversations LIMIT 1").fetchall():
            connection.executescript(
                "DELETE FROM conversations; DELETE FROM records; "
                f"DELETE FROM turns WHERE episode = '{NO_EPISODE}'; VACUUM"
            )


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    """A folder that only the user can read, from which a file can be renamed to `path`."""
    try:
        with tempfile.TemporaryDirectory(".partial", f"{path.name}.", private_folder(path.parent)) as folder:
            yield Path(folder)
    except (sqlite.Error, OSError) as error:
        raise explain(error, path) from error


def make(home: Path, target: Path, names: Collection[str]) -> Made:
    """Back up those of these files that exist. The backup gets its name only once it is whole.

    Damage to the store raises. Damage to another file must not stop the store's backups, so that file is left out.
    """
    left_out = {}
    with _scratch_beside(target) as folder:
        whole = private_file(folder / "backup")
        if MEMORIES.file in names:
            _copy_database(home / MEMORIES.file, whole)
        with closing(connect(whole)) as connection:
            connection.execute("BEGIN")
            connection.execute(
                "CREATE TABLE carried (name TEXT, part INTEGER, data BLOB, PRIMARY KEY (name, part))"
            )
            for name in (name for name in FILES_BESIDE_THE_STORE if name in names and (home / name).exists()):
                try:
                    (shutil.copyfile if name in CHOICE_FILES else _copy_database)(home / name, folder / name)
                except Damaged as damage:
                    left_out[name] = damage
                    continue
                if name == PAST.file:
                    _leave_out_records(folder / name)
                with (folder / name).open("rb") as stream:
                    parts = enumerate(iter(partial(stream.read, _PART_BYTES), b""))
                    connection.executemany(
                        "INSERT INTO carried VALUES (?, ?, ?)", ((name, *p) for p in parts)
                    )
            connection.execute("COMMIT")
        move_file(whole, target)
    return Made(target, left_out)


@contextmanager
def unpacked(home: Path, backup: Path) -> Iterator[Path]:
    """A temporary home folder with the files that the backup holds. Raises `BadFile` if it is no good."""
    verify(backup)
    names = files_in(backup) or set()
    with _scratch_beside(home / "backups" / "unpacked") as folder:
        with closing(connect(backup, "ro")) as connection:
            for name in names.intersection(FILES_BESIDE_THE_STORE):
                parts = connection.execute("SELECT data FROM carried WHERE name = ? ORDER BY part", [name])
                with private_file(folder / name).open("wb") as stream:
                    stream.writelines(data for (data,) in parts)
        if MEMORIES.file in names:
            _copy_database(backup, folder / MEMORIES.file)
            with closing(connect(folder / MEMORIES.file)) as connection:
                connection.executescript("DROP TABLE IF EXISTS carried; VACUUM")
        yield folder


def rewrite(home: Path, backup: Path, change: Callable[[Path], bool]) -> None:
    """Let `change` work on the backup's files, and make the backup anew if it says that it changed any."""
    with unpacked(home, backup) as folder:
        names = files_in(backup) or set()
        if change(folder):
            make(folder, backup, names)


def verify(backup: Path) -> None:
    """Raise `BadFile` unless this is a whole backup, and `StoreError` if a newer program made it."""
    if backup.is_dir():
        raise BadFile(backup, "is a folder. Name one of the backups in it, or `latest`.")
    version = None
    try:
        with closing(connect(backup, "ro")) as connection:
            verdict = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
            if MEMORIES.file in (files_in(backup) or ()):
                version = connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]
    except sqlite.Error as error:
        verdict = str(error)
    if verdict != "ok" or not files_in(backup):
        cause = "it holds nothing of ours" if verdict == "ok" else verdict
        raise BadFile(backup, f"not a usable backup ({cause}). Name another one.")
    is_current(version, str(backup))


#: A learned memory that went to a shared database leaves the history of its edits here.
_HOLDS = (
    "SELECT 1 FROM memories WHERE id = :id UNION SELECT 1 FROM history WHERE memory = :id AND changes != '{}'"
)


def holds(backup: Path, ids: list[str]) -> bool:
    """Whether the backup's store holds any of these memories. One that cannot be read counts as holding them."""
    try:
        names = files_in(backup)
        if names and LEARNED_HERE.file in names:
            with unpacked(backup.parent.parent, backup) as folder:
                return holds(folder / LEARNED_HERE.file, ids)
        with closing(connect(backup, "ro")) as connection:
            found = (connection.execute(_HOLDS, {"id": key}).fetchone() for key in ids)
            return names is None or (MEMORIES.file in names and any(found))
    except (sqlite.Error, BadFile):
        return True


def delete(paths: Collection[Path]) -> None:
    """Delete these backups, with their journal files."""
    for path in paths:
        for suffix in ("", "-wal", "-shm"):
            path.with_name(path.name + suffix).unlink(missing_ok=True)


def put_in_place(home: Path, incoming: Path) -> Path | None:
    """Move an unpacked database into the home folder. Gives where the one that it replaces went, if there was one."""
    present = home / incoming.name
    aside = home / "set-aside" / f"{utc_now():%Y%m%dT%H%M%S.%f}-{incoming.name}"
    existed = present.exists()
    try:
        for suffix in ("-wal", "-shm", ""):
            if (old := Path(f"{present}{suffix}")).exists():
                move_file(old, private_folder(aside.parent) / f"{aside.name}{suffix}")
        move_file(incoming, present)
    except OSError as error:
        raise StoreError(
            f"{present} cannot be replaced ({error.strerror}). Close your agents first."
        ) from error
    return aside if existed else None
