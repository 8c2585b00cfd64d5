"""Taking back a run's changes in one store, but for what somebody has changed again since."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from memory_server.core import Core
from memory_server.errors import BadFile
from memory_server.memories.answers import ANSWERED
from memory_server.memories.batches import in_short_transactions
from memory_server.memories.fading import fading_in
from memory_server.memories.questions import QUEUED, note_reversal
from memory_server.memories.runs import changes_after, replaced_by
from memory_server.memories.status import STATUS_FIELDS, activated, archived, implied_code
from memory_server.memory import MIN_SALIENCE, STORED_FIELDS, Memory
from memory_server.store import Transaction
from memory_server.store.queries.history import Change

CREATIONS = ("created", "imported", "pulled")
#: What the product notes about the files that a memory names.
_FILE_CHECKS = ("stale", "current", "renamed")
#: A change in these alone is nothing that anybody chose.
_BOOKKEEPING = ("updated_at", "last_used_at", "fades_from", "refers_to", "stale")
#: From these lists the items that a run added can be taken out, whatever else was added since.
_SEPARABLE_LISTS = ("tags", "paths", "rejected")


@dataclass
class Undone:
    run: str
    #: Such as upkeep, import, review or change, and when it was made.
    kind: str
    at: str
    reverted: list[str] = field(default_factory=list)
    #: Memories with a later change, which stays.
    kept: list[str] = field(default_factory=list)
    #: How many answers in review it took back, and how many questions it withdrew.
    reopened: int = 0
    withdrawn: int = 0

    @property
    def has_changed(self) -> bool:
        """Whether anything is different for it."""
        return bool(self.reverted or self.reopened or self.withdrawn)


class Reverter:
    """Takes back what one run did, one memory at a time."""

    def __init__(self, core: Core, result: Undone) -> None:
        self.core, self.result, self.cause = core, result, core.cause()
        #: Memories that the run created or brought back, and that stay in force.
        self._staying: set[str] = set()

    def revert(self) -> None:
        """Take back the run's changes to memories, its answers and its open questions."""
        result, by_memory = self.result, defaultdict[str, list[Change]](list)
        with self.core.store.read() as tx:
            for change in tx.history.of_run(result.run):
                if change.action not in (ANSWERED, QUEUED):
                    by_memory[change.memory].append(change)
        # These go first: whether a replaced memory comes back depends on the fate of its replacement.
        ordered = sorted(by_memory.values(), key=lambda made: not _put_in_force(made))
        in_short_transactions(self.core, None, ordered, self._revert_memory)
        with self.core.store.write() as tx:
            taken = tx.reviews.take_back(result.run)
            withdrawn = [q for q in taken if not q.verdict]
            tx.upkeep.compare_again([key for q in withdrawn for key in (q.first, q.second) if key])
        result.reopened = max(result.reopened, sum(bool(q.verdict) and q.kind != "spared" for q in taken))
        result.withdrawn += len(withdrawn)

    def finish(self) -> None:
        """Mark the run as undone. The working days that an import brought go with it."""
        with self.core.store.write() as tx:
            self._take_back_days(tx)
            tx.history.mark_undone(self.result.run, self.cause.at)

    def _revert_memory(self, tx: Transaction, made: list[Change]) -> None:
        """Take back `made`, the run's changes to one memory, which are in order."""
        current = tx.memories.get([made[0].memory]).get(made[0].memory)
        if current is None or not self.core.may_see(self.core.space_of(current)):
            return
        if made[0].action in CREATIONS and current.status_code == "undone":
            return
        later = changes_after(tx, [current.id], self.result.run)
        changed_on_purpose = in_effect(current, [change for change in later if is_deliberate(tx, change)])
        if only_synced(made) and changed_on_purpose:
            # The row follows a later file by now. Without the answer, this checkout's view takes the powers away.
            noted = Change(
                **vars(self.cause), memory=current.id, action="undone", reason=f"run {self.result.run}"
            )
            tx.history.add([(self.core.space_of(current), noted)])
            return
        if _put_in_force(made) and changed_on_purpose:
            self.result.kept.append(current.id)
            if current.status != "archived":
                self._staying.add(current.id)
        elif made[0].action in CREATIONS:
            self._write(tx, current, replace(archived(current, "undone"), updated_at=self.cause.at))
        else:
            self._revert_changes(tx, current, made)

    def _take_back_days(self, tx: Transaction) -> None:
        """Drop the working days that an import brought, and revive what has faded only because of them."""
        if spaces := tx.days.drop_imported(self.result.run):
            for space in filter(self.core.may_see, {*spaces, self.core.global_space}):
                fading = fading_in(self.core, tx, space)
                for memory in list(tx.memories.each([space], "archived")):
                    faded_since = memory.status_code == "faded" and memory.updated_at >= self.result.at
                    if faded_since and fading.salience(memory) >= MIN_SALIENCE:
                        self._write(tx, memory, activated(memory))

    def _write(self, tx: Transaction, current: Memory, reverted: Memory) -> None:
        if reverted != current:
            tx.memories.update(current, reverted, self.cause, "undone", f"run {self.result.run}")
            self.result.reverted.append(current.id)
        if current.status != "archived" and reverted.status not in ("active", current.status):
            self._bring_back_replaced(tx, current, {current.id})

    def _remove_file(self, tx: Transaction, memory: Memory) -> None:
        """The file goes last in the transaction, so that it stays if the store cannot be written."""
        tx.holdings.drop(memory.id)
        if path := self.core.shared_file(memory.id):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise BadFile(path, f"cannot be removed ({error.strerror}). Check permissions.") from error
            with suppress(OSError):
                path.parent.rmdir()

    def _bring_back_replaced(self, tx: Transaction, gone: Memory, passed: set[str]) -> None:
        """Revive the memories that gave way to this one after the run, by a merge or an answer in review."""
        for earlier in replaced_by(self.core, tx, gone):
            history = tx.history.of_memories([earlier.id])
            made = [change for change in history if change.run == self.result.run]
            if earlier.id in passed or earlier.status_code not in ("merged", "replaced"):
                continue
            if made and _put_in_force(made):  # It came with the run too, and stays out of force.
                self._bring_back_replaced(tx, earlier, passed | {earlier.id})
            elif not any("replaced_by" in change.changes for change in made):
                self._write(tx, earlier, replace(activated(earlier), updated_at=self.cause.at))
                tx.upkeep.compare_again([earlier.id])

    def _revert_changes(self, tx: Transaction, current: Memory, made: list[Change]) -> None:
        if current.replaced_by in self._staying:
            # Bringing it back would leave a statement in force beside its correction.
            self.result.kept.append(current.id)
            return
        memory, changed_since = current, False
        for change in reversed(made):
            changed_since |= "updated_at" in _overwritten(memory, change)
            memory = _before(memory, change)
            self._keep_upkeep_from_repeating(tx, current, change)
        self._write(tx, current, memory)
        if any(map(wrote_file, made)):
            self._remove_file(tx, current)
        if changed_since:
            self.result.kept.append(current.id)

    def _keep_upkeep_from_repeating(self, tx: Transaction, memory: Memory, change: Change) -> None:
        if change.action in ("merged", "absorbed"):
            note_reversal(self.core, tx, memory, self.cause, "merged")
        elif change.action in _FILE_CHECKS:
            _, mark = change.changes.get("stale", (None, None))
            note_reversal(self.core, tx, memory, self.cause, "stale", mark)
        elif change.action == "archived":
            note_reversal(self.core, tx, memory, self.cause, "faded")
            note_reversal(self.core, tx, memory, self.cause, "expired", memory.expires_at)


