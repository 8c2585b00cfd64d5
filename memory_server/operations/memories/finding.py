"""Asking the memory on an agent's behalf. Each answer comes with its text, the same in every front end."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

from memory_server.errors import BadFile, InvalidInput, StoreError
from memory_server.guard.check import Checked
from memory_server.guard.check import check as check_step
from memory_server.guard.in_force import awaiting_acceptance
from memory_server.guard.rules import Judge
from memory_server.inputs import Query, Step, Task
from memory_server.memories import file_notices
from memory_server.memories.fading import mark_used
from memory_server.memories.staleness import store_marks
from memory_server.memory import BYTES_PER_TOKEN, Memory, size
from memory_server.operations.caller import Caller, across_projects
from memory_server.operations.memories import following, in_force
from memory_server.operations.past import episodes
from memory_server.operations.past.pausing import agents_pause
from memory_server.past import switch
from memory_server.past.fixes import stored_failures
from memory_server.past.recalling import note_use
from memory_server.past.unasked import reverted_attempts
from memory_server.render import past as past_texts
from memory_server.render import replies
from memory_server.render.briefing import briefing_text
from memory_server.render.check import check_text
from memory_server.render.entries import entry
from memory_server.search import recall as recalling
from memory_server.search.briefing import Briefing, brief
from memory_server.search.candidates import SearchQuery, prepare_query
from memory_server.store.queries.memories import is_own
from memory_server.text.escape import clip
from memory_server.text.signature import signature
from memory_server.text.trim import trim

#: A recall waits no longer than this for the write lock, and otherwise leaves the use unnoted.
_MARK_USED_SECONDS = 0.2
#: An error is looked for at the end of the output, and then in the whole output trimmed to this size.
_OUTPUT_END_CHARS, _TRIMMED_OUTPUT_BYTES = 200_000, 8000
T = TypeVar("T")


@dataclass(frozen=True)
class WithText(Generic[T]):
    found: T
    #: What an agent is shown, within the budget that was asked for.
    text: str


def recall(
    caller: Caller, given: Mapping[str, Any], *, whole: bool = False, past_follows: bool = False
) -> WithText[recalling.Recalled]:
    """Search, or fetch by id. What fits the text counts as used; with `whole`, every hit does.

    With `past_follows`, excerpts from the past fill the room that the memories leave, unless the query sets `past`.
    """
    query = Query.read(given)
    query.paths = caller.placed(query.paths)
    if query.all_projects:
        caller = across_projects(caller)
    if query.ids and any(episodes.episode_named(caller, key) for key in query.ids):
        return _page_with_episodes(caller, query)
    if query.past and not query.ids:
        return _recall_past(caller, query, whole)
    following.for_call(caller)
    only_memories = query.past is False or query.ids or query.kind or query.tags or query.offset
    past_follows = past_follows and not only_memories and switch.is_on(caller.core.settings)
    found = recalling.recall(caller.core, query)
    memories = [hit.memory for hit in found.hits]
    if not query.ids:
        store_marks(caller.core, memories)
    reply = replies.recalled(found, caller.now())
    room = query.max_tokens * BYTES_PER_TOKEN
    spare = room - size(reply.text) - 1
    # The past may take the room that imported text has, up to half of the reply.
    imported = sum(
        size(entry(m, caller.now()))
        for m in memories
        if not (is_own(m) or m.is_learned or m.pinned or m.guards)
    )
    past_room = max(spare, min(spare + imported, room // 2))
    past_text = _past_after_memories(caller, query, found.asked, past_room) if past_follows else ""
    if past_text and size(past_text) > spare:
        less = query.model_copy(update={"max_tokens": (room - size(past_text) - 1) // BYTES_PER_TOKEN})
        reply = replies.recalled(replace(found, query=less), caller.now())
    mark_used(caller.core, [m.id for m in memories] if whole else reply.shown, _MARK_USED_SECONDS)
    return WithText(found, reply.text + (past_text and f"\n{past_text}"))


def _past_after_memories(caller: Caller, query: Query, asked: SearchQuery | None, room: int) -> str:
    """The text from the past that follows the memories. If the past fails, it says so, and the memories still show."""
    episodes.pick_up_commits(caller.core)
    try:
        past = episodes.search(caller, query, asked, room - past_texts.FRAME_ROOM)
    except (StoreError, BadFile) as error:
        return clip(f"The past was not searched. {error}", room)
    note_use(caller.core, past.excerpts)
    return past_texts.recalled(past.excerpts, past.continues_at, past.note, room)


def _recall_past(caller: Caller, query: Query, whole: bool) -> WithText[recalling.Recalled]:
    if query.kind or query.tags:
        raise InvalidInput("Episodes have no `kind` or `tags`. Leave those out, or leave out `past`.")
    episodes.pick_up_commits(caller.core)
    room = episodes.ROOM_FOR_ALL if whole else query.max_tokens * BYTES_PER_TOKEN
    asked = prepare_query(caller.core, query.query) if query.query and caller.app.past.is_in_use() else None
    notices = [f"Keyword search only. {asked.notice}"] if asked and asked.notice else []
    note = "".join(f"\n{clip(notice, room // 3)}" for notice in notices)
    past = episodes.search(caller, query, asked, room - size(note) - past_texts.FRAME_ROOM, by_episode=whole)
    note_use(caller.core, past.excerpts)
    text = past_texts.recalled(past.excerpts, past.continues_at, past.note, room - size(note))
    cause = "" if past.excerpts else episodes.why_empty(caller)
    notices += filter(None, [cause or past.note])
    if cause or not text:
        is_too_long = past.continues_at is not None
        text = cause or ("Nothing fits; raise max_tokens." if is_too_long else "Nothing in the past matches.")
    found = recalling.Recalled(query, [], past.continues_at is not None, notices=notices, past=past.excerpts)
    return WithText(found, clip(text + note, room))


def _page_with_episodes(caller: Caller, query: Query) -> WithText[recalling.Recalled]:
    keys = [key for key in query.ids if not episodes.episode_named(caller, key)]
    hits = recalling.recall(caller.core, query.model_copy(update={"ids": keys})).hits if keys else []
    excerpts = [episodes.show(caller, key) for key in query.ids if key not in keys]
    mark_used(caller.core, [hit.memory.id for hit in hits])
    note_use(caller.core, excerpts)
    entries = [
        (hit.memory.id, entry(hit.memory, caller.now(), replies.marks(hit), labels=True)) for hit in hits
    ]
    entries += [(each.episode.id, past_texts.excerpt_text(each)) for each in excerpts]
    text = past_texts.page(entries, query.offset, query.max_tokens * BYTES_PER_TOKEN)
    return WithText(recalling.Recalled(query, hits, past=excerpts), text)


def briefing(caller: Caller, given: Mapping[str, Any]) -> WithText[Briefing]:
    """What an agent must know before it starts."""
    asked = Task.read(given)
    if pause := agents_pause(caller):
        return WithText(Briefing([]), str(pause))
    following.for_call(caller)
    found = brief(caller.core, asked.task)
    found = replace(found, warnings=[*found.warnings, *file_notices.tell(caller.core, to_user=False)])
    return WithText(found, briefing_text(found, caller.now(), asked.max_tokens))


def check(caller: Caller, given: Mapping[str, Any]) -> WithText[Checked]:
    """The rules, memories and reverted commits that bear on a planned step. A rule that would deny it counts as used."""
    step = Step.read(given)
    step.paths = caller.placed(step.paths)
    following.for_call(caller)
    judge = Judge(in_force.rules_of(caller), partial(in_force.rules_at, caller))
    if_accepted = Judge(awaiting_acceptance(caller.core), partial(in_force.waiting_at, caller))
    found = check_step(caller.core.about(step.paths), step, judge, if_accepted, caller.folder)
    if caller.project and caller.app.past.exists() and switch.is_on(caller.core.settings):
        with suppress(StoreError, BadFile):  # `recall` and `doctor` name a fault of the past.
            episodes.pick_up_commits(caller.core)
            text = "\n".join(filter(None, [step.plan, step.command]))
            found = replace(found, reverted=reverted_attempts(caller.core, text, step.paths))
    mark_used(caller.core, [violation.rule.id for violation in found.violations])
    return WithText(found, check_text(found, caller.now()))


def known_failure(caller: Caller, output: str) -> tuple[str, Memory] | None:
    """A title and the stored failure with this error, which counts as used. No store is created for the question."""
    if not caller.app.store.database.exists():
        return None
    core = caller.core
    known = stored_failures(core, signature(output[-_OUTPUT_END_CHARS:]))
    known = known or stored_failures(core, signature(trim(output, _TRIMMED_OUTPUT_BYTES)))
    if not known:
        return None
    title, (memory, *_) = next(iter(known.items()))
    mark_used(core, [memory.id])
    return title, memory
