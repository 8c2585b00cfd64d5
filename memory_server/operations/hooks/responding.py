"""Answering a hook's event with the store at hand, and recording the answer."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from memory_server.app import App
from memory_server.clients.protocol import Answer, Event
from memory_server.conversation import (
    after_tool,
    before_tool,
    compaction,
    distilling,
    feed_past,
    hiding,
    prompt,
    record_words,
    start,
    weakening,
)
from memory_server.conversation.hook_context import HookContext
from memory_server.conversation.record_words import Heard
from memory_server.conversation.reminders import size_warning
from memory_server.conversation.state import Conversation, View
from memory_server.core import Core
from memory_server.errors import GitFailed, StoreError
from memory_server.guard.in_force import InForce, from_snapshot
from memory_server.guard.notes import ConversationNotes
from memory_server.guard.rule_set import RuleSet
from memory_server.memory import BANNER, Memory, digest, size, stamp
from memory_server.operations.caller import Caller
from memory_server.operations.hooks import guarding, hook_calls, hook_events
from memory_server.operations.hooks.hook_calls import HookCall
from memory_server.operations.hooks.timeouts import on_a_thread
from memory_server.operations.memories import following, in_force
from memory_server.operations.past.pausing import current_pause
from memory_server.past import switch
from memory_server.past.pauses import Pause, current, faults_in, note_run_out, read_pauses, running
from memory_server.past.recording import expire, recording
from memory_server.search import relevant
from memory_server.settings import Settings
from memory_server.store.database import Database
from memory_server.system.checkout import Checkout
from memory_server.system.receipts import Receipt
from memory_server.system.shared_listing import Lister
from memory_server.text.speech.hidden import Hidden
from memory_server.text.speech.prompts import worth_keeping
from memory_server.text.speech.speakers import split_by_speaker

T = TypeVar("T")
#: How long to wait for the conversation's other hooks: to take down the user's words, and to save the state.
_WORDS_SECONDS, _STATE_SECONDS = 0.9, 0.5
#: How long the start of a conversation looks for damage in each file. The daily backup reads all of the past.
_CHECK_SECONDS = 0.05


def _say_nothing(hook: HookContext) -> Answer:
    return Answer()


_HANDLERS: dict[str, Callable[[HookContext], Answer]] = {
    "start": start.at_start,
    "subagent": start.for_subagent,
    "before_compact": compaction.before_compaction,
    "after_compact": compaction.after_compaction,
    "request": compaction.before_request,
    "reply": _say_nothing,
    "summary": compaction.keep_summary,
    "loaded": start.note_loaded,
    "before_tool": before_tool.answer,
    "after_tool": after_tool.follow_up,
}
log = logging.getLogger(__name__)


@dataclass
class Afterwards:
    """Background jobs that the engine starts after an event. Each field holds the caller to run the job for, or None."""

    #: Embed the new turns now, so that a later search need not wait for that.
    embed: Caller | None = None
    distill: Caller | None = None


def answer_event(app: App, call: HookCall, faults: list[str], afterwards: Afterwards) -> bytes:
    """What the hook should print. `faults` are messages for the user."""
    return hook_events.answer(
        call, app.settings, faults, app.clock(), partial(Responder, app, faults, afterwards)
    )


class Responder:
    """Answers one event with the store at hand."""

    def __init__(
        self,
        app: App,
        faults: list[str],
        afterwards: Afterwards,
        event: Event,
        lister: Lister,
        receipt: Receipt,
    ) -> None:
        self._app, self._settings, self._event, self._afterwards = app, app.settings, event, afterwards
        self._began, self._faults, self._lister = time.monotonic(), faults, lister
        self._receipt = receipt
        #: A store that has failed is not waited for again.
        self._failure: StoreError | None = None

    def rules_at(self, root: Path | None) -> InForce:
        """The rules in force in a checkout. Raises `StoreError` or `GitFailed` if they cannot be had."""
        app = self._app
        if not (
            app.store.database.exists() or app.store.snapshot.checkout(None) or app.settings.accept_shared
        ):
            return InForce(root=root, rules=RuleSet([]))  # Nothing has ever been stored.
        caller = Caller(app, None, "hook", self._settings, lister=self._lister)
        return self._in_time(lambda: in_force.rules_at(caller, root))

    def running_pause(self) -> Pause | None:
        """The pause that the event's project is in."""
        return _running_pause(self._app, self._settings, self._event)

    def respond(self, settled: Sequence[str] = ()) -> Answer:
        """Answer the event and record it. The guard has dealt with the rules whose ids are `settled`."""
        if self._settings.past_in_database:
            self._look_for_the_past()
        app, settings, event = self._app, self._settings, self._event
        if event.moment in ("start", "prompt"):
            switch.notice_changes(settings, app.clock().timestamp(), event.conversation)
        if event.moment == "start":
            self._faults += filter(None, [app.past.fault(_CHECK_SECONDS), app.learned_fault(_CHECK_SECONDS)])
        hidden = hiding.hidden_in(settings, event)
        event = self._event = hiding.masked(event, hidden)
        if pause := _running_pause(app, settings, event):
            return self._while_paused(pause, hidden)
        if event.moment in ("start", "after_compact"):
            self._receipt.note(due=event.moment, source=event.source)
        heard = _record_words(app, settings, event, hidden, _own_recent(app, settings, event))
        if any(each.speaker == "user" for each in (*heard.prompt, *heard.fresh)):
            ConversationNotes(settings.home, event.conversation).user_spoke()
        only_for_the_past = event.moment in ("after_batch", "reply", "end")
        if only_for_the_past and not switch.is_on(settings):
            return Answer()
        if event.moment == "prompt" and settings.recall_on_prompt:
            app.embedder.start()
        hook = self._context(heard.state, settled, hidden)
        if event.moment in ("start", "end") and distilling.at_boundary(hook):
            self._afterwards.distill = Caller(app, hook.checkout, "hook")
        if event.moment in ("start", "reply"):
            self._afterwards.embed = Caller(app, hook.checkout, "hook")
        if event.moment == "end":
            return Answer()
        is_agents_doing = event.is_about_tool or event.moment == "reply"
        if not is_agents_doing:
            feed_past.keep_event(hook, heard.fresh)
        answer = Answer() if event.moment == "after_batch" else self._handled(hook, heard)
        if is_agents_doing:
            feed_past.keep_event(hook, heard.fresh)
        if only_for_the_past:
            return Answer()
        if event.moment == "before_tool":  # The guard adds the notices.
            return answer
        if event.moment in ("start", "prompt") and not hook.is_repeat:
            answer = hook_calls.telling(answer, event, distilling.learned_notice(hook))
        return guarding.with_notices(answer, event, settings, self._faults, hook.now, self._lister)

    def _look_for_the_past(self) -> None:
        """If its database does not answer in time, do without it for this event, so that nothing waits for it again."""
        app = self._app

        def ask(database: Database) -> None:
            with database.reading():
                pass

        try:
            self._in_time(partial(ask, app.store.database))
            on_a_thread(app, partial(ask, app.past.database))
        except StoreError as error:
            self._app = app.with_settings(self._settings)
            self._app.past = app.past.out_of_reach(error)
            if not self._failure:  # The store's own failure is told with the rules.
                self._faults.append(f"What is said waits on this machine for now. {error}")

    def _while_paused(self, pause: Pause, hidden: Hidden) -> Answer:
        """Do the guard's part alone, and record nothing."""
        event, settings = self._event, self._settings
        if event.moment == "before_tool":
            question = settings.confirm_changes and weakening.question(
                self._context(Conversation(), (), hidden)
            )
            return _with_banner(question or Answer())
        answer = start.while_paused(event, pause)
        if pause.guards:
            return answer
        if event.moment != "start":
            self._faults += faults_in([pause])
        if event.moment == "prompt" and any(each.speaker == "user" for each in split_by_speaker(event.text)):
            ConversationNotes(settings.home, event.conversation).user_spoke()
        return guarding.with_notices(answer, event, settings, self._faults, self._app.clock(), self._lister)

    def _context(self, state: Conversation, settled: Sequence[str], hidden: Hidden) -> HookContext:
        app, settings, event = self._app, self._settings, self._event
        checkout = _checkout(app, settings, event)
        hook = HookContext(
            event=event,
            settings=settings,
            now=app.clock(),
            checkout=checkout,
            core=None,
            past=app.past,
            rules=[],
            conversation=state,
            hidden=hidden,
            settled=settled,
            receipt=self._receipt,
        )
        if settings.past_in_database and checkout:
            # A folder without git may have been given another writer than its path says.
            known = None if checkout.git_dir else app.store.snapshot.checkout(checkout.root)
            here = replace(checkout, writer=known.writer) if known and known.writer else checkout
            hook.offline_core = replace(app.core(here, settings), project="")

        def fetch() -> tuple[Core, list[Memory]]:
            caller = Caller(app, checkout, "hook", settings, lister=self._lister)
            if event.moment == "start":  # Another program may have written to the store.
                app.store.update_snapshot(caller.core.spaces, afresh=True)
            if event.is_frequent:  # Such events are many, and seldom show a rule.
                return caller.core, [m for each in in_force.rules_of(caller).chain for m in each.rules.all]
            return caller.core, relevant.pinned_or_guarding(caller.core)

        try:
            hook.core, hook.rules = self._in_time(fetch)
            hook.checkout = hook.core.checkout
            if following.for_event(hook.core, event, self._began):
                hook.rules = relevant.pinned_or_guarding(hook.core)
        except (StoreError, GitFailed) as error:
            self._go_by_snapshot(hook, error)
        return hook

    def _go_by_snapshot(self, hook: HookContext, error: Exception) -> None:
        snapshot, root = self._app.store.snapshot, hook.checkout.root if hook.checkout else None
        if copy := from_snapshot(snapshot, root, hook.now, self._lister):
            hook.rules = relevant.by_salience(copy.rules.all)
        if self._app.store.database.exists() or snapshot.checkout(None):
            self._faults.append(guarding.store_fault(error, has_copy=copy is not None))

    def _handled(self, hook: HookContext, heard: Heard) -> Answer:
        event, answer = self._event, None
        # A search runs before the conversation is locked, since parallel hooks wait for that lock.
        handle = prompt.prepare(hook, heard.prompt) if event.moment == "prompt" else _HANDLERS[event.moment]
        try:
            if event.conversation:
                with recording(
                    self._app.past, self._app.clock, event.conversation, _STATE_SECONDS
                ) as hook.recording:
                    answer = _answer_and_record(hook, handle)
        except StoreError as error:
            log.warning("hook: %s", error)
        hook.recording = None
        return answer or _with_banner(start.with_what_is_due(hook, handle))

    def _in_time(self, work: Callable[[], T]) -> T:
        if self._failure:
            raise self._failure
        try:
            return on_a_thread(self._app, work)
        except (StoreError, GitFailed) as error:
            log.warning("hook: %s", error)
            self._failure = error if isinstance(error, StoreError) else None
            raise


