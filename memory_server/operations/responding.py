"""From an event to its answer."""

import logging
import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from memory_server.app import App
from memory_server.clients.events import Answer, Event
from memory_server.conversation import after_tool, compaction, denials, feed_past, prompt, record_words, start
from memory_server.conversation.hook_context import HookContext
from memory_server.conversation.record_words import Heard
from memory_server.conversation.size_warning import size_warning
from memory_server.conversation.state import Conversation
from memory_server.core import Core
from memory_server.errors import BadFile, GitFailed, StoreError, StoreUnreachable
from memory_server.memory import STORED_FIELDS, Memory, digest, stamp
from memory_server.operations import following
from memory_server.operations.caller import Caller
from memory_server.operations.pausing import current_pause
from memory_server.past import switch
from memory_server.past.pauses import Pause, read_pauses
from memory_server.search import relevant
from memory_server.settings import Settings
from memory_server.system.checkout import Checkout
from memory_server.system.fault_log import describe
from memory_server.text.prompts import BANNER, worth_keeping
from memory_server.text.speakers import split_by_speaker

_STORE_SECONDS = 0.8
#: How many times that wait is repeated while the process is busy, and below what processor time it is not.
_STORE_WAITS, _IDLE_SECONDS = 4, _STORE_SECONDS / 8
#: How long to wait for the records: to take down the user's words, and to save the state.
_WORDS_SECONDS, _STATE_SECONDS = 0.9, 0.5
_HANDLERS: dict[str, Callable[[HookContext], Answer]] = {
    "start": start.at_start,
    "subagent": start.for_subagent,
    "before_compact": compaction.before_compaction,
    "after_compact": compaction.after_compaction,
    "summary": compaction.keep_summary,
    "loaded": start.note_loaded,
    "before_tool": denials.before_tool,
    "after_tool": after_tool.follow_up,
}
log = logging.getLogger(__name__)


def respond(app: App, settings: Settings, event: Event, *, alone: bool = False) -> Answer:
    """Answer an event and record it. `alone` is for a hook's own process, which has no model loaded."""
    began = time.monotonic()
    if event.moment in ("start", "prompt"):
        switch.notice_changes(settings, app.clock().timestamp(), event.conversation)
    pauses = _pauses(settings)
    if pause := _running_pause(app, settings, event, pauses):
        return start.while_paused(event, pause)
    heard = _record_words(app, settings, event, _own_recent(app, settings, event, pauses))
    only_for_the_past = event.moment in ("after_batch", "reply")
    if only_for_the_past and not switch.is_on(settings):
        return Answer()
    if alone and event.moment == "prompt" and settings.recall_on_prompt:
        app.embedder.start_if_cached()
    checkout = _checkout(app, settings, event)
    hook = HookContext(
        event=event,
        settings=settings,
        now=app.clock(),
        checkout=checkout,
        core=None,
        rules=[],
        conversation=heard.state,
    )
    outage = False
    try:
        hook.core, hook.rules = _fetch_rules(app, settings, checkout)
        if following.for_event(hook.core, event, began, alone=alone):
            hook.rules = relevant.pinned_or_guarding(hook.core)
    except StoreError as error:
        log.warning("hook: %s", error)
        outage = isinstance(error, StoreUnreachable)
    if not event.is_about_tool:
        feed_past.keep_event(hook, heard.fresh)
    if only_for_the_past:
        app.turn_ended.set()
        return Answer()
    # A search runs before the records are locked, since parallel hooks wait for that lock.
    handle = (
        prompt.prepare(hook, heard.prompt, alone) if event.moment == "prompt" else _HANDLERS[event.moment]
    )
    answer = None
    try:
        if event.conversation:
            with app.conversations.open(write=True, wait=_STATE_SECONDS) as hook.records_tx:
                answer = _answer_and_record(hook, handle, outage)
    except StoreError as error:
        log.warning("hook: %s", error)
        hook.records_tx = None
    if answer is None:
        answer = _with_banner(handle(hook))
    if event.is_about_tool:
        feed_past.keep_event(hook, heard.fresh)
    return answer


def _pauses(settings: Settings) -> list[Pause]:
    """A damaged list of pauses must not turn the guard off."""
    try:
        return read_pauses(settings.home)
    except BadFile as error:
        log.warning("hook: %s", error)
        return []


def _own_recent(app: App, settings: Settings, event: Event, pauses: list[Pause]) -> list[Pause]:
    """The pauses of this checkout that a recorded conversation may have lain in."""
    since = (app.clock() - settings.conversation_lifetime).timestamp()
    recent = [pause for pause in pauses if (pause.end or since) > since]
    checkout = _checkout(app, settings, event) if recent else None
    return [pause for pause in recent if pause.reaches([checkout.writer] if checkout else [])]