def wrote_file(change: Change) -> bool:
    """Whether the change shared a memory for the first time."""
    return change.action == "shared" and change.changes.get("shared", [True])[0] is None


def only_synced(made: Sequence[Change]) -> bool:
    """Whether these changes only took in the version of a shared file that the user accepted."""
    return all(change.action in ("synced", ANSWERED) for change in made)


def _put_in_force(made: Sequence[Change]) -> bool:
    """Whether a run's changes to one memory created it or brought it back."""
    statuses = [change.changes["status"][1] for change in made if "status" in change.changes]
    return made[0].action in CREATIONS or statuses[-1:] == ["active"]


def _edits(change: Change) -> dict[str, list[Any]]:
    """Each field's old and new value. An imported history may name other things too."""
    return {name: values for name, values in change.changes.items() if name in STORED_FIELDS and name != "id"}


def _overwritten(memory: Memory, change: Change) -> set[str]:
    """The fields that no longer have the value that this change gave them."""
    names = {name for name, (_, new) in _edits(change).items() if getattr(memory, name) != new}
    return names if names.isdisjoint(STATUS_FIELDS) else names.union(STATUS_FIELDS)


def _before(memory: Memory, change: Change) -> Memory:
    """The memory without this change. A field that was changed again since keeps its later value."""
    overwritten = _overwritten(memory, change)
    old_values = {}
    for name, (old, new) in _edits(change).items():
        if name not in overwritten:
            old_values[name] = old
        elif name in _SEPARABLE_LISTS:
            old_values[name] = [item for item in getattr(memory, name) if item in old or item not in new]
    memory = replace(memory, **old_values)
    if "status" in old_values and "status_code" not in old_values:
        memory = replace(memory, status_code=implied_code(memory.status, memory.status_reason))
    return memory


def is_deliberate(tx: Transaction, change: Change) -> bool:
    """Whether a person or an agent chose the change.

    Upkeep does not count, nor what a memory took over from another, which comes back in its place.
    """
    run = tx.history.run(change.run)
    return change.action not in ("undone", "absorbed", *_FILE_CHECKS) and not (run and run.kind == "upkeep")


def in_effect(memory: Memory, changes: Sequence[Change]) -> list[Change]:
    """Those of the changes that set a field which is still not what it was before the first of them."""
    first_values = {name: old for change in reversed(changes) for name, (old, _) in _edits(change).items()}
    differing = {name for name, old in first_values.items() if getattr(memory, name) != old}
    return [change for change in changes if differing.difference(_BOOKKEEPING).intersection(change.changes)]
