"""The review queue as a prompt for the agent."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from memory_server.render.budget import BudgetedText
from memory_server.render.entries import shortened

if TYPE_CHECKING:
    from memory_server.upkeep.review import Item

# Sizes are in bytes.
_ROOM = 12_000
_MEMORY_ROOM = 2400
_LEFT_OUT_ROOM = 60


def review_prompt(items: list[Item], now: datetime) -> str:
    """A prompt that asks the agent to settle as many of the items as fit in it."""
    if not items:
        return "The memory-server review queue is empty. Tell me so."
    reply = BudgetedText(_ROOM)
    reply.add(
        "Settle these memory-server entries against the code and what you know. If two say the same or one "
        "is out of date, `remember` the right wording with `replaces` naming both. If a stale one no longer "
        "holds, `forget` it; if its code has moved, replace it. If both hold, or you are unsure, leave them "
        "and tell me."
    )
    left = 0
    for item in items:
        entries = (shortened(memory, now, _MEMORY_ROOM) for memory in item.memories)
        left += not reply.add(f"\n{item.question.kind}: {item.reason}", *entries, keep=_LEFT_OUT_ROOM)
    return reply.text + (f"\n\n{left} more wait. Ask again after these." if left else "")
