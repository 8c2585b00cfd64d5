"""The guard's answer to a tool call, and what the user is told of the guard.

A hook with no engine imports this at every call, so it imports nothing that the store needs.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Protocol

from memory_server.clients.protocol import Answer, Event
from memory_server.errors import GitFailed, StoreError
from memory_server.guard import allowances, notices, own_commands
from memory_server.guard.changes import locate, seen_from, shell_writes
from memory_server.guard.in_force import InForce, from_snapshot, only_global
from memory_server.guard.notes import ConversationNotes, Decision, leave_for_the_records, may_hide_words
from memory_server.guard.rules import Judge, Violation
from memory_server.guard.shell.writes import Write
from memory_server.memory import BANNER, SHARED_FOLDER, stamp
from memory_server.operations.hooks.hook_calls import CAUSE_WIDTH, noting, telling
from memory_server.past import pauses, switch
from memory_server.render import verdicts
from memory_server.settings import Settings
from memory_server.system import environment
from memory_server.system.fault_log import log_fault
from memory_server.system.repository import git_dir_of, project_root
from memory_server.system.shared_listing import Lister
from memory_server.system.snapshot import Snapshot
from memory_server.text.escape import one_line


class StoreSide(Protocol):
    """What the guard asks of the store. `responding.Responder` provides it."""

    def rules_at(self, root: Path | None) -> InForce:
        """The rules in force in a checkout."""

    def running_pause(self) -> pauses.Pause | None:
        """The pause that the event's project is in."""

    def respond(self, settled: Sequence[str] = ()) -> Answer:
        """Answer the event and record it."""


def root_of(event: Event, settings: Settings) -> Path | None:
    """The root of the conversation's project, which is noted for the conversation. It may have been deleted."""
    folder = Path(environment.expand_user(settings.project or event.folder)).resolve()
    root = project_root(folder, chosen=bool(settings.project))
    snapshot = Snapshot(settings.home, settings.database_url)
    notes = ConversationNotes(settings.home, event.conversation)
    noted = notes.roots()
    # Once its folder is gone, a client names that folder still, or falls back to one such as the home.
    has_fallen_back = noted and not os.path.isdir(noted[0]) and not _is_a_project(snapshot, root)
    if has_fallen_back or not os.path.isdir(folder):
        gone = takewhile(lambda each: not os.path.isdir(each), (folder, *folder.parents))
        known = (each for each in (*gone, *noted) if os.path.isdir(each) or snapshot.checkout(each))
        return next(known, noted[0] if noted else root)
    if root:
        notes.works_in(root)
    return root


def _is_a_project(snapshot: Snapshot, root: Path | None) -> bool:
    """Whether the folder is a repository, or has rules of its own."""
    copy = snapshot.checkout(root)
    own = snapshot.space(copy.project) if copy and copy.project else None
    return bool(root and git_dir_of(root)) or bool(own and own.rules)


def store_fault(cause: Exception, *, has_copy: bool) -> str:
    """The message for a checkout whose rules the store cannot give."""
    state = (
        "goes by its last copy of the rules"
        if has_copy
        else "could not get this project's rules, and enforces only global ones"
    )
    return f"The guard {state}. {one_line(str(cause), CAUSE_WIDTH)}"


def with_notices(
    answer: Answer,
    event: Event,
    settings: Settings,
    faults: Sequence[str],
    now: datetime,
    lister: Lister,
    in_force: InForce | None = None,
) -> Answer:
    """The answer, with notices about the guard and with the faults that the user has not been told of yet.

    `in_force` is what the snapshot gave for this event, if that has been read and still holds.
    """
    if event.may_be_dropped or not (event.moment in ("start", "prompt") or event.is_about_tool):
        return answer
    notes = ConversationNotes(settings.home, event.conversation)
    if event.moment == "before_tool" and not event.client.abilities.shows_notices:
        # Such a client may ignore this answer's text, so the faults are told once more at another event.
        return telling(
            answer, event, [fault for fault in faults if notes.untold([f"before a call: {fault}"])]
        )
    for message in (messages := notes.untold(faults)):
        log_fault(settings.home, f"hook: {message}")
    if in_force is None:
        snapshot = Snapshot(settings.home, settings.database_url)
        in_force = from_snapshot(snapshot, root_of(event, settings), now, lister)
    if in_force and in_force.is_current and settings.guard:
        messages += [*notices.ended(settings.home, in_force), *notes.untold(notices.waiting(in_force))]
    return telling(answer, event, messages)