def _own_recent(app: App, settings: Settings, event: Event) -> list[Pause]:
    """The pauses of this checkout that a recorded conversation may have lain in."""
    since = (app.clock() - settings.conversation_lifetime).timestamp()
    recent = [pause for pause in read_pauses(settings.home) if (pause.end or since) > since]
    checkout = _checkout(app, settings, event) if recent else None
    return [pause for pause in recent if pause.reaches([checkout.writer] if checkout else [])]


def _running_pause(app: App, settings: Settings, event: Event) -> Pause | None:
    note_run_out(settings.home, now := app.clock().timestamp())
    if not running(settings.home, now):
        return None
    with suppress(StoreError, GitFailed):  # The same fault is met and logged when the rules are fetched.
        if checkout := _checkout(app, settings, event):
            return current_pause(Caller(app, checkout, "hook", settings))
    copy = app.store.snapshot.checkout(guarding.root_of(event, settings))  # The folder may have been deleted.
    return current(settings.home, [copy.writer or ""] if copy else [], now)


def _record_words(app: App, settings: Settings, event: Event, hidden: Hidden, pauses: list[Pause]) -> Heard:
    """Record what was said, first of all: a hook that runs out of time later must not lose it."""
    if record_words.concerns_words(event, pauses):
        with suppress(StoreError):  # Upkeep makes up for it.
            expire(app.past, app.clock(), settings.conversation_lifetime)
        try:
            with recording(app.past, app.clock, event.conversation, _WORDS_SECONDS) as opened:
                return record_words.record(opened, settings, event, app.clock(), pauses, hidden)
        except StoreError as error:
            log.warning("hook: %s", error)
    passages = split_by_speaker(event.text) if event.moment == "prompt" else []
    return Heard(worth_keeping(hidden.cleared_passages(passages)))


