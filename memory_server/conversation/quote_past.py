"""Quoting the past unasked: where the last conversation stopped, and what bears on a prompt or on a file."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from memory_server.clients.reading import reader_of
from memory_server.conversation.hook_context import HookContext
from memory_server.core import Core
from memory_server.episode import Excerpt
from memory_server.memory import BANNER, BYTES_PER_TOKEN, Memory, size
from memory_server.past import recalling, unasked
from memory_server.past.browsing import project_filter
from memory_server.past.excerpts import outcomes
from memory_server.past.turns import has_substance, is_about_the_work
from memory_server.projects.writers import writers_of
from memory_server.render.budget import BudgetedText
from memory_server.render.past import ABOUT_FILE, LAST_CONVERSATION, QUOTED, excerpts_text
from memory_server.search.candidates import SearchQuery, keyword_query, prepare_query
from memory_server.text.escape import one_line
from memory_server.text.periods import searched_period
from memory_server.text.speech.speakers import without_live_tags

#: In bytes: the last conversation with its title; and by the number of episodes, those for a prompt and for a file.
_START_ROOM = 200 * BYTES_PER_TOKEN - len(BANNER) - 2
_ROOMS = {0: 0, 1: 500 * BYTES_PER_TOKEN, 2: 650 * BYTES_PER_TOKEN, 3: 650 * BYTES_PER_TOKEN}
_FILE_ROOMS = {1: 350 * BYTES_PER_TOKEN, 2: 500 * BYTES_PER_TOKEN, 3: 500 * BYTES_PER_TOKEN}
_RECENT_EPISODES = 5
#: How many characters of the user's latest request stand for the task, and how many of a path are shown.
_TASK_LENGTH, _PATH_WIDTH = 1000, 200
_FILES_OF_A_CALL = 3


def add_last_conversation(hook: HookContext, reply: BudgetedText, handoff: Memory | None) -> None:
    """At the start of a new conversation, say where the last one stopped."""
    if hook.settings.briefing:
        room = min(_START_ROOM, reply.room - 1) - size(LAST_CONVERSATION) - 1
        last = hook.ask_past(
            lambda core: unasked.last_conversation(core, hook.event.conversation, handoff, room)
        )
        if last and last.episode.id not in hook.muted:
            reply.add(excerpts_text(LAST_CONVERSATION, [last]))


def _may_quote(hook: HookContext) -> bool:
    # Until a fork's transcript exists, nothing tells which earlier turns it has in its context.
    state = hook.conversation
    return bool(hook.event.conversation) and hook.keeps_past and not (state.forked_at and not state.inherited)


def for_prompt(hook: HookContext, query: SearchQuery) -> list[Excerpt]:
    """The episodes to quote for a prompt, at any point of the conversation."""

    def find(core: Core) -> list[Excerpt]:
        if is_about_the_work(query.text):
            return _recent(hook, core, query.text)
        matches = unasked.for_prompt(core, query, hook.event.conversation, {*hook.view.shown, *hook.muted})
        return outcomes(matches, query, _ROOMS[len(matches)])

    if hook.event.agent or not _may_quote(hook):
        return []
    return _not_in_transcript(hook, hook.ask_past(find) or [])


def _recent(hook: HookContext, core: Core, prompt: str) -> list[Excerpt]:
    """The latest episodes, for "what did we do yesterday?". Without a period, only as the conversation's first prompt."""
    period = searched_period(prompt, hook.now)
    is_first_prompt = not (hook.conversation.calls or hook.view.prompts)
    is_opening_question = is_first_prompt and prompt.rstrip().endswith("?")
    if not (period or is_opening_question):
        return []
    wanted = (
        project_filter(core, since=period.since, until=period.until)
        if period
        else project_filter(core, kinds=["conversation"], attended=True)
    )
    limit, left_out = _RECENT_EPISODES if period else 1, {hook.event.conversation: 0.0}
    found = recalling.overviews(core, wanted, limit=limit + 1, offset=0, room=_ROOMS[2], left_out=left_out)
    return [each for each in reversed(found.excerpts[:limit]) if each.episode.id not in hook.view.shown]


def add_for_files(hook: HookContext, reply: BudgetedText, paths: Sequence[str]) -> None:
    """Add what was decided about a file that the agent has read or is about to edit."""
    if hook.settings.recall_on_read and _may_quote(hook):
        for path in paths[:_FILES_OF_A_CALL]:
            excerpts = hook.ask_past(partial(_for_file, hook, path, [*hook.view.shown, *reply.shown])) or []
            title = ABOUT_FILE.format(without_live_tags(one_line(path, _PATH_WIDTH)))
            add(hook, reply, _not_in_transcript(hook, excerpts), title)


def _for_file(hook: HookContext, path: str, shown: Sequence[str], core: Core) -> list[Excerpt]:
    changers = unasked.episodes_that_changed(core, path, hook.event.conversation, shown)
    if not (changers := [each for each in changers if each.id not in hook.muted]):
        return []
    task = f"{Path(path).stem}\n{_task(core, hook.event.conversation)}"
    # A tool's hook does not wait for the model.
    prepare = partial(prepare_query, core) if core.embedder.ready else keyword_query
    matches = unasked.for_file(core, prepare(task), changers, hook.event.conversation)
    if not matches:
        return []
    # A terse task says nothing of the matter, so the episode's own request helps to find its outcome.
    request = next((turn.text for turn in matches[0].turns if has_substance(turn.text)), "")
    query = prepare(f"{request[: _TASK_LENGTH // 2]}\n{task}")
    return outcomes(
        unasked.scored(core, query, [match.episode for match in matches]), query, _FILE_ROOMS[len(matches)]
    )


def _task(core: Core, conversation: str) -> str:
    """The user's latest request of substance in this conversation."""
    with core.past.read() as tx:
        own = tx.episodes.by_origin(writers_of(core), [conversation]).values()
        turns = [(turn.kind, turn.text) for episode in own for turn in tx.episodes.turns(episode.id)]
        # A script's prompt is only in the records.
        if not any(kind == "prompt" for kind, _ in turns):
            turns += [(record.kind, record.text) for record in tx.conversations.records(conversation)]
    requests = [text for kind, text in turns if kind in ("prompt", "plan") and has_substance(text)]
    return requests[-1][:_TASK_LENGTH] if requests else ""


def _not_in_transcript(hook: HookContext, excerpts: list[Excerpt]) -> list[Excerpt]:
    """The excerpts that the context lacks. A fork, or a session resumed under a new id, has its parent's turns."""
    transcripts = reader_of(hook.event.client)
    if not (excerpts and transcripts and hook.event.transcript):
        return excerpts
    rows = transcripts.row_ids(Path(hook.event.transcript))
    return [each for each in excerpts if not any((turn.row_id or "").encode() in rows for turn in each.turns)]


def add(hook: HookContext, reply: BudgetedText, excerpts: list[Excerpt], title: str = QUOTED) -> None:
    """Add the excerpts that are not muted if they fit, and note them as shown."""
    excerpts = [each for each in excerpts if each.episode.id not in hook.muted]
    if excerpts and reply.add(excerpts_text(title, excerpts)):
        reply.shown += [each.episode.id for each in excerpts]
        hook.roles["quoted"] += [each.episode.id for each in excerpts]
        hook.ask_past(lambda core: recalling.note_use(core, excerpts))
