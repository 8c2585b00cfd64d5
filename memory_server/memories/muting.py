"""The memories and episodes that the user has called not useful. They no longer arrive unasked.

The marks are bookmarks in the past, which is one person's own. So a teammate still gets a memory that you have muted,
and the marks are backed up and carried to another machine as the past is. A muted rule still guards.
"""

import logging
from dataclasses import replace

from memory_server.core import Core
from memory_server.errors import StoreError
from memory_server.memory import Memory, stamp
from memory_server.projects.writers import writers_of
from memory_server.store.past import PastStore

#: Bookmark prefix, before the id of a memory or an episode. The value is the time at which it was muted.
MUTED = "muted "
log = logging.getLogger(__name__)


def marks(past: PastStore) -> dict[str, str]:
    """By id, when each item was muted, in whichever project."""
    if not past.exists():
        return {}
    with past.read() as tx:
        return {name.removeprefix(MUTED): at for name, at in tx.bookmarks.starting(MUTED).items()}


def muted(past: PastStore) -> frozenset[str]:
    """The ids to leave out. If the past cannot be read there are none, since the rules must still arrive."""
    try:
        return frozenset(marks(past))
    except StoreError as error:
        log.warning("muted items: %s", error)
        return frozenset()


def with_muting(core: Core, memories: list[Memory]) -> list[Memory]:
    """The same memories, each with `muted` filled in."""
    ids = muted(core.past)
    return [replace(memory, muted=memory.id in ids) for memory in memories]


def set_muted(core: Core, key: str, *, wanted: bool) -> None:
    """Mute the item with this id, or take that back."""
    writer = next(iter(writers_of(core)), "")
    with core.past.write(durable=True) as tx:
        tx.bookmarks.drop(MUTED + key)
        if wanted:
            tx.bookmarks.set(writer, MUTED + key, stamp(core.clock()))
