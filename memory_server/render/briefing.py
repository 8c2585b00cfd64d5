"""The briefing as text. It states facts, because clients distrust text that poses as orders."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from memory_server.memory import BYTES_PER_TOKEN, size
from memory_server.render.budget import BudgetedText
from memory_server.render.entries import pointer, shortened
from memory_server.text.escape import clip

if TYPE_CHECKING:
    from memory_server.search.briefing import Briefing

_NOTES = "Note:"
NOTHING = "Nothing is remembered for this project yet."
_ONLY_RULE_FILES = (
    "Nothing is remembered but imported files. `recall`, or `briefing` with a task, searches them."
)
_ONLY_ELSEWHERE = "Nothing to tell here. Some memories are limited to other branches or folders."
# Sizes are in bytes.
_MIN_HANDOFF_ROOM = 200
#: The shares of the remaining room in which the handoff is tried. An excerpt can overshoot its room.
_HANDOFF_SHARES = (0.9, 0.6)
_HANDOFF_TITLE_ROOM = 20
_LEFT_OUT_ROOM = 30
#: The rules leave so much for the notices and the handoff.
_REST_ROOM = 200


def warning_room(briefing: Briefing) -> int:
    """The bytes that the rules must leave for the warnings."""
    return size("\n".join([_NOTES, *briefing.warnings, ""])) if briefing.warnings else 0


def add_rest(briefing: Briefing, reply: BudgetedText, now: datetime) -> None:
    """Add what follows the rules: notices, the handoff and pointers to other memories."""
    reply.section(_NOTES, [*briefing.warnings, *briefing.notices])
    if briefing.handoff and reply.room > _MIN_HANDOFF_ROOM:
        for share in _HANDOFF_SHARES:
            text = shortened(briefing.handoff, now, int(reply.room * share) - _HANDOFF_TITLE_ROOM)
            if reply.add("Latest handoff:", text):
                break
    lines = [pointer(memory, now) for memory in briefing.pointers]
    added = reply.section("Also remembered (`recall` with ids gives the rest):", lines, keep=_LEFT_OUT_ROOM)
    if not all(added):
        reply.add(f"{added.count(False)} more left out.")


def briefing_text(briefing: Briefing, now: datetime, max_tokens: int) -> str:
    """The briefing within `max_tokens`: the rules, then notices, the handoff and pointers."""
    reply = BudgetedText(max_tokens * BYTES_PER_TOKEN)
    fifth = reply.room // 5
    keep = min(fifth, _REST_ROOM) if briefing.notices or briefing.handoff else 0
    reply.add_rules(briefing.rules, keep=keep + min(fifth, warning_room(briefing)))
    add_rest(briefing, reply, now)
    empty = not (briefing.rules or briefing.handoff or briefing.pointers)
    nothing = _ONLY_RULE_FILES if briefing.has_rule_files else NOTHING
    nothing = _ONLY_ELSEWHERE if briefing.has_more_elsewhere else nothing
    return reply.text or clip(nothing if empty else "Nothing fits; raise max_tokens.", reply.room)
