"""Looking at memories as a person does. Nothing here counts as a use."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memory_server.errors import StoreError
from memory_server.inputs import Listing, Query
from memory_server.memories import browse
from memory_server.memories.fading import with_salience
from memory_server.memories.muting import with_muting
from memory_server.memories.notices import not_in_force
from memory_server.memory import Memory
from memory_server.operations.caller import Caller
from memory_server.search import typing_ahead


@dataclass(frozen=True)
class Listed:
    memories: list[Memory]
    #: How many pass the filters, on all pages.
    total: int
    #: In a submodule, the repository whose rules apply too, and are not listed.
    parent: Path | None = None
    #: Files in .memory/ that could not be read, each with the cause.
    skipped: Sequence[str] = field(default_factory=list)


@dataclass(frozen=True)
class Matches:
    memories: list[Memory]
    #: How many there are on all pages. None if a search has not come to their end.
    total: int | None
    #: Whether another page follows.
    more: bool


def list_memories(
    caller: Caller,
    filters: Mapping[str, Any],
    *,
    statuses: Sequence[str] = ("active",),
    scope: str | None = None,
    pinned: bool | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> Listed:
    """The newest first. `filters` are as a user gave them: kind, tags, paths, limit and offset."""
    conditions: dict[str, Any] = {"limit": limit, "offset": offset}
    conditions |= Listing.read(filters).model_dump(exclude_unset=True)
    conditions["paths"] = caller.placed(conditions.get("paths", []))
    core = caller.core
    if scope:
        conditions["spaces"] = [core.global_space if scope == "global" else core.require_project()[0]]
    memories, total = browse.listing(core, statuses=statuses, pinned=pinned, **conditions)
    parent = core.parent.checkout.root if core.parent and core.parent.checkout else None
    return Listed(memories, total, parent, core.shared.skipped)


def look_up(caller: Caller, given: Mapping[str, Any], statuses: Sequence[str], limit: int) -> Matches:
    """One page for a `query` that may be half typed and hold #tags, with a `kind`, `tags` and an `offset`.

    Without words to search for, it is the newest first.
    """
    asked, core = Query.read(given), caller.core
    text, tags = typing_ahead.split_tags(core, asked.query or "", asked.tags)
    if not text:
        page, total = browse.listing(core, limit, asked.offset, statuses=statuses, kind=asked.kind, tags=tags)
        return Matches(page, total, asked.offset + limit < total)
    end = asked.offset + limit
    found, more = typing_ahead.look_up(core, text, asked.kind, tags, statuses, end)
    return Matches(
        with_muting(core, found[asked.offset : end]), None if more else len(found), more or len(found) > end
    )


def show(caller: Caller, key: str) -> browse.Shown:
    """One memory with its history and its chain of replacements."""
    return browse.show(caller.core, key)


def in_force(caller: Caller, ids: Iterable[str]) -> list[Memory]:
    """Those of these memories that hold here and now."""
    core = caller.core
    with core.read() as tx:
        found = core.live(tx.memories.get(ids).values())
        return with_salience(core, tx, (m for m in found if core.space_of(m) in core.spaces))


def why_not_in_force(caller: Caller, memory: Memory) -> list[str]:
    """A sentence that says why the memory has no effect, if it has none."""
    return not_in_force(memory, caller.now())


def tags(caller: Caller) -> list[str]:
    """Every tag in use, in order."""
    with caller.core.read() as tx:
        return sorted(tx.memories.labels(caller.core.spaces, "tag"))


def stats(caller: Caller) -> dict[str, Any]:
    """Counts of what is stored, and facts about the store."""
    return browse.stats(caller.core)


def about_to_fade(caller: Caller) -> list[tuple[Memory, int]]:
    """The memories that will fade first, each with the working days that it has left."""
    return browse.about_to_fade(caller.core)


def project_names(caller: Caller) -> dict[str, str]:
    """By key, the caller's project and each one that has memories, a past or recorded conversations."""
    core, writers = caller.core, set[str]()
    with suppress(StoreError):  # The first page tells of a damaged past.
        if core.past.exists():
            with core.past.read() as past:
                writers = {*past.episodes.writers(), *past.conversations.writers()}
    with core.store.read() as tx:
        used = {core.project, *(partition.space for partition in tx.search.partitions())}
        used |= {member.project for member in tx.projects.members() if member.writer in writers}
        return {key: name for key, name in tx.projects.names().items() if key in used}


def searched_projects(caller: Caller) -> Mapping[str, str]:
    """In a search of all projects, the name of each by its key."""
    return caller.core.searched
