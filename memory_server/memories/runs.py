"""Reading runs and their changes, in whichever store they are."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import dropwhile, islice

from memory_server.core import Core
from memory_server.errors import InvalidInput, NotFound
from memory_server.memories.answers import REVIEW
from memory_server.memories.questions import QUEUED
from memory_server.memory import Memory
from memory_server.store import Transaction
from memory_server.store.queries.history import Change, Run, undone_runs
from memory_server.text.escape import one_line, storable


def _spaces(core: Core, tx: Transaction) -> list[str]:
    return core.spaces if core.project else core.all_spaces(tx)


def runs(core: Core, limit: int) -> list[tuple[Run, dict[str, int]]]:
    """The latest runs, each with a count of its changes by action."""
    found, actions = dict[str, Run](), defaultdict[str, Counter[str]](Counter)
    for each in core.stores:
        with each.store.read() as tx:
            for run in tx.history.runs(_spaces(each, tx), limit):
                found[run.id] = run
                actions[run.id].update(tx.history.actions(run.id))
    latest = sorted(found.values(), key=lambda run: run.at, reverse=True)[:limit]
    return [(run, dict(actions[run.id])) for run in latest]


def run_id(core: Core, prefix: str | None) -> str:
    """The whole id of the run that is named, in whichever store. By default it is the `latest_run`."""
    if not prefix:
        if key := latest_run(core):
            return key
        raise NotFound(
            "There is no distilling, upkeep or import to undo. `memserver history` names any other run."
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
    """An answer, a teammate's import and an upkeep that only asked questions must be named."""
    if run.undone_at or run.kind == REVIEW or not (run.kind == "upkeep" or run.author == core.author):
        return False
    return tx.history.actions(run.id).keys() != {QUEUED}


def was_reverted(core: Core, made: Sequence[Change]) -> bool:
    """Whether the history shows that some of a run's changes were taken back."""
    found = []
    for each in core.stores[::-1]:
        with each.store.read() as tx:
            found += tx.history.of_memories({change.memory for change in made})
    return made[0].run in undone_runs(found)


def changes_after(tx: Transaction, ids: Iterable[str], run: str) -> list[Change]:
    """The changes to these memories since the run first changed one of them, oldest first."""
    since = dropwhile(lambda change: change.run != run, tx.history.of_memories(ids))
    return [change for change in since if change.run != run]


def replaced_by(core: Core, tx: Transaction, memory: Memory) -> list[Memory]:
    """The memories that gave way to this one."""
    return tx.memories.having("replaced_by", [memory.id], list({core.space_of(memory), *_spaces(core, tx)}))
