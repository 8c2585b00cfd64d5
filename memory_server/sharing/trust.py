"""Which versions of a shared memory this user stands behind: those that they shared, and those that they accepted.

A file can change at any pull, so the earlier versions come from the memory's history.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from memory_server.core import Core
from memory_server.inputs import Fields
from memory_server.memories.questions import question
from memory_server.memories.status import activated
from memory_server.memory import GUARD_FIELDS, STORED_FIELDS, Memory, differing_fields, digest, values_to_hash
from memory_server.store import Transaction
from memory_server.store.queries.history import Change, undone_runs
from memory_server.store.queries.reviews import Question

#: The fields that a shared file sets. A change to any of them is a new wording.
CONTENT = [name for name in Fields.model_fields if name not in ("scope", "salience")]
#: The values of a memory that is neither pinned nor a guard.
NO_POWERS: dict[str, Any] = {"pinned": False, "ask": False} | {name: [] for name in GUARD_FIELDS}


def content_digest(memory: Memory) -> str:
    """A hash of what a shared file says, whatever its line endings."""
    values = values_to_hash(memory, CONTENT)
    return digest(
        [value.replace("\r\n", "\n").strip() if isinstance(value, str) else value for value in values]
    )


def is_rule(memory: Memory) -> bool:
    """Whether it gives orders, and so needs the user's acceptance."""
    return memory.pinned or memory.kind == "constraint"


def is_retired(memory: Memory) -> bool:
    """Whether its file says that it is archived or replaced."""
    return memory.status_code == "retired_in_shared_file"


def acceptance(core: Core, memory: Memory) -> Question:
    """The question whether to trust a version. Each person answers it for each wording, and for its end."""
    about = (
        core.author,
        content_digest(replace(memory, tags=[])),
        *[memory.status, memory.replaced_by] * is_retired(memory),
    )
    return question(core, "shared", memory, about=about)


class Trust:
    """This user's answers about the shared memories of one project, and what they did to each."""

    def __init__(self, core: Core, tx: Transaction, rows: Sequence[Memory]) -> None:
        self._core = core
        asked = tx.reviews.in_spaces([core.project or ""], answered=True)
        self._verdicts = {each.id: each.verdict for each in asked if each.kind == "shared"}
        changes = defaultdict(list)
        for change in tx.history.of_memories(row.id for row in rows) if rows else []:
            changes[change.memory].append(change)
        self._versions = {row.id: list(_versions(row, changes[row.id])) for row in rows}

    def _own(self, key: str) -> Iterator[tuple[Change, Memory]]:
        """This user's changes to a memory, the latest first, each with its result."""
        return (each for each in self._versions.get(key, []) if each[0].author == self._core.author)

    def verdict(self, memory: Memory) -> str | None:
        """The answer on this version. To have shared it is to have accepted it, and so is `accept_shared`."""
        asked = acceptance(self._core, memory).id
        shared = (version for change, version in self._own(memory.id) if change.action == "shared")
        if asked in self._verdicts:
            return self._verdicts[asked]
        if self._core.settings.accept_shared:
            return "accept"
        return "accept" if any(acceptance(self._core, each).id == asked for each in shared) else None

    def accepted_rule(self, key: str) -> Memory | None:
        """The latest version that this user stands behind, unless with that the memory ceased to be a rule."""
        versions = self._versions.get(key, [])
        undone = undone_runs([change for change, _ in reversed(versions)])
        for change, version in (each for each in versions if each[0].run not in undone):
            if self.verdict(version) == "accept":
                return activated(version) if is_rule(version) and not is_retired(version) else None
            # An earlier release took a file's word unasked, and what ended then stays ended.
            ends_or_rewords = is_retired(version) or not change.changes.keys().isdisjoint(CONTENT)
            if ends_or_rewords and (change.action, change.author) == ("synced", self._core.author):
                return None
        return None

    def is_author(self, key: str) -> bool:
        """Whether this user shared the memory first, and no earlier release has ended it with its file."""
        own = list(self._own(key))
        statuses = (version.status_code for change, version in own if "status" in change.changes)
        return next(statuses, None) != "shared_file_absent" and any(
            change.action == "shared" and change.changes.get("shared", [True])[0] is None for change, _ in own
        )


def unshared_edits(tx: Transaction, row: Memory) -> dict[str, tuple[Any, Any]]:
    """By field, the value that was last agreed with the file, and the one that was given here since."""
    versions = (version for _, version in _versions(row, tx.history.of_memories([row.id])))
    agreed = next((version for version in versions if content_digest(version) == row.shared), row)
    return differing_fields(agreed, row, CONTENT)


def _versions(row: Memory, changes: Sequence[Change]) -> Iterator[tuple[Change, Memory]]:
    """Each change to the memory, the latest first, with the memory as that left it."""
    for change in reversed(changes):
        yield change, row
        row = replace(
            row, **{name: old for name, (old, _) in change.changes.items() if name in STORED_FIELDS}
        )
