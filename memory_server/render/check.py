"""The reply of `check`."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from memory_server.render.budget import BudgetedText
from memory_server.render.entries import shortened
from memory_server.render.past import excerpt_text
from memory_server.render.verdicts import UNREAD
from memory_server.text.escape import one_line

if TYPE_CHECKING:
    from memory_server.guard.check import Checked

# Sizes are in bytes.
_ROOM = 4800
_DECISION_ROOM = 600
_FAILURE_ROOM = 550
#: What the rules leave, so that one failure still fits.
_KEPT_FOR_FAILURES = 600
_LEFT_OUT_ROOM = 40
_OPTION_WIDTH = 100
_REVERTED = "Tried before and reverted, by these dated records:"
_WAITING = (
    "Shared rules await the user's acceptance (`memserver review`). "
    "Until then, only a version that was accepted before is enforced:"
)
_WAITING_NAMED, _WAITING_WIDTH = 5, 120
_SKIPPED = "These shared files cannot be read, and may hold a rule against this. Tell the user:"
_SKIPPED_NAMED, _SKIPPED_WIDTH = 3, 300


def check_text(checked: Checked, now: datetime) -> str:
    """The result of a check: denials, waiting shared rules, reopened alternatives, rules, failures, then reverted commits."""
    reply = BudgetedText(_ROOM)
    only_asks = all(violation.rule.ask for violation in checked.violations)
    title = "Ask the user first." if only_asks else "Denied."
    added = reply.section(title, map(str, checked.violations), keep=_LEFT_OUT_ROOM)
    if checked.unread:
        reply.add(UNREAD)
    if checked.violations and not any(added):
        reply.add(f"Denied by {checked.violations[0].rule.id}; recall it by id.")
    added += reply.section(_WAITING, _waiting_lines(checked), keep=_LEFT_OUT_ROOM)
    skipped = [one_line(message, _SKIPPED_WIDTH) for message in checked.skipped]
    added += reply.section(_SKIPPED, skipped[:_SKIPPED_NAMED], keep=_LEFT_OUT_ROOM)
    added += [False] * len(skipped[_SKIPPED_NAMED:])
    for decision, option in checked.reopened:
        title = f"This reopens a rejected alternative, {one_line(option, _OPTION_WIDTH)}:"
        added += reply.section(title, [shortened(decision, now, _DECISION_ROOM)], keep=_LEFT_OUT_ROOM)
    reply.add_rules(
        checked.rules,
        keep=_KEPT_FOR_FAILURES if checked.failures else _LEFT_OUT_ROOM,
        title="Rules that apply:",
    )
    added += reply.section(
        "Related failures:", (shortened(m, now, _FAILURE_ROOM) for m in checked.failures), keep=_LEFT_OUT_ROOM
    )
    added += reply.section(_REVERTED, map(excerpt_text, checked.reverted), keep=_LEFT_OUT_ROOM)
    if not all(added):
        reply.add(f"{added.count(False)} more left out.")
    return reply.text or "Nothing remembered speaks against this."


def _waiting_lines(checked: Checked) -> list[str]:
    """The waiting rules by id and file, first those that would forbid the step. Their words are not the user's yet."""
    ordered = sorted(checked.waiting, key=lambda each: each[1] is None)
    lines = []
    for memory, forbidden in ordered[:_WAITING_NAMED]:
        name = one_line(f"[{memory.id}] in {memory.source}", _WAITING_WIDTH)
        lines.append(f"{name} would forbid {forbidden}. Ask the user first." if forbidden else name)
    if more := len(ordered[_WAITING_NAMED:]):
        lines.append(f"And {more} more.")
    return lines
