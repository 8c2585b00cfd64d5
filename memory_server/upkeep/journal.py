"""One run's changes, written in transactions short enough that no agent notices."""

from dataclasses import dataclass, field
from typing import Any

from memory_server.core import Core
from memory_server.memories.batches import in_short_transactions
from memory_server.memories.questions import QUEUED
from memory_server.memory import Memory
from memory_server.store import Transaction
from memory_server.store.queries.history import Change, Run
from memory_server.store.queries.reviews import Question

#: How much of a memory's text the report shows.
ACTION_TEXT_WIDTH = 100


@dataclass(frozen=True)
class Action:
    #: archived, merged, queued, stale, current or renamed
    action: str
    id: str
    reason: str
    text: str
    other: str | None = None


@dataclass(frozen=True)
class Step:
    """Changes that stand or fall together, each from the version that was read to a new one."""

    action: Action
    changes: list[tuple[Memory, Memory, str]] = field(default_factory=list)
    question: Question | None = None


@dataclass
class Report:
    #: None if no memory changed, which is how a script tells. The history also lists a run that only asked.
    run: str | None = None
    dry_run: bool = False
    #: Why nothing was done.
    skipped: str | None = None
    actions: list[Action] = field(default_factory=list)
    counts: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys(("archived", "merged", "queued", "stale"), 0)
    )
    embedded: int = 0
    conversations_expired: int = 0
    backup: str | None = None
    problems: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """The report as `upkeep --json` prints it."""
        rest = {name: value for name, value in vars(self).items() if name != "counts"}
        return rest | self.counts | {"actions": [vars(action) for action in self.actions]}


class Journal:
    def __init__(self, core: Core, dry_run: bool) -> None:
        self.core, self.cause = core, core.cause()
        self.report = Report(dry_run=dry_run)
        #: What this run has taken out of the active set, or in a dry run would have.
        self.retired: set[str] = set()

    def write(self, space: str, steps: list[Step]) -> None:
        """Apply and count the steps, but for those whose memories changed meanwhile. A dry run only counts."""
        if self.report.dry_run:
            for step in steps:
                self._count(space, step)
        else:
            in_short_transactions(self.core, [space], steps, lambda tx, step: self._apply(tx, space, step))

    def _apply(self, tx: Transaction, space: str, step: Step) -> None:
        current = tx.memories.get(old.id for old, _, _ in step.changes)
        # Someone has used or changed it since it was read. The next run will look again.
        if any(current.get(old.id) != old for old, _, _ in step.changes):
            return
        for old, new, action in step.changes:
            tx.memories.update(old, new, self.cause, action, step.action.reason)
        if asked := step.question:
            tx.reviews.ask([asked], self.cause.run)
            queued = Change(
                **vars(self.cause), memory=step.action.id, action=QUEUED, reason=step.action.reason
            )
            tx.history.add([(space, queued)])
        tx.history.add_run(Run(id=self.cause.run, kind="upkeep", at=self.cause.at, author=self.cause.author))
        if step.changes:
            self.report.run = self.cause.run
        self._count(space, step)

    def _count(self, space: str, step: Step) -> None:
        self.retired.update(new.id for _, new, _ in step.changes if new.status != "active")
        if step.action.action in self.report.counts:
            self.report.counts[step.action.action] += 1
        if self.core.may_see(space):
            self.report.actions.append(step.action)
