"""The review queue, and answering its items."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from memory_server.errors import EditConflict, InvalidInput, MemoryServerError
from memory_server.guard import examples
from memory_server.memories import answers, runs
from memory_server.memory import GUARD_FIELDS, Memory
from memory_server.operations.caller import Caller
from memory_server.operations.memories import history, writing
from memory_server.render import replies
from memory_server.sharing.view import look_again
from memory_server.text.secrets.private import without_private
from memory_server.upkeep import answering, review
from memory_server.upkeep.review import Item


@dataclass(frozen=True)
class Settled:
    item: Item
    #: The run that `undo` reverts. None if an edit changed nothing.
    run: str | None
    notices: list[str]


def queue(caller: Caller, *, for_agent: bool = False) -> list[Item]:
    """The open items. An agent is not shown those that only the user may settle."""
    return review.queue(caller.core, for_agent=for_agent)


def find_item(caller: Caller, key: str) -> Item:
    """The open item whose id is or starts with this."""
    return review.find_item(caller.core, key)


def unreadable_files(caller: Caller) -> list[str]:
    """The files in .memory/ that were skipped, each with the cause."""
    return caller.core.shared.skipped


def arrival(memory: Memory) -> str:
    """When a learned memory reaches the agent."""
    if memory.muted:
        return "Muted, so it does not arrive unasked"
    moments = ["in every briefing" if memory.is_always_shown else "with a prompt about it"]
    moments += ["after that error"] * bool(memory.error)
    for word, items in (("for", memory.paths), ("before", memory.commands)):
        moments += [f"{word} {', '.join(f'`{each}`' for each in items)}"] * bool(items)
    return f"Arrives {'; '.join(moments)}"


def settle(
    caller: Caller,
    key: str,
    choice: str,
    seen_version: str | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Settled:
    """Act on the choice for an item, as one run. If the item has changed since `seen_version`, do nothing.

    `changes` holds the patterns and `ask` for the choice `guard`, or a typed rule's other `text`.
    """
    item, core, given = _as_seen(caller, key, seen_version), caller.core, changes or {}
    if (choice := item.choice_for(choice)) not in (choices := item.choices + item.further_choices):
        raise InvalidInput(f"The choices for this item are {', '.join(choices)}.")
    if choice == "guard" and not any(map(given.get, GUARD_FIELDS)):
        raise InvalidInput("A guard needs something to forbid. Give `forbid_commands` or `forbid_paths`.")
    with _whole_or_not_at_all(caller) as run:
        if choice == "guard":
            done = writing.edit(caller, item.memories[0].id, {**given, "kind": "constraint"})
            notices = done.notices + list(filter(None, [examples.example(done.memory)]))
        else:
            text = without_private(given["text"]) if "text" in given else item.text
            notices = answering.carry_out(core, replace(item, text=text), choice)
        look_again(core)
        answers.record(core, item.question, choice, item.memories)
    return Settled(item, run, notices)


def reword(
    caller: Caller, key: str, memory_id: str, changes: Mapping[str, Any], seen_version: str
) -> Settled:
    """Edit one of an item's memories. That is an answer which leaves the item in the queue."""
    item, core = _as_seen(caller, key, seen_version), caller.core
    if not (edited := [memory for memory in item.memories if memory.id == memory_id]):
        raise InvalidInput("That memory is not one of this item's.")
    with core.one_run() as run:
        done = writing.edit(caller, memory_id, changes)
        if not runs.read_run(core, run)[1]:
            return Settled(item, None, ["Nothing was changed."])
        answers.record(core, item.question, "edit", edited)
    return Settled(item, run, [replies.REDACTED] * done.redacted + done.notices)


def _as_seen(caller: Caller, key: str, seen_version: str | None) -> Item:
    item = find_item(caller, key)
    if seen_version not in (None, item.version):
        raise EditConflict(answering.CHANGED_MEANWHILE)
    return item


@contextmanager
def _whole_or_not_at_all(caller: Caller) -> Iterator[str]:
    """One run. Its steps may span two stores and a file, so if one fails, the earlier ones are undone."""
    run = ""
    try:
        with caller.core.one_run() as run:
            yield run
    except MemoryServerError:
        with suppress(MemoryServerError):
            history.undo(caller, run)
        raise