def _with_banner(answer: Answer) -> Answer:
    return replace(answer, text=f"{BANNER} {answer.text}") if answer.text else answer


class _Before(NamedTuple):
    """What the agent had seen, and what was due, before the handler ran."""

    view: View
    seen: set[str]
    briefing_due: str
    was_compacted: bool


def _answer_and_record(hook: HookContext, handle: Callable[[HookContext], Answer]) -> Answer:
    event, opened = hook.event, hook.recording
    assert opened
    hook.conversation = Conversation.load(opened.state)
    may_repeat = event.delivery and event.moment != "before_tool"
    if may_repeat and hook.conversation.delivered_again(event.delivery, hook.now, event.route):
        hook.is_repeat = True
    before = _Before(
        hook.view, {*hook.view.shown, *hook.view.offered}, hook.conversation.briefing_due, hook.is_compacted
    )
    answer = _with_banner(start.with_what_is_due(hook, _say_nothing if hook.is_repeat else handle))
    if not hook.is_repeat:
        answer = replace(answer, notice=answer.notice or size_warning(hook))
    record = None
    if answer.text and not (answer.is_on_record or _decided_again(hook, answer)):
        kind = {"deny": "denial", "ask": "question", None: "injection"}[answer.decision]
        # Only a decision repeats words of the call.
        text = hook.hidden.mask(answer.text) if answer.decision else answer.text
        hook.record(kind, text, size(answer.text), **_about(hook))
        record = [stamp(hook.now), kind, event.occasion]
    if answer.text or answer.notice or event.moment in ("start", "after_compact"):
        # Written before the state, so that nothing can count as shown without it.
        _write_receipt(hook, answer, before, record)
    opened.save(hook.conversation.dump())
    opened.mark_active(stamp(hook.now), event.client.name, hook.checkout.writer if hook.checkout else None)
    return answer


