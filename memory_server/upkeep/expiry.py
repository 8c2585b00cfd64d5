"""Deleting old conversation records, episodes and logs. This is a promise of privacy, so it goes on with upkeep off."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from memory_server.core import Core
from memory_server.distill.state import expire_calls
from memory_server.errors import StoreError
from memory_server.past import recording
from memory_server.past.erasing import expire_episodes
from memory_server.store.database import LOCK_SECONDS
from memory_server.system.clock import has_leapt
from memory_server.system.home import (
    CHECKPOINTS_FOLDER,
    CONVERSATION_LOCKS_FOLDER,
    GUARD_NOTES_FOLDER,
    HIDDEN_FOLDER,
    WAITING_FOLDER,
)
from memory_server.system.repository import changed_at

_UNFINISHED_BACKUP_SECONDS = 3600
_FOLDERS_OF_CONVERSATIONS = (
    GUARD_NOTES_FOLDER,
    HIDDEN_FOLDER,
    CHECKPOINTS_FOLDER,
    WAITING_FOLDER,
    CONVERSATION_LOCKS_FOLDER,
)


def expire_records(core: Core) -> int:
    """Delete old conversations and episodes, old logs of `run`, and what a killed backup left. Counts the conversations."""
    now, home = time.time(), core.settings.home
    for pattern in ("logs/runs/*.log", *(f"{folder}/*" for folder in _FOLDERS_OF_CONVERSATIONS)):
        _delete_older(home.glob(pattern), now, core.settings.conversation_lifetime.total_seconds())
    _delete_older(home.glob("backups/*.partial*"), now, _UNFINISHED_BACKUP_SECONDS)
    expire_calls(core.settings, now)
    core.store.snapshot.drop_checkouts(lambda copy: not Path(copy.root).exists())
    with suppress(StoreError):  # A damaged past must not stop the backups. `doctor` names it.
        expire_episodes(core)
        return recording.expire(core.past, core.clock(), core.settings.conversation_lifetime, LOCK_SECONDS)
    return 0


def _delete_older(paths: Iterable[Path], now: float, seconds: float) -> None:
    times = {path: changed_at(path) / 1e9 for path in paths}
    if has_leapt(times.values(), now):  # The clock may be wrong.
        return
    for path, changed in times.items():
        if now - changed > seconds:
            with suppress(OSError):
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