class Guard:
    """Answers one event before a tool call. `store` is slow, and is called only where the snapshot is not enough."""

    def __init__(
        self,
        event: Event,
        settings: Settings,
        now: datetime,
        faults: list[str],
        store: Callable[[], StoreSide] | None,
        lister: Lister,
    ) -> None:
        self._event, self._settings, self._now, self._store = event, settings, now, store
        self._snapshot = Snapshot(settings.home, settings.database_url)
        self._notes = ConversationNotes(settings.home, event.conversation)
        #: What has gone wrong, for the user.
        self._faults = faults
        self._lister, self._root = lister, root_of(event, settings)
        #: By root, the rules for which the snapshot was enough.
        self._current: dict[Path | None, InForce] = {}
        self._pause = self._running_pause()

    def answer(self) -> Answer:
        """Deny, ask, or have no objection."""
        event, settings = self._event, self._settings
        if event.comes_again:
            is_guarded = settings.guard and not (self._pause and self._pause.guards)
            return self._judged() if is_guarded else Answer()
        if self._pause and self._pause.guards:
            # The list of pauses is in the home folder, so a change there could end this one.
            changes = locate([*event.writes, *shell_writes(event.calls)], event.cwd)
            at_home = [each.intent for each in own_commands.of_changes(changes, settings.home, None)]
            return self._left_to_user([*self._recording_intents(), *at_home])
        if settings.guard and (event.command or event.writes):
            answer = self._judged()
        else:
            answer = self._after_guards_passed(
                [], locate([*event.writes, *shell_writes(event.calls)], event.cwd)
            )
        own = self._current.get(self._root)
        return with_notices(answer, event, settings, self._faults, self._now, self._lister, own)

    def _running_pause(self) -> pauses.Pause | None:
        home, now = self._settings.home, self._now.timestamp()
        if not (running := pauses.running(home, now)):
            return None
        self._faults += pauses.faults_in(running)
        copy = self._snapshot.checkout(self._root)
        own = pauses.current(home, [copy.writer or ""] if copy else [], now)
        return own or (self._store().running_pause() if self._store else None)

    def _recording_intents(self) -> list[str]:
        """What the call would do to start a recording that the user has stopped."""
        found = own_commands.turning_on(self._event.calls)
        return list(dict.fromkeys(own_commands.STARTS[what] for what in found if self._is_stopped(what)))

    def _is_stopped(self, what: own_commands.Recording) -> bool:
        if what == "pause":
            return bool(pauses.running(self._settings.home, self._now.timestamp()))
        if what == "distilling":
            return True  # Ask even if distilling is on, since a run on request ignores the daily cap.
        if what == "accepting":
            return not self._settings.accept_shared
        if what == "user words":
            return not self._settings.user_words
        return (
            switch.is_undecided(self._settings)
            if what == "undecided past"
            else not switch.is_on(self._settings)
        )

    def _left_to_user(self, intents: Sequence[str]) -> Answer:
        if not (intents and self._settings.confirm_changes):
            return Answer()
        text = f"{BANNER} Only the user may decide this. The agent wants to {', and to '.join(intents)}."
        return Answer(text, "ask" if self._event.can_ask else "deny")

    def _rules_at(self, root: Path | None) -> InForce:
        copy = from_snapshot(self._snapshot, root, self._now, self._lister)
        # On a shared database, the others' changes do not pass through this machine.
        if copy and copy.is_current and not self._settings.database_url:
            self._current[root] = copy
            return copy
        try:
            # If nothing has ever been stored, there is no guard whose loss the user must hear of.
            if root and not os.path.isdir(root) and self._snapshot.checkout(None):
                raise StoreError(f"The conversation's folder is gone: {root}")
            if not self._store:
                raise StoreError("The store did not answer in time.")
            rules = self._store().rules_at(root)
        except (StoreError, GitFailed) as error:
            self._faults.append(store_fault(error, has_copy=copy is not None))
            return copy or only_global(self._snapshot, root, self._now)
        self._faults += filter(None, [rules.withheld])
        return rules

    def _judged(self) -> Answer:
        event, home, now = self._event, self._settings.home, self._now.timestamp()
        # With neither an id nor a route, a second delivery of a call cannot be told from a second call.
        key = event.part_of or event.call or (event.delivery if event.route else "")
        delivery = allowances.Delivery(
            key and f"{event.conversation} {key}", "" if event.part_of else event.route
        )
        own = self._rules_at(self._root)
        verdict = Judge(own, self._rules_at).verdict(event.calls, event.writes, event.cwd)
        allowed = [v for v in verdict.violations if allowances.is_allowed(home, v.rule.id, now, delivery)]
        broken = [violation for violation in verdict.violations if violation not in allowed]
        heard = self._notes.heard() if broken else set()
        if refused := [v for v in broken if not (event.can_ask and (v.rule.ask or v.rule.id in heard))]:
            return self._deny(refused, own)
        if event.comes_again:  # The question is put then, and an allowance is used up then.
            return Answer()
        answer = self._after_guards_passed(
            [violation.rule.id for violation in verdict.violations], verdict.changes, own
        )
        if answer.decision == "deny":
            return answer
        if missed := [v for v in allowed if not allowances.use(home, v.rule.id, now, delivery)]:
            return self._deny(missed, own)
        if broken:
            asked = verdicts.question(broken, event.client.abilities.size_cap // 2)
            self._record_stop("question", text := f"{BANNER} {asked.text}", broken, asked.shown, own)
            answer = replace(answer, text="\n".join(filter(None, [text, answer.text])), decision="ask")
        return telling(answer, event, [verdicts.UNREAD]) if verdict.unread else answer

    def _deny(self, broken: Sequence[Violation], own: InForce) -> Answer:
        event = self._event
        reply = verdicts.denial(broken, event.client.abilities.size_cap, can_ask=event.can_ask)
        self._record_stop("denial", text := f"{BANNER} {reply.text}", broken, reply.shown, own)
        return noting(Answer(text, "deny"), verdicts.denial_notice(broken))

    def _record_stop(
        self, kind: str, text: str, broken: Sequence[Violation], shown: list[str], own: InForce
    ) -> None:
        event = self._event
        self._notes.stopped([violation.rule.id for violation in broken])
        if self._pause:
            return
        # Imported here, since most calls pass, and with no engine each pays for what this module imports.
        from memory_server.past.turns import kept_command

        decision = Decision(
            conversation=event.conversation,
            client=event.client.name,
            agent=event.agent,
            project=own.project,
            writer=own.writer,
            at=stamp(self._now),
            kind=kind,
            occasion=event.occasion,
            text=text,
            delivery=event.delivery,
            rules=shown,
            route=event.route,
            # The guard cannot mask private words, so where there may be any, only the rule's pattern is recorded.
            command=""
            if may_hide_words(self._settings.home, event.conversation, has_transcript=bool(event.transcript))
            else kept_command(event.command),
        )
        leave_for_the_records(self._settings.home, decision)

    def _after_guards_passed(
        self, settled: Sequence[str], located: Sequence[Write], own: InForce | None = None
    ) -> Answer:
        """The answer to a call that no guard denies."""
        answer = self._about_rules(settled, located, own)
        question = self._left_to_user(self._recording_intents())
        if not question.decision or answer.decision == "deny":
            return answer
        return replace(
            question, text="\n".join(filter(None, [question.text, answer.text])), notice=answer.notice
        )

    def _about_rules(self, settled: Sequence[str], located: Sequence[Write], own: InForce | None) -> Answer:
        """Stop a call that weakens a rule, or falls under one not yet shown. Most calls are answered without the store."""
        event = self._event
        root = own.root if own and own.is_current and not own.parent else None
        changes = seen_from(root, located)
        weakening = [
            *own_commands.of_calls(event.calls),
            *own_commands.of_tool(event.tool, event.arguments),
            *own_commands.of_changes(changes, self._settings.home, root),
        ]
        if self._store and (
            weakening
            or event.schedules
            or event.tool == "recall"
            or own_commands.texts_to_store(event.tool, event.arguments, event.calls)
            or _edits_under_rules(changes, own, root, event.cwd)
            or self._may_have_advice(own)
        ):
            return self._store().respond(settled)
        return self._left_to_user([each.intent for each in weakening[:1]])

    def _may_have_advice(self, own: InForce | None) -> bool:
        """Whether the past may know the edited file, or a memory name the command. No snapshot covers learned.db."""
        event = self._event
        if not event.client.abilities.takes_context_before_tool:
            return False
        if not event.command:
            return bool(event.writes) and self._settings.recall_on_read and switch.is_on(self._settings)
        return not own or bool(self._settings.database_url) or own.rules.has_memory_before(self._event.calls)


def _edits_under_rules(changes: Sequence[Write], own: InForce | None, root: Path | None, cwd: Path) -> bool:
    """Whether a rule may be about a changed file or be kept in it, or the file's old text is to be noted."""
    if not (changes and own and root) or project_root(cwd) != root:
        return bool(changes)
    return any(
        change.deletes
        or change.path.startswith(f"{SHARED_FOLDER}/")
        or (change.added and not change.removed and os.path.isfile(root / change.path))
        or own.rules.is_ruled(change.path)
        for change in changes
    )
