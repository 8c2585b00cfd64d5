"""The record of the user's answers in review. Each answer is one run, whether or not it changed a memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from memory_server.core import Core
from memory_server.memory import Memory
from memory_server.store.queries.history import Change, Run
from memory_server.store.queries.reviews import Question

#: The kind of such a run, and the action of the entries that say what was answered.
REVIEW, ANSWERED = "review", "answered"


@dataclass(frozen=True)
class Answer:
    """What was asked, and what the user chose."""

    kind: str
    choice: str
    #: The ids of the item's memories in the order shown. A typed rule has none, so the question's id stands here.
    about: list[str]
    #: Whether the answer pinned a memory.
    pinned: bool


def record(core: Core, asked: Question, choice: str, memories: Sequence[Memory]) -> None:
    """Note the answer in the core's run. It holds no text, and goes to the store that holds what it is about."""
    cause = core.cause()
    subjects = [(core.holding(memory.id), memory.id, core.space_of(memory)) for memory in memories]
    for place, (holder, key, space) in enumerate(subjects or [(core.for_learned, asked.id, asked.space)]):
        reason = f"{asked.kind}: {choice}" + f", as number {place + 1} of 2" * (len(subjects) == 2)
        with holder.write() as tx:
            tx.history.add([(space, Change(**vars(cause), memory=key, action=ANSWERED, reason=reason))])
            tx.history.add_run(
                Run(id=cause.run, kind=REVIEW, at=cause.at, project=core.project, author=cause.author)
            )


def answer_in(changes: Sequence[Change]) -> Answer | None:
    """The answer that a run with these changes gave, if it gave one."""
    entries = sorted(
        (each for each in changes if each.action == ANSWERED), key=lambda each: each.reason or ""
    )
    if not entries:
        return None
    kind, _, choice = (entries[0].reason or "").partition(",")[0].partition(": ")
    pinned = any(each.changes["pinned"][1] for each in changes if "pinned" in each.changes)
    return Answer(kind, choice, [each.memory for each in entries], pinned)
