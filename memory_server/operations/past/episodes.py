"""Asking the past, and looking through it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from memory_server.core import Core
from memory_server.episode import Episode, Excerpt, links_in
from memory_server.errors import BadFile, NotFound, StoreError
from memory_server.inputs import Query
from memory_server.memories.fading import with_salience
from memory_server.memory import Memory, size
from memory_server.operations.caller import Caller
from memory_server.past import browsing, history, learning, recalling, switch
from memory_server.past.browsing import project_filter
from memory_server.past.narrowing import episodes_named, narrow
from memory_server.past.recalling import FromThePast, Page, in_askers_context
from memory_server.past.recording import projects_by_recorder
from memory_server.search.candidates import SearchQuery, prepare_query
from memory_server.store.episodes import EpisodeFilter
from memory_server.text.escape import one_line
from memory_server.text.periods import read_bounds, searched_period

_CATCH_UP_SECONDS = 0.3
#: In effect no limit, for a caller that takes the results as data or lays them out itself.
ROOM_FOR_ALL = 10_000_000


def _filter(
    core: Core, paths: Sequence[str], since: datetime | None, until: datetime | None
) -> EpisodeFilter:
    wanted = project_filter(
        core, since=since.timestamp() if since else -math.inf, until=until.timestamp() if until else math.inf
    )
    if not paths:
        return wanted
    with core.past.read() as tx:
        return replace(wanted, paths=recalling.changed_paths(core, tx, paths))


def why_empty(caller: Caller) -> str:
    """What to add when the past gave nothing, if that is because nothing is kept."""
    core = caller.core
    if not core.projects:
        return "No project is known here, and the past belongs to projects."
    if core.token and not core.token.with_past:
        return "This token does not reach the past. The user can make one with --past."
    if core.past.exists():
        with core.past.read() as tx:
            if tx.episodes.find(project_filter(core), 1):
                return ""
    state = "empty" if switch.is_on(core.settings) else "off"
    return f"The past is {state} here. `memserver learn` reads this project's conversations and commits."


def pick_up_commits(core: Core) -> None:
    """Read new commits before a search, since the question may be about one of them."""
    with suppress(StoreError, BadFile):  # A past that is busy can still be searched.
        if not core.dry_run and history.may_have_changed(core):
            learning.catch_up(core, seconds=_CATCH_UP_SECONDS, conversations=False)


def search(
    caller: Caller,
    query: Query,
    asked: SearchQuery | None,
    room: int,
    *,
    by_episode: bool = False,
    whole_turns: bool = True,
) -> FromThePast:
    """Search the past, within `room` bytes. `asked` is the query's text with its vector, if the caller has that.

    It gives the episodes that the query names by hash or id, or else passages for its words, within the period and
    the files that it names. If it has no such words, or they match nothing there, it gives an overview of each episode.
    """
    core, text = caller.core, query.query or ""
    if not (core.projects and core.past.is_in_use()):
        return FromThePast()
    wanted = _filter(core, query.paths, *read_bounds(query.since, query.until, caller.now()))
    left_out = in_askers_context(core, query.query)

    def page(note: str) -> Page:
        return Page(query.limit, query.offset, room - size(note) - bool(note), by_episode, whole_turns)

    def passages(words: str, among: EpisodeFilter, note: str) -> FromThePast:
        prepared = asked if asked and words == text else prepare_query(core, words)
        recalling.embed_latest(core, prepared, among, left_out)
        found = recalling.passages_for(
            core, prepared, among, page(note), left_out=left_out, asked_for=bool(query.past)
        )
        return replace(found, note=note)

    with core.past.read() as tx:
        if named := episodes_named(tx, text, wanted):
            return recalling.outlines(tx, named, page(""))
        sought = narrow(core, tx, text, wanted)
    note = sought.told("Only {}.")
    if sought.has_subject:
        found = passages(sought.words, sought.wanted, note)
        # Whoever names a file or a day wants to know what happened there, even if no turn has the question's words.
        names_a_day = (query.since or query.until) and searched_period(text, caller.now())
        if found.has_matches or not (query.paths or sought.conditions or names_a_day):
            return found
        if sought.conditions:
            # A day or a file may be the subject, as in "why does it fail on Sunday?". Whoever asks for the past means
            # it as a limit, so there an episode outside that must spell it out.
            others = replace(wanted, mentions=sought.typed) if query.past else wanted
            found = passages(text, others, sought.told("The words match no {}, but these others."))
            if found.has_matches:
                return replace(found, continues_at=None)
        note = sought.told("The words match no {}. Here are those episodes all the same.")
    # Asked with no time and no file, the question is where the user stopped.
    listed = replace(sought.wanted, attended=not sought.wanted.narrow)
    found = recalling.overviews(
        core, listed, limit=query.limit, offset=query.offset, room=page(note).room, left_out=left_out
    )
    return replace(found, note=note if found.has_matches else sought.told("There are no {}."))


def list_episodes(
    caller: Caller,
    *,
    paths: Sequence[str] = (),
    limit: int | None = None,
    offset: int = 0,
) -> tuple[list[Excerpt], int]:
    """The latest episodes, each with its request and its last reply; and how many there are in all."""
    core = caller.core
    if not core.past.exists():
        return [], 0
    return browsing.listing(core, _filter(core, paths, None, None), limit, offset)


def browse(caller: Caller, text: str, *, limit: int, offset: int) -> FromThePast:
    """A page of what `recall` finds in the past, for someone who is typing. So nothing counts as used."""
    pick_up_commits(caller.core)
    query = Query.read({"query": text, "past": True, "limit": limit, "offset": offset})
    return search(caller, query, None, ROOM_FOR_ALL, by_episode=True, whole_turns=False)


def projects_of_writers(caller: Caller) -> dict[str, str | None]:
    """In a search of all projects, the key of the project that each writer is in."""
    return projects_by_recorder(caller.core) if caller.core.searched else {}


def names_a_memory(caller: Caller, key: str) -> bool:
    """Whether a memory's id is or starts with this."""
    with (core := caller.core.holding(key)).read() as tx:
        return bool(tx.memories.starting_with(one_line(key, 64).strip("[]"), core.spaces))