def _running_pause(app: App, settings: Settings, event: Event, pauses: list[Pause]) -> Pause | None:
    if not any(pause.covers(app.clock().timestamp()) for pause in pauses):
        return None
    with suppress(StoreError, GitFailed):  # The same fault is met and logged when the rules are fetched.
        return current_pause(Caller(app, _checkout(app, settings, event), "hook", settings))
    return None


def _record_words(app: App, settings: Settings, event: Event, pauses: list[Pause]) -> Heard:
    """Record what was said, first of all: a hook that runs out of time later must not lose it."""
    if record_words.concerns_words(event, pauses):
        try:
            with app.conversations.open(write=True, wait=_WORDS_SECONDS) as records_tx:
                return record_words.record(records_tx, settings, event, app.clock(), pauses)
        except StoreError as error:
            log.warning("hook: %s", error)
    return Heard(worth_keeping(split_by_speaker(event.text)) if event.moment == "prompt" else [])


def _with_banner(answer: Answer) -> Answer:
    return replace(answer, text=f"{BANNER} {answer.text}") if answer.text else answer


def _answer_and_record(hook: HookContext, handle: Callable[[HookContext], Answer], outage: bool) -> Answer:
    event, records_tx = hook.event, hook.records_tx
    assert records_tx
    hook.conversation = Conversation.load(records_tx.state(event.conversation))
    if hook.settings.database_url:
        place = hook.checkout.place if hook.checkout else ""
        if hook.core:
            records_tx.set_last_known(place, [[getattr(m, n) for n in STORED_FIELDS] for m in hook.rules])
        elif outage:
            known = (
                Memory(**dict(zip(STORED_FIELDS, row, strict=False))) for row in records_tx.last_known(place)
            )
            hook.rules = [memory for memory in known if not memory.expired(hook.now)]
    may_repeat = event.delivery and event.moment != "before_tool"
    if may_repeat and hook.conversation.delivered_again(event.delivery, hook.now):
        return Answer()
    answer = _with_banner(handle(hook))
    answer = replace(answer, notice=answer.notice or size_warning(hook))
    if not _decided_again(hook, answer):
        hook.record({"deny": "denial", "ask": "question", None: "injection"}[answer.decision], answer.text)
    project = hook.core.project if hook.core else None
    writer = hook.checkout.writer if hook.checkout else None
    records_tx.save(
        event.conversation, project, event.client.name, stamp(hook.now), hook.conversation.dump(), writer
    )
    return answer


def _decided_again(hook: HookContext, answer: Answer) -> bool:
    """Whether this decision repeats one on the same delivery. It is given again, but recorded only once."""
    if not (answer.decision and hook.event.delivery):
        return False
    return hook.conversation.delivered_again(digest(hook.event.delivery, answer.text), hook.now)


def _checkout(app: App, settings: Settings, event: Event) -> Checkout | None:
    folder = settings.project or event.folder
    project = app.checkout(folder, chosen=bool(settings.project)) if os.path.isdir(folder) else None
    if project and project.marks and event.cwd != project.root and os.path.isdir(event.cwd):
        # The agent may have moved into a worktree, from whose root its paths then count.
        if (here := app.checkout(event.cwd)) and here.marks[:1] == project.marks[:1]:
            return here
    return project


def _fetch_rules(app: App, settings: Settings, checkout: Checkout | None) -> tuple[Core, list[Memory]]:
    """Fetch the rules on a thread, so that a store that hangs cannot hold the agent up."""
    if not app.store.engine.exists():
        raise StoreError(f"There is no store at {app.store.engine.location} yet. Run `memserver doctor`.")
    outcome: queue.SimpleQueue[tuple[Core, list[Memory]] | StoreError] = queue.SimpleQueue()

    def work() -> None:
        try:
            core = Caller(app, checkout, "hook", settings).core
            outcome.put((core, relevant.pinned_or_guarding(core)))
        except Exception as error:  # noqa: BLE001 - the thread's edge
            outcome.put(error if isinstance(error, StoreError) else StoreError(describe(error)))

    threading.Thread(target=work, daemon=True).start()
    for _ in range(_STORE_WAITS):
        used = time.process_time()
        try:
            result = outcome.get(timeout=_STORE_SECONDS)
        except queue.Empty:
            if time.process_time() - used < _IDLE_SECONDS:
                break  # Waiting, and not just slow.
            continue
        if isinstance(result, StoreError):
            raise result
        return result
    silent = StoreUnreachable if settings.database_url else StoreError
    raise silent(f"The store at {app.store.engine.location} is locked or did not answer in time.")
