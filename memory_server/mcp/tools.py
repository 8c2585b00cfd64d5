"""Each tool: call its operation, and give the reply as text.

A session begins with `briefing` or `recall`, so those do not wait for the imports of the others.
"""

from collections.abc import Callable, Mapping
from typing import Any

from memory_server.errors import Declined
from memory_server.operations import finding, head_start
from memory_server.operations.caller import Caller
from memory_server.render import replies

Given = Mapping[str, Any]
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
    from memory_server.operations import writing

    try:
        return replies.remembered(writing.remember(caller, given), caller.now())
    except Declined as declined:
        return str(declined)


def _forget(caller: Caller, given: Given) -> str:
    from memory_server.operations import writing

    return replies.forgotten(writing.forget(caller, given))


def _hand_off(caller: Caller, given: Given) -> str:
    from memory_server.operations import writing

    return replies.handed_off(writing.hand_off(caller, given))


def _check(caller: Caller, given: Given) -> str:
    from memory_server.operations import checking

    return checking.check(caller, given).text


HANDLERS: dict[str, Callable[[Caller, Given], str]] = {
    "remember": _remember,
    "recall": lambda caller, given: finding.recall(caller, given, past_follows=True).text,
    "forget": _forget,
    "briefing": lambda caller, given: finding.briefing(caller, given).text,
    "check": _check,
    "handoff": _hand_off,
}
#: The tools that wait for a vector, which is the longest part of their time.
HEAD_STARTS = {"recall": head_start.for_recall, "remember": head_start.for_remember}
