"""Deleting old conversation records and logs. This is a promise of privacy, so it goes on with upkeep off."""

import time
from contextlib import suppress
from datetime import datetime, timedelta

from memory_server.core import Core
from memory_server.memory import stamp
from memory_server.settings import Settings
from memory_server.store.conversations import ConversationTransaction

#: Dates cannot go back much further.
_MAX_DAYS = 100_000
_UNFINISHED_BACKUP_SECONDS = 3600


def _lifetime(settings: Settings) -> timedelta:
    return timedelta(days=min(settings.conversation_days, _MAX_DAYS))


def expire_conversations(records_tx: ConversationTransaction, settings: Settings, now: datetime) -> int:
    """Delete the conversations that have been idle for too long. Gives how many."""
    return records_tx.expire(stamp(now - _lifetime(settings)))


def expire_records(core: Core) -> int:
    """Delete old conversations, old logs of `run`, and what a killed backup left. Counts the conversations."""
    lifetimes = {
        "logs/runs/*.log": _lifetime(core.settings).total_seconds(),
        "backups/*.partial*": _UNFINISHED_BACKUP_SECONDS,
    }
    for pattern, seconds in lifetimes.items():
        for path in core.settings.home.glob(pattern):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > seconds:
                    path.unlink()
    if not core.conversations.exists():
        return 0
    with core.conversations.open(write=True) as records_tx:
        return expire_conversations(records_tx, core.settings, core.clock())