def _about(hook: HookContext) -> dict[str, Any]:
    """What the answer's record notes of it. See `Record.about`."""
    about: dict[str, Any] = {role: ids for role, ids in hook.roles.items() if ids}
    if "fixes" in about:
        about["moment"] = hook.conversation.offered_fixes[hook.event.agent]
    return about


def _write_receipt(hook: HookContext, answer: Answer, before: _Before, record: list[str] | None) -> None:
    """Note what must be taken back, and what is due again, if the hook does not print the answer."""
    event, is_new_context = hook.event, hook.view is not before.view
    shown = [
        key for key in (*hook.view.shown, *hook.view.offered) if is_new_context or key not in before.seen
    ]
    if not answer.decision:  # A reminder repeats rules that were shown before.
        shown += [m.id for m in hook.rules if m.pinned and f"[{m.id}]" in answer.text]
    has_restored = before.was_compacted and not hook.is_compacted
    has_briefed = before.briefing_due and not hook.conversation.briefing_due
    due = ""
    if event.moment in ("after_compact", "request", "subagent") or has_restored:
        due = "after_compact"
    elif event.moment == "start" or has_briefed:
        due = "start"
    hook.receipt.note(
        due="" if hook.is_repeat and not answer.text else due,
        source=event.source if event.moment == "start" else before.briefing_due,
        notice=answer.notice,
        shown=shown,
        record=record,
    )


def _decided_again(hook: HookContext, answer: Answer) -> bool:
    """Whether this decision repeats one on the same delivery. It is given again, but recorded only once."""
    if not (answer.decision and hook.event.delivery):
        return False
    return hook.conversation.delivered_again(
        digest(hook.event.delivery, answer.text), hook.now, hook.event.route
    )


def _checkout(app: App, settings: Settings, event: Event) -> Checkout | None:
    folder = settings.project or event.folder
    project = app.checkout(folder, chosen=bool(settings.project)) if os.path.isdir(folder) else None
    if project and project.git_dir and event.cwd != project.root and os.path.isdir(event.cwd):
        # The agent may have moved into a worktree, from whose root its paths then count.
        if (here := app.checkout(event.cwd)) and here.writer == project.writer:
            return here
    return project
