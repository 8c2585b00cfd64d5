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


def warning_room(briefing: Briefing) -> int:
    """The bytes that the rules must leave for the warnings."""
    return size("\n".join([_NOTES, *briefing.warnings, ""])) if briefing.warnings else 0


def add_rest(briefing: Briefing, reply: BudgetedText, now: datetime) -> None:
    """Add what follows the rules: notices, the handoff and pointers to other memories."""
    reply.section(_NOTES, [*briefing.warnings, *briefing.notices])
    if briefing.handoff and reply.room > 200:
        for share in (0.9, 0.6):
            text = shortened(briefing.handoff, now, int(reply.room * share) - 20)
            if reply.add("Latest handoff:", text):
                break
    lines = [pointer(memory, now) for memory in briefing.pointers]
    added = reply.section("Also remembered (`recall` with ids gives the rest):", lines, keep=30)
    if not all(added):
        reply.add(f"{added.count(False)} more left out.")


def briefing_text(briefing: Briefing, now: datetime, max_tokens: int) -> str:
    reply = BudgetedText(max_tokens * BYTES_PER_TOKEN)
    keep = min(reply.room // 5, 200) if briefing.notices or briefing.handoff else 0
    reply.add_rules(briefing.rules, keep=keep + min(reply.room // 5, warning_room(briefing)))
    add_rest(briefing, reply, now)
    empty = not (briefing.rules or briefing.handoff or briefing.pointers)
    return reply.text or clip(NOTHING if empty else "Nothing fits; raise max_tokens.", reply.room)
