"""Asking the memory on an agent's behalf. Each answer comes with its text, the same in every front end."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from memory_server.guard import check as checking
from memory_server.inputs import Query, Step, Task
from memory_server.memories.fading import mark_used
from memory_server.memories.staleness import store_marks
from memory_server.operations.caller import Caller
from memory_server.render import replies
from memory_server.render.briefing import briefing_text
from memory_server.render.check import check_text
from memory_server.search import recall as recalling
from memory_server.search.briefing import Briefing, brief

T = TypeVar("T")


@dataclass(frozen=True)
class WithText(Generic[T]):
    found: T
    #: What an agent is shown, within the budget that was asked for.
    text: str


def recall(caller: Caller, given: Mapping[str, Any], *, whole: bool = False) -> WithText[recalling.Recalled]:
    """Search, or fetch by id. What fits the text counts as used; with `whole`, every hit does."""
    query = Query.read(given)
    found = recalling.recall(caller.core, query)
    memories = [hit.memory for hit in found.hits]
    if not query.ids:
        store_marks(caller.core, memories)
    reply = replies.recalled(found, caller.now())
    mark_used(caller.core, [memory.id for memory in memories] if whole else reply.shown)
    return WithText(found, reply.text)


def briefing(caller: Caller, given: Mapping[str, Any]) -> WithText[Briefing]:
    """What an agent must know before it starts."""
    asked = Task.read(given)
    found = brief(caller.core, asked.task)
    return WithText(found, briefing_text(found, caller.now(), asked.max_tokens))


def check(caller: Caller, given: Mapping[str, Any]) -> WithText[checking.Checked]:
    """What a step runs into. A rule that would deny it counts as used."""
    step = Step.read(given)
    found = checking.check(caller.core, step)
    mark_used(caller.core, [violation.rule.id for violation in found.violations])
    return WithText(found, check_text(found, caller.now()))
