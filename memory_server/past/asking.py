"""Telling which conversation calls `recall`, so that it is not given its own turns back.

A tool call does not say where it comes from. The hook that runs just before it knows, and leaves a note.
"""

import json

from memory_server.core import Core
from memory_server.memory import digest

_KEY = "asker"
#: The user may have to approve the call first.
_VALID_SECONDS = 120
_WAIT_SECONDS = 0.1


def note_asker(core: Core, query: str, conversation: str, compacted_at: float) -> None:
    """Note that this conversation is about to ask this. What it said before `compacted_at` has left its context."""
    note = [digest(query.strip()), core.clock().timestamp(), conversation, compacted_at]
    with core.past.write(wait=_WAIT_SECONDS) as tx:
        tx.meta.set(_KEY, json.dumps(note))


def in_askers_context(core: Core, query: str | None) -> dict[str, float]:
    """The conversation that asks this, if it is known, with the time from which its turns are in its context."""
    with core.past.read() as tx:
        asked, at, conversation, compacted_at = json.loads(tx.meta.get(_KEY) or '["", 0, "", 0]')
    is_current = asked == digest(str(query).strip()) and core.clock().timestamp() - at < _VALID_SECONDS
    return {conversation: compacted_at} if is_current else {}
