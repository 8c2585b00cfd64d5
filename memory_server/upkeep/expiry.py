"""Deleting old conversation records, episodes and logs. This is a promise of privacy, so it goes on with upkeep off."""

import time
from contextlib import suppress
from pathlib import Path

from memory_server.core import Core
from memory_server.errors import StoreError
from memory_server.memory import stamp
from memory_server.past.erasing import expire_episodes
from memory_server.system.home import GUARD_FOLDER

_UNFINISHED_BACKUP_SECONDS = 3600


def expire_records(core: Core) -> int:
    """Delete old conversations and episodes, old logs of `run`, and what a killed backup left. Counts the conversations."""
    lifetimes = {
        "logs/runs/*.log": core.settings.conversation_lifetime.total_seconds(),
        f"{GUARD_FOLDER}/conversations/*": core.settings.conversation_lifetime.total_seconds(),
        "backups/*.partial*": _UNFINISHED_BACKUP_SECONDS,
    }
    for pattern, seconds in lifetimes.items():
        for path in core.settings.home.glob(pattern):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > seconds:
                    path.unlink()
    core.store.snapshot.drop_checkouts(lambda copy: not Path(copy.root).exists())
    with suppress(StoreError):  # A damaged past must not stop the backups. `doctor` names it.
        expire_episodes(core)
    if not core.conversations.exists():
        return 0
    with core.conversations.open(write=True) as records_tx:
        return records_tx.expire(stamp(core.clock() - core.settings.conversation_lifetime))
