"""Listing runs, and reverting one."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import dropwhile, islice
from typing import Any

from memory_server.core import Core
from memory_server.errors import BadFile, InvalidInput, NotFound
from memory_server.memories import accepting
from memory_server.memories.accepting import ACCEPTED
from memory_server.memories.answers import ANSWERED, REVIEW, answer_in
from memory_server.memories.batches import in_short_transactions
from memory_server.memories.fading import fading_in
from memory_server.memories.questions import QUEUED, note_reversal
from memory_server.memories.status import STATUS_FIELDS, activated, archived, implied_code
from memory_server.memory import MIN_SALIENCE, SHARED_FOLDER, STORED_FIELDS, Memory
from memory_server.store import Transaction
from memory_server.store.queries.history import Change, Run, undone_runs
from memory_server.text.escape import one_line, storable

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


def _spaces(core: Core, tx: Transaction) -> list[str]:
    return core.spaces if core.project else core.all_spaces(tx)


def runs(core: Core, limit: int = 20) -> list[tuple[Run, dict[str, int]]]:
    """The latest runs, each with a count of its changes by action."""
    with core.store.read() as tx:
        return [(run, tx.history.actions(run.id)) for run in tx.history.runs(_spaces(core, tx), limit)]


def run_id(core: Core, prefix: str | None) -> str:
    """The whole id of the run that is named, in whichever store. By default it is the `latest_run`."""
    if not prefix:
        if key := latest_run(core):
            return key
        raise NotFound(
            "There is no upkeep or import to undo. `memserver history` names the run of any other change."
        )
    prefix, found = storable(prefix), set[str]()
    for each in core.stores:
        with each.store.read() as tx:
            if tx.history.actions(prefix):
                return prefix
            found.update(tx.history.run_ids(prefix))
    if len(found) > 1:
        raise InvalidInput(f"{prefix} could be {', '.join(sorted(found))}. Give more of the id.")
    if not found:
        raise NotFound(f"There is no run {one_line(prefix, 40)}. `memserver history` lists them.")
    return found.pop()


def read_run(core: Core, key: str) -> tuple[Run | None, list[Change]]:
    """A run's record, if it has one, and its changes. An answer about a learned memory may span both stores."""
    run, made = None, list[Change]()
    for each in core.stores:
        with each.store.read() as tx:
            if own := tx.history.of_run(key):
                run, made = run or tx.history.run(key), made + own
    return run, made


def changes(core: Core, run: str | None, limit: int) -> list[tuple[Change, Memory]]:
    """The changes of one run, or the latest of any, each with its memory."""
    key, found = run and run_id(core, run), list[Change]()
    for each in core.stores:
        with each.store.read() as tx:
            found += tx.history.of_run(key, limit) if key else tx.history.latest(_spaces(each, tx), limit)
    if not key and core.stores[1:]:
        found.sort(key=lambda change: change.at, reverse=True)
    known = memories(core, [change.memory for change in found])
    return [(change, known[change.memory]) for change in found if change.memory in known][:limit]


def memories(core: Core, ids: Sequence[str]) -> dict[str, Memory]:
    """By id, those of these memories that the caller may see, as they are stored."""
    found: dict[str, Memory] = {}
    for each in core.stores:
        with each.store.read() as tx:
            found |= {key: m for key, m in tx.memories.get(ids).items() if each.may_see(each.space_of(m))}
    return found


def latest_run(core: Core) -> str | None:
    """The run that `undo` reverts if none is named: the latest upkeep, or import by this author, that still stands."""
    found: list[Run] = []
    for each in core.stores:
        with each.store.read() as tx:
            found += islice((r for r in tx.history.runs(_spaces(each, tx)) if _is_default(each, tx, r)), 1)
    return max(found, key=lambda run: run.at).id if found else None


def _is_default(core: Core, tx: Transaction, run: Run) -> bool:
    """An answer and a teammate's import must be named. So must an upkeep that only asked what is settled by now."""
    if run.undone_at or run.kind == REVIEW or not (run.kind == "upkeep" or run.author == core.author):
        return False
    if tx.history.actions(run.id).keys() != {QUEUED}:
        return True
    pairs = (tx.memories.get([q.first, q.second or ""]) for q in tx.reviews.still_open(run.id))
    return any(len(core.live(pair.values())) == 2 for pair in pairs)


