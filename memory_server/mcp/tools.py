"""Each tool, and each prompt whose text depends on what is waiting: call its operation, and give the text."""

from collections.abc import Callable, Mapping
from typing import Any

from memory_server.errors import Declined
from memory_server.operations.admin import reviewing
from memory_server.operations.caller import Caller
from memory_server.operations.memories import finding, writing
from memory_server.operations.past import distilling
from memory_server.render import replies
from memory_server.render.replies import review_prompt

Given = Mapping[str, Any]
Handler = Callable[[Caller, Given], str]
#: Gemini CLI adds this argument to every tool, for its own use.
_OF_THE_CLIENT = ("wait_for_previous",)
#: Some models fill every field, and give these a 0 where they mean nothing.
_NEVER_ZERO = ("salience", "limit", "max_tokens")


def meant(given: Given) -> Given:
    """The arguments without those that say nothing to us."""
    return {
        name: value
        for name, value in given.items()
        if name not in _OF_THE_CLIENT and not (name in _NEVER_ZERO and value == 0)
    }


def _remember(caller: Caller, given: Given) -> str:
    try:
        return replies.remembered(writing.remember(caller, given), caller.now())
    except Declined as declined:
        return str(declined)


HANDLERS: dict[str, Handler] = {
    "remember": _remember,
    "recall": lambda caller, given: finding.recall(caller, given, past_follows=True).text,
    "forget": lambda caller, given: replies.forgotten(writing.forget(caller, given)),
    "briefing": lambda caller, given: finding.briefing(caller, given).text,
    "check": lambda caller, given: finding.check(caller, given).text,
    "handoff": lambda caller, given: replies.handed_off(writing.hand_off(caller, given)),
}
PROMPTS: dict[str, Handler] = {
    "review": lambda caller, given: review_prompt(reviewing.queue(caller, for_agent=True), caller.now()),
    "learn": lambda caller, given: distilling.next_page(caller, given.get("page") or ""),
}
