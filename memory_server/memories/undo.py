"""Undoing a run, or saying why that cannot be done."""

from collections.abc import Sequence

from memory_server.core import Core
from memory_server.errors import InvalidInput
from memory_server.memories import accepting
from memory_server.memories.accepting import ACCEPTED
from memory_server.memories.answers import ANSWERED, answer_in
from memory_server.memories.reverting import (
    CREATIONS,
    Reverter,
    Undone,
    in_effect,
    is_deliberate,
    only_synced,
    wrote_file,
)
from memory_server.memories.runs import (
    changes_after,
    read_run,
    replaced_by,
    run_id,
    was_reverted,
)
from memory_server.memory import SHARED_FOLDER, Memory
from memory_server.store import Transaction
from memory_server.store.queries.history import Change, undone_runs

_MERGES = ("merged", "absorbed")


def undo(core: Core, prefix: str | None = None) -> Undone:
    """Revert a run, by default the latest upkeep or import. Safe to repeat after an interruption."""
    key = run_id(core, prefix)
    if reason := refusal(core, key):
        raise InvalidInput(reason)
    run, made = read_run(core, key)
    result = Undone(key, run.kind if run else "change", made[0].at)
    with core.one_run():
        reverters = [Reverter(each, result) for each in core.stores]
        for reverter in reverters:
            reverter.revert()
        # What an acceptance brought to a shared database does not stay there, not even archived.
        is_typed = (answer := answer_in(made)) and answer.kind == "typed"
        brought = [c.memory for c in made if c.action == ("created" if is_typed else ACCEPTED)]
        if core.learned_store and brought:
            accepting.take_back(core, brought)
        # An undo that was interrupted may have reverted everything already.
        if run and (result.has_changed or was_reverted(core, made)):
            for reverter in reverters:
                reverter.finish()
    return result


def refusal(core: Core, key: str) -> str | None:
    """Why the run with this whole id cannot be undone. None if it can."""
    run, made = read_run(core, key)
    actions, answer = {change.action for change in made}, answer_in(made)
    if "moved" in actions:
        return (
            "This run moved memories between projects. `memserver project` splits, joins and moves them back."
        )
    if run.undone_at if run else was_reverted(core, made):
        return "This run was undone. A run that is already undone has nothing left to revert."
    if not run and actions.isdisjoint(CREATIONS) and not any(change.changes for change in made):
        return "This run changed no memory."
    if not run and "synced" in actions:
        return f"This run took in what {SHARED_FOLDER}/ says, and that would go on holding. Change the file."
    if any(_gave_consent(read_run(core, earlier)[1]) for earlier in undone_runs(made)):
        return "This run took back an acceptance or a sharing. Accept or share the memory again."
    gave_consent = _gave_consent(made)
    is_personal = gave_consent or (answer and answer.kind == "shared")
    if is_personal and made[0].author != core.author:
        return f"Only {made[0].author} can take back what they accepted, declined or shared."
    return _why_consent_stands(core, made) if gave_consent else None


def _gave_consent(made: Sequence[Change]) -> bool:
    """Whether a run let something bind or leave this machine. Such a run is undone whole or not at all."""
    answer = answer_in(made)
    is_acceptance = bool(answer and answer.choice == "accept")
    return is_acceptance or any(change.action == ACCEPTED or wrote_file(change) for change in made)


def _why_consent_stands(core: Core, made: Sequence[Change]) -> str | None:
    """Taking back a part would leave, for example, a guard or a shared file on a memory that is not accepted."""
    place = core.checkout.place if core.checkout else None
    with core.store.read() as tx:
        for change in (each for each in made if each.action != ANSWERED):
            if (memory := tx.memories.get([change.memory]).get(change.memory)) is None:
                continue
            if later := _built_on(core, tx, memory, made):
                return (
                    f"Nothing was undone, because since then [{memory.id}] {_in_words(later, memory)}. "
                    f"Take that back first with `memserver undo {later.run}`; `memserver history {later.run}` shows it."
                )
            if change.action == ACCEPTED and memory.source not in change.changes.get(
                "source", [memory.source]
            ):
                return (
                    f"Nothing was undone, because the source of [{memory.id}] was purged. Forget it instead."
                )
            has_travelled = tx.holdings.statuses(memory.id).keys() - {place}
            if wrote_file(change) and (has_travelled or memory.id in core.shared.unaccepted):
                return (
                    f"Nothing was undone, because the file of [{memory.id}] has changed or is in another checkout. "
                    f"`memserver share --remove {memory.id}` ends the sharing."
                )
    return None


def _built_on(core: Core, tx: Transaction, memory: Memory, made: Sequence[Change]) -> Change | None:
    """The latest change since the run that undoing it would break.

    That is an edit, and also a repeat, a merge or a replacement: the memory then stands for another statement too,
    which may be a teammate's.
    """
    ids = [memory.id, *(each.id for each in replaced_by(core, tx, memory))]
    later = changes_after(tx, ids, made[0].run)
    undone = undone_runs(later)
    if only_synced(made):
        later = [change for change in later if change.action != "synced"]
    own = [change for change in later if change.memory == memory.id]
    edits = in_effect(memory, [each for each in own if each.action in _MERGES or is_deliberate(tx, each)])
    standing = [
        change
        for change in later
        if change.run not in undone
        and (
            change in edits
            or (change.action == "reinforced" if change in own else "replaced_by" in change.changes)
        )
    ]
    return next(reversed(standing or edits), None)


def _in_words(later: Change, memory: Memory) -> str:
    if later.memory != memory.id:
        return f"has taken the place of [{later.memory}]"
    if later.action in _MERGES:
        return "was merged with another memory"
    return f"was {'remembered again' if later.action == 'reinforced' else 'changed'} by {later.author or 'somebody'}"
