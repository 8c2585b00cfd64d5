"""The reply of `check`."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from memory_server.render.budget import BudgetedText
from memory_server.render.entries import shortened
from memory_server.text.escape import one_line

if TYPE_CHECKING:
    from memory_server.guard.check import Checked

_ROOM = 4800


def check_text(checked: Checked, now: datetime) -> str:
    reply = BudgetedText(_ROOM)
    added = reply.section("Denied.", map(str, checked.violations), keep=40)
    if checked.violations and not any(added):
        reply.add(f"Denied by {checked.violations[0].rule.id}; recall it by id.")
    for decision, option in checked.reopened:
        title = f"This reopens a rejected alternative, {one_line(option, 100)}:"
        added += reply.section(title, [shortened(decision, now, 600)], keep=40)
    reply.add_rules(checked.rules, keep=600 if checked.failures else 40, title="Rules that apply:")
    added += reply.section("Related failures:", (shortened(m, now, 550) for m in checked.failures), keep=40)
    if not all(added):
        reply.add(f"{added.count(False)} more left out.")
    return reply.text or "Nothing remembered speaks against this."
