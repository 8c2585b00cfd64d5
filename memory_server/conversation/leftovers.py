"""Recording what earlier hooks left in files: delayed writes, answers that were not printed, and the guard's decisions."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from memory_server.conversation.hook_context import MARK_USED_SECONDS
from memory_server.conversation.state import Conversation, View
from memory_server.core import Core
from memory_server.errors import StoreError
from memory_server.guard.notes import Decision, read_note, unrecorded_files
from memory_server.memories.fading import mark_used
from memory_server.memory import digest, new_id, parse_time, stamp
from memory_server.past.recording import Recording, recording, take_in_waiting
from memory_server.system.receipts import lost_receipts

_WAIT_SECONDS = 0.5
_MAX_NOTICES = 10


def take_in_what_hooks_left(core: Core) -> None:
    """Bring the conversations of all projects up to date. A file whose conversation is busy is left for the next call."""
    with suppress(StoreError):
        take_in_waiting(core)
    for path in lost_receipts(core.settings.home):
        lost = read_note(path)
        with suppress(StoreError, OSError), _taking(core, path, lost.get("conversation")) as conversation:
            if conversation:
                _take_back(conversation, lost, stamp(core.clock()))
    rules = []
    for path, decision in _waiting_decisions(unrecorded_files(core.settings.home)):
        with suppress(StoreError, OSError), _taking(core, path, decision.conversation) as conversation:
            if conversation:
                _record_decision(conversation, decision)
            rules += decision.rules if decision.project == core.project else []
    if rules:
        mark_used(core, rules, wait=MARK_USED_SECONDS)


@contextmanager
def _taking(core: Core, path: Path, conversation: str | None) -> Iterator[Recording | None]:
    """Delete the file, and open its conversation if it names one. Of two processes, the second gets an `OSError`."""
    if not conversation:
        path.unlink()
        yield None
        return
    with recording(core.past, core.clock, conversation, _WAIT_SECONDS) as opened:
        path.unlink()
        yield opened


def _take_back(conversation: Recording, lost: dict[str, Any], now: str) -> None:
    """Take an answer that its hook did not print out of the records, and note what is due again."""
    saved, agent, shown = conversation.state, lost["agent"], lost.get("shown", [])
    state = Conversation.load(saved)
    if state.just_purged:
        return
    if lost.get("record"):
        conversation.remove(*lost["record"])
    view = state.views.setdefault(agent, View())
    view.shown = [each for each in view.shown if each not in shown]
    view.offered = [each for each in view.offered if each not in shown]
    view.lost = sorted({*view.lost, *shown})
    state.lost_notices = [*state.lost_notices, *lost.get("notice", "").splitlines()][-_MAX_NOTICES:]
    if lost.get("due") and agent:
        view.restore_pending = True
    elif lost.get("due") == "after_compact":
        state.restore_pending = True
    elif lost.get("due"):
        state.briefing_due = lost["source"] or "startup"
    conversation.save(state.dump())
    if not saved:
        conversation.mark_active(now, lost["client"])


def _waiting_decisions(paths: Iterable[Path]) -> list[tuple[Path, Decision]]:
    """Each file with its decision, the earliest first. A file that holds none is deleted."""
    found = []
    for path in paths:
        try:
            found.append((path, Decision(**read_note(path))))
        except TypeError:
            with suppress(OSError):
                path.unlink()
    return sorted(found, key=lambda each: parse_time(each[1].at))


def _record_decision(conversation: Recording, decision: Decision) -> None:
    state = Conversation.load(conversation.state)
    delivery = digest(decision.delivery, decision.text)
    if decision.delivery and state.delivered_again(delivery, parse_time(decision.at), decision.route):
        return
    if decision.kind == "denial":  # The agent does not see a question.
        view = state.views.setdefault(decision.agent, View())
        view.shown += [rule for rule in decision.rules if rule not in view.shown]
    moment = new_id()
    if decision.command:
        call = f"`{decision.command}`"
        conversation.add(decision.at, "call", decision.occasion, call, moment=moment, rules=decision.rules)
    conversation.add(decision.at, decision.kind, decision.occasion, decision.text, moment=moment)
    conversation.save(state.dump())
    conversation.mark_active(decision.at, decision.client, decision.writer)