def episode_named(caller: Caller, key: str) -> Episode | None:
    """The episode with this id or start of an id. None if there is none, or if a memory's id starts so too."""
    if not caller.app.past.exists() or names_a_memory(caller, key):
        return None
    return browsing.find_episode(caller.core, key)


def show(caller: Caller, key: str) -> Excerpt:
    """One episode, whole."""
    return browsing.whole(caller.core, find(caller, key))


def sources_of(caller: Caller, memory: Memory) -> list[Excerpt]:
    """The episodes that a memory was taken from and that are still kept, each with the turn that says it."""
    keys = links_in(memory.source)
    return (
        browsing.with_closest_turn(caller.core, keys, memory.quote or memory.body)
        if keys and caller.app.past.exists()
        else []
    )


def memories_from(caller: Caller, episode: Episode) -> list[Memory]:
    """The memories that were learned or taken from an episode, those in force first."""
    found = []
    for core in caller.core.stores:
        with core.read() as tx:
            linking = tx.memories.with_source(episode.id, core.spaces)
            found += with_salience(core, tx, (m for m in linking if episode.id in links_in(m.source)))
    return sorted(found, key=lambda memory: memory.status != "active")


def has_records(caller: Caller, episode: Episode) -> bool:
    """Whether hooks followed the conversation, and what they told the agent is still kept."""
    with caller.core.past.read() as tx:
        return episode.kind == "conversation" and bool(tx.conversations.records(episode.origin))


def find(caller: Caller, key: str) -> Episode:
    """The episode whose id is or starts with this. Raises NotFound."""
    if episode := browsing.find_episode(caller.core, key):
        return episode
    raise NotFound(
        f"No episode of this project has the id {one_line(key, 64)}. `memserver list --past` shows ids."
    )