def refusal(core: Core, key: str) -> str | None:
    """Why the run with this whole id cannot be undone. None if it can."""
    run, made = read_run(core, key)
    actions, answer = {change.action for change in made}, answer_in(made)
    if "moved" in actions:
        return (
            "This run moved memories between projects. `memserver project` splits, joins and moves them back."
        )
    if run.undone_at if run else key in undone_runs(_history_of(core, made)):
        return "This run was undone. A run that is already undone has nothing left to revert."
    if not run and actions.isdisjoint(CREATIONS) and not any(change.changes for change in made):
        return "This run changed no memory."
    if not run and "synced" in actions:
        return f"This run took in what {SHARED_FOLDER}/ says, and that would go on holding. Change the file."
    if any(_gave_consent(read_run(core, earlier)[1]) for earlier in undone_runs(made)):
        return "This run took back an acceptance or a sharing. Accept or share the memory again."
    is_personal = _gave_consent(made) or (answer and answer.kind == "shared")
    if is_personal and made[0].author != core.author:
        return f"Only {made[0].author} can take back what they accepted, declined or shared."
    return _why_consent_stands(core, key, made) if _gave_consent(made) else None


def _history_of(core: Core, made: Sequence[Change]) -> list[Change]:
    found = []
    for each in core.stores[::-1]:
        with each.store.read() as tx:
            found += tx.history.of_memories({change.memory for change in made})
    return found


def _gave_consent(made: Sequence[Change]) -> bool:
    """Whether a run let something bind or leave this machine. Such a run is undone whole or not at all."""
    answer = answer_in(made)
    is_acceptance = bool(answer and answer.choice == "accept")
    return is_acceptance or any(change.action == ACCEPTED or _wrote_file(change) for change in made)


def _wrote_file(change: Change) -> bool:
    return change.action == "shared" and change.changes.get("shared", [True])[0] is None


def _only_synced(made: Sequence[Change]) -> bool:
    """Whether these changes only took in the version of a shared file that the user accepted."""
    return all(change.action in ("synced", ANSWERED) for change in made)


def _why_consent_stands(core: Core, key: str, made: Sequence[Change]) -> str | None:
    """Taking back a part would leave, for example, a guard or a shared file on a memory that is not accepted."""
    place = core.checkout.place if core.checkout else None
    with core.store.read() as tx:
        for change in (each for each in made if each.action != ANSWERED):
            if (memory := tx.memories.get([change.memory]).get(change.memory)) is None:
                continue
            later = _changes_after(tx, memory, key)
            if _only_synced(made):
                later = [each for each in later if each.action != "synced"]
            if _changed_on_purpose(tx, memory, later):
                return (
                    f"Nothing was undone, because [{memory.id}] has changed since. "
                    f"Undo that first; `memserver show {memory.id}` has its history."
                )
            if change.action == ACCEPTED and memory.source not in change.changes.get(
                "source", [memory.source]
            ):
                return (
                    f"Nothing was undone, because the source of [{memory.id}] was purged. Forget it instead."
                )
            has_travelled = tx.holdings.statuses(memory.id).keys() - {place}
            if _wrote_file(change) and (has_travelled or memory.id in core.shared.unaccepted):
                return (
                    f"Nothing was undone, because the file of [{memory.id}] has changed or is in another checkout. "
                    f"`memserver share --remove {memory.id}` ends the sharing."
                )
    return None


