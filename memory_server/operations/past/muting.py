"""Saying that a memory or an episode is not useful, and taking that back."""

from contextlib import suppress
from dataclasses import dataclass

from memory_server.errors import InvalidInput, NotFound
from memory_server.memories import muting
from memory_server.operations.caller import Caller, across_projects
from memory_server.operations.past import episodes
from memory_server.past.recording import projects_by_recorder
from memory_server.text.escape import one_line


@dataclass(frozen=True)
class Item:
    """A memory or an episode, as something that can arrive unasked."""

    id: str
    #: A memory's kind, or an episode's.
    kind: str
    is_episode: bool
    #: A memory's text, or an episode's first turn.
    text: str
    project: str | None
    guards: bool = False


def find(caller: Caller, key: str) -> Item:
    """The item of any project whose id is or starts with this."""
    wide = caller if caller.core.searched else across_projects(caller)
    if episode := episodes.episode_named(wide, key):
        text = next((turn.text for turn in episodes.show(wide, episode.id).turns), "")
        return Item(episode.id, episode.kind, True, text, projects_by_recorder(wide.core).get(episode.writer))
    try:
        with (core := wide.core.holding(key)).read() as tx:
            memory = core.find(tx, key)
    except NotFound:
        raise NotFound(
            f"No memory or episode has the id {one_line(key, 64)}; it may have been erased. "
            "`memserver conversations latest` shows what arrived, with ids."
        ) from None
    return Item(memory.id, memory.kind, False, memory.text, memory.project, memory.guards)


def set_muted(caller: Caller, keys: list[str], *, wanted: bool) -> list[Item]:
    """Keep these items from arriving unasked, or let them come again. If an id is wrong, nothing changes."""
    items = [find(caller, key) for key in keys]
    for item in items:
        muting.set_muted(caller.core, item.id, wanted=wanted)
    return items


def muted_ids(caller: Caller) -> frozenset[str]:
    """The ids of all that is muted."""
    return muting.muted(caller.core.past)


def muted(caller: Caller) -> list[tuple[Item, str]]:
    """The muted items of the caller's projects and the global ones, each with when it was muted, the latest first."""
    found, wide = [], across_projects(caller)
    for key, at in muting.marks(caller.core.past).items():
        with suppress(NotFound, InvalidInput):  # It was purged since.
            found.append((find(wide, key), at))
    own = [each for each in found if each[0].project in (None, *caller.core.projects)]
    return sorted(own, key=lambda each: each[1], reverse=True)
