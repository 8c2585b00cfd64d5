"""Each tool: parse, call the core, render."""

from collections.abc import Callable, Mapping
from typing import Any

from memory_server.core import Core
from memory_server.errors import Declined
from memory_server.guard import check
from memory_server.inputs import Draft, Forgetting, Handoff, Query, Step, Task
from memory_server.memories import lifecycle
from memory_server.memories.fading import mark_used
from memory_server.memories.handoff import hand_off
from memory_server.memories.remember import remember
from memory_server.render import replies
from memory_server.render.briefing import briefing_text
from memory_server.render.check import check_text
from memory_server.search import briefing
from memory_server.search.recall import recall

Given = Mapping[str, Any]


def _remember(core: Core, given: Given) -> str:
    try:
        return replies.remembered(remember(core, Draft.read(given), source="agent"), core.clock())
    except Declined as declined:
        return str(declined)


def _recall(core: Core, given: Given) -> str:
    reply = replies.recalled(recall(core, Query.read(given)), core.clock())
    mark_used(core, reply.shown)
    return reply.text


def _forget(core: Core, given: Given) -> str:
    asked = Forgetting.read(given)
    memory = lifecycle.forget(core, asked.id, asked.reason)
    return f"[{memory.id}] Archived. `memserver restore {memory.id}` brings it back."


def _briefing(core: Core, given: Given) -> str:
    asked = Task.read(given)
    return briefing_text(briefing.brief(core, asked.task), core.clock(), asked.max_tokens)


def _check(core: Core, given: Given) -> str:
    return check_text(check.check(core, Step.read(given)), core.clock())


def _handoff(core: Core, given: Given) -> str:
    return replies.handed_off(hand_off(core, Handoff.read(given), "agent"))


HANDLERS: dict[str, Callable[[Core, Given], str]] = {
    "remember": _remember,
    "recall": _recall,
    "forget": _forget,
    "briefing": _briefing,
    "check": _check,
    "handoff": _handoff,
}