def undo(core: Core, prefix: str | None = None) -> Undone:
    """Revert a run, by default the latest upkeep or import. Safe to repeat after an interruption."""
    key = run_id(core, prefix)
    if reason := refusal(core, key):
        raise InvalidInput(reason)
    run, made = read_run(core, key)
    result = Undone(key, run.kind if run else "change", made[0].at)
    with core.one_run():
        for each in core.stores:
            _revert_in(each, result)
        # What an acceptance brought to a shared database does not stay there, not even archived.
        is_typed = (answer := answer_in(made)) and answer.kind == "typed"
        brought = [c.memory for c in made if c.action == ("created" if is_typed else ACCEPTED)]
        if core.learned_store and brought:
            accepting.take_back(core, brought)
    # An upkeep or an import is marked in any case, so that the next `undo` goes on to the one before.
    if run and (result.has_changed or run.kind != REVIEW):
        for each in core.stores:
            with each.store.write() as tx:
                tx.history.mark_undone(key, core.cause().at)
    return result


def _revert_in(core: Core, result: Undone) -> None:
    """Take back what the run did in the core's store."""
    by_memory: dict[str, list[Change]] = defaultdict(list)
    with core.store.read() as tx:
        for change in tx.history.of_run(result.run):
            if change.action not in (ANSWERED, QUEUED):
                by_memory[change.memory].append(change)
    # These go first: whether a replaced memory comes back depends on the fate of its replacement.
    ordered = sorted(by_memory.values(), key=lambda made: not _put_in_force(made))
    reverter = _Reverter(core, result)
    in_short_transactions(core, None, ordered, reverter.revert)
    with core.store.write() as tx:
        reverter.take_back_days(tx)
        taken = tx.reviews.take_back(result.run)
        tx.upkeep.compare_again([key for q in taken if not q.verdict for key in (q.first, q.second) if key])
    result.reopened = max(result.reopened, sum(bool(q.verdict) and q.kind != "spared" for q in taken))
    result.withdrawn += sum(not q.verdict for q in taken)


class _Reverter:
    """Takes back what one run did, one memory at a time."""

    def __init__(self, core: Core, result: Undone) -> None:
        self.core, self.result, self.cause = core, result, core.cause()
        #: Memories that the run created or brought back, and that stay in force.
        self._staying: set[str] = set()

    def revert(self, tx: Transaction, made: list[Change]) -> None:
        """Take back `made`, the run's changes to one memory, which are in order."""
        current = tx.memories.get([made[0].memory]).get(made[0].memory)
        if current is None or not self.core.may_see(self.core.space_of(current)):
            return
        if made[0].action in CREATIONS and current.status_code == "undone":
            return
        later = _changes_after(tx, current, self.result.run)
        if _only_synced(made) and _changed_on_purpose(tx, current, later):
            # The row follows a later file by now. Without the answer, this checkout's view takes the powers away.
            noted = Change(
                **vars(self.cause), memory=current.id, action="undone", reason=f"run {self.result.run}"
            )
            tx.history.add([(self.core.space_of(current), noted)])
            return
        if _put_in_force(made) and _changed_on_purpose(tx, current, later):
            self.result.kept.append(current.id)
            if current.status != "archived":
                self._staying.add(current.id)
        elif made[0].action in CREATIONS:
            self._write(tx, current, replace(archived(current, "undone"), updated_at=self.cause.at))
        else:
            self._revert_changes(tx, current, made)

    def take_back_days(self, tx: Transaction) -> None:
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
        spaces = list({self.core.space_of(gone), *_spaces(self.core, tx)})
        for earlier in tx.memories.having("replaced_by", [gone.id], spaces):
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
        if any(map(_wrote_file, made)):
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


def _changes_after(tx: Transaction, memory: Memory, run: str) -> list[Change]:
    since = dropwhile(lambda change: change.run != run, tx.history.of_memories([memory.id]))
    return [change for change in since if change.run != run]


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


def _changed_on_purpose(tx: Transaction, memory: Memory, later: Sequence[Change]) -> bool:
    """Whether a person or an agent changed the memory in a way that still stands.

    Upkeep does not count, nor what the memory took over from another, which comes back in its place.
    """
    first_values: dict[str, Any] = {}
    for change in later:
        run = tx.history.run(change.run)
        if change.action not in ("undone", "absorbed", *_FILE_CHECKS) and not (run and run.kind == "upkeep"):
            for name, (old, _) in _edits(change).items():
                first_values.setdefault(name, old)
    return any(getattr(memory, name) != old for name, old in first_values.items() if name not in _BOOKKEEPING)
