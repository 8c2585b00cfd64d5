"""Listing runs, and reverting one."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from memory_server.core.context import Core
from memory_server.core.lifecycle import UNDONE, archive
from memory_server.core.questions import spare
from memory_server.core.upkeep.journal import in_short_transactions
from memory_server.errors import InvalidInput, NotFound
from memory_server.model import STORED_FIELDS, Memory
from memory_server.store import Transaction
from memory_server.store.history import Change, Run
from memory_server.store.memories import Cause
from memory_server.text.escape import one_line

_STATUS = {"status", "status_reason", "replaced_by"}
_CREATION = ("created", "imported", "pulled")


@dataclass
class Undone:
    run: str
    #: upkeep, import or change, and when it was made.
    kind: str
    at: str
    reverted: list[str] = field(default_factory=list)
    #: Memories with a later change, which stays.
    kept: list[str] = field(default_factory=list)


def _spaces(core: Core, tx: Transaction) -> list[str]:
    return core.spaces if core.project else core.all_spaces(tx)


def runs(core: Core, limit: int = 20) -> list[tuple[Run, dict[str, int]]]:
    with core.store.read() as tx:
        return [(run, tx.history.actions(run.id)) for run in tx.history.runs(_spaces(core, tx), limit)]


def _run_id(tx: Transaction, prefix: str) -> str:
    found = [prefix] if tx.history.actions(prefix) else tx.history.run_ids(prefix)
    if len(found) > 1:
        raise InvalidInput(f"{prefix} could be {', '.join(found)}. Give more of the id.")
    if not found:
        raise NotFound(f"There is no run {one_line(prefix, 40)}. `memserver history` lists them.")
    return found[0]


def changes(core: Core, run: str | None, limit: int) -> list[tuple[Change, Memory]]:
    """Of one run, or the latest of any."""
    with core.store.read() as tx:
        found = (
            tx.history.of_run(_run_id(tx, run), limit) if run else tx.history.latest(_spaces(core, tx), limit)
        )
        memories = tx.memories.get(change.memory for change in found)
    pairs = ((change, memories[change.memory]) for change in found if change.memory in memories)
    return [(change, memory) for change, memory in pairs if core.may_see(core.space_of(memory))]


def _latest(core: Core, tx: Transaction) -> str | None:
    """A teammate's import is undone only by name."""
    open_runs = (run for run in tx.history.runs(_spaces(core, tx)) if not run.undone_at)
    return next((run.id for run in open_runs if run.kind == "upkeep" or run.author == core.author), None)


def undo(core: Core, prefix: str | None = None) -> Undone:
    """By default the latest upkeep or import. Safe to repeat after an interruption."""
    with core.store.read() as tx:
        key = _run_id(tx, prefix) if prefix else _latest(core, tx)
        if key is None:
            raise NotFound(
                "There is no upkeep or import to undo. `memserver history` names the run of any other change."
            )
        run, by_memory = tx.history.run(key), defaultdict(list)
        for change in tx.history.of_run(key):
            by_memory[change.memory].append(change)
    if run and run.undone_at:
        raise InvalidInput(
            f"Run {key} was already undone. `memserver history` shows that as a run of its own."
        )
    result, cause = (
        Undone(key, run.kind if run else "change", next(iter(by_memory.values()))[0].at),
        core.cause(),
    )
    in_short_transactions(
        core, None, by_memory.values(), lambda tx, made: _revert(core, tx, made, cause, result)
    )
    with core.store.write() as tx:
        tx.history.mark_undone(key, cause.at)
    return result


def _revert(core: Core, tx: Transaction, made: list[Change], cause: Cause, result: Undone) -> None:
    """Field by field: a field goes back only if it still has the value that the run gave it."""
    if (current := tx.memories.get([made[0].memory]).get(made[0].memory)) is None or not core.may_see(
        core.space_of(current)
    ):
        return
    memory, later = current, False
    for change in reversed(made):
        edits = {
            name: values for name, values in change.changes.items() if name in STORED_FIELDS and name != "id"
        }
        moved = {name for name, (_, new) in edits.items() if getattr(memory, name) != new}
        moved |= _STATUS if moved & _STATUS else set()
        later = later or "updated_at" in moved
        back = {name: old for name, (old, _) in edits.items() if name not in moved}
        for name in moved & {"tags", "paths", "rejected"}:
            old, new = edits[name]
            back[name] = [item for item in getattr(memory, name) if item in old or item not in new]
        memory = replace(memory, **back)
        if change.action in ("merged", "absorbed"):
            spare(core, tx, current, "merged")
        elif change.action in ("stale", "current", "renamed"):
            spare(core, tx, current, "stale", edits.get("stale", [None, None])[1])
        elif change.action == "archived":
            spare(core, tx, current, "faded")
            spare(core, tx, current, "expired", current.expires_at)
    reason = f"run {result.run}"
    if made[0].action in _CREATION and current.status == "active":
        if later := current.updated_at > made[-1].at and len(tx.history.of_memories([current.id])) > len(
            made
        ):
            memory = current
        else:
            memory = archive(tx, current, cause, "undone", UNDONE)
    else:
        tx.memories.update(current, memory, cause, "undone", reason)
    if memory != current:
        result.reverted.append(current.id)
    if later:
        result.kept.append(current.id)
