"""Moving memories between projects, with all that belongs to them."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace

from memory_server.memory import Memory
from memory_server.projects.marks import JOINED, WRITER, Marks, plain, writer_mark
from memory_server.store import Store, Transaction
from memory_server.store.conversations import ConversationStore
from memory_server.store.memories import Cause

_JOIN = "join:"
_CONVERSATIONS_WAIT_SECONDS = 0.3


@dataclass(frozen=True)
class Join:
    """What it takes to part two joined projects again."""

    old: str
    into: str
    run: str
    at: str
    marks: list[str]
    #: Working days that only the old project had.
    days: list[str]


def chains(
    tx: Transaction, project: str, ids: Iterable[str], rule: Callable[[Iterable[bool]], bool]
) -> list[Memory]:
    """A memory and those that it replaced move together: where `any`, or `all`, of them are among the ids."""
    wanted, memories = set(ids), {memory.id: memory for memory in tx.memories.each([project])}
    by_latest: dict[str, list[Memory]] = {}
    for memory in memories.values():
        latest, passed = memory, {memory.id}
        while latest.replaced_by in memories and latest.replaced_by not in passed:
            latest = memories[latest.replaced_by]
            passed.add(latest.id)
        by_latest.setdefault(latest.id, []).append(memory)
    return [memory for chain in by_latest.values() if rule(m.id in wanted for m in chain) for memory in chain]


def move(tx: Transaction, memories: list[Memory], old: str, new: str, cause: Cause) -> None:
    """Move memories from the project `old` to `new`, with what is recorded about them."""
    for memory in memories:
        tx.memories.update(memory, replace(memory, project=new), cause, "moved")
    tx.projects.move_records([memory.id for memory in memories], old, new)


def branch_off(
    tx: Transaction, old: str, new: str, ids: Iterable[str], place: str, cause: Cause
) -> list[Memory]:
    """The checkout at `place` goes from one project to another, and takes these memories along."""
    moved = chains(tx, old, ids, all)
    move(tx, moved, old, new, cause)
    tx.holdings.drop_place(place, old)
    tx.projects.inherit(old, new)
    if not tx.days.of(new):
        tx.days.copy(old, new)
    return moved


def absorb(tx: Transaction, old: str, new: str, cause: Cause) -> list[Memory]:
    """All of one project becomes part of another."""
    moved = list(tx.memories.each([old]))
    move(tx, moved, old, new, cause)
    tx.projects.inherit(old, new)
    tx.projects.absorb(old, new)
    tx.projects.register(new, new, [writer_mark(old)])
    tx.days.copy(old, new)
    return moved


def join(tx: Transaction, old: str, new: str, cause: Cause) -> list[Memory]:
    """Absorb a project in a way that `reverse_join` can take back."""
    marks = Marks(tx.projects.by_marks())
    days = sorted(set(tx.days.of(old)) - set(tx.days.of(new)))
    record = Join(old, new, cause.run, cause.at, sorted(marks.of(old)), days)
    tx.meta.set(_JOIN + old, json.dumps(asdict(record)))
    moved = absorb(tx, old, new, cause)
    if not marks.is_apart(new):
        # What kept the two apart has served its turn.
        both = marks.of(old) | marks.of(new)
        tx.projects.unmark(mark for mark in both if mark != plain(mark) and plain(mark) in both)
    return moved


def latest_join(tx: Transaction, project: str, mark: str) -> Join | None:
    """The join that brought the checkout with this mark into the project."""
    records = (tx.meta.get(_JOIN + key) for key in tx.projects.former_keys(project))
    joins = (Join(**json.loads(record)) for record in records if record)
    return max((j for j in joins if j.into == project and mark in j.marks), key=lambda j: j.at, default=None)


def reverse_join(tx: Transaction, record: Join) -> list[str]:
    """Give the old project its marks back. Returns the ids of the memories that it brought, and of their corrections."""
    owners = tx.projects.by_marks()
    marks = [mark for mark in record.marks if owners.get(mark, record.into) == record.into]
    # A checkout's writer may have been first seen after the join.
    own_marks = set(marks)
    marks += [mark for mark in Marks(owners).of(record.into, WRITER) if mark.split(":", 2)[2] in own_marks]
    marks = sorted({*marks, writer_mark(record.old)})
    tx.projects.unmark([*marks, *(JOINED + mark for mark in marks)])
    tx.projects.register(record.old, record.old, marks)
    tx.days.drop(record.into, [day for day in record.days if day < record.at[:10]])
    tx.meta.set(_JOIN + record.old, None)
    brought = [change.memory for change in tx.history.of_run(record.run)]
    # An older memory in such a chain is the other project's own, and upkeep merged the two.
    later = [m.id for m in chains(tx, record.into, brought, any) if m.created_at >= record.at]
    return brought + later


def let_conversations_follow(store: Store, conversations: ConversationStore) -> None:
    """Give each conversation to the project that its checkout is in.

    This goes by what the store has committed, so it also completes a move that was interrupted, or that was
    made on another machine.
    """
    if not conversations.exists():
        return
    with conversations.open(wait=_CONVERSATIONS_WAIT_SECONDS) as records_tx:
        recorded = records_tx.projects_by_writer()
    with store.read() as tx:
        projects_now = Marks(tx.projects.by_marks()).writers()
    if moved := {writer for writer, project in recorded if projects_now.get(writer, project) != project}:
        with conversations.open(write=True, wait=_CONVERSATIONS_WAIT_SECONDS) as records_tx:
            for writer in moved:
                records_tx.move(writer, projects_now[writer])
