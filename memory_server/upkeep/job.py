"""One run of upkeep, over the whole store."""

import socket
from contextlib import ExitStack
from datetime import timedelta

from memory_server.core import Core, Progress, no_progress
from memory_server.embedding.entailment import entailer
from memory_server.errors import ModelUnavailable
from memory_server.memories import vectors
from memory_server.memory import digest, parse_time
from memory_server.projects.identity import last_seen
from memory_server.store import backups
from memory_server.system.working_tree import WorkingTree
from memory_server.upkeep.expiry import expire_records
from memory_server.upkeep.journal import Journal, Report
from memory_server.upkeep.merge import Merger
from memory_server.upkeep.prune import prune


def _own_stamp(core: Core) -> str:
    """Each machine has files to check and records to expire, so each keeps its own schedule."""
    return "upkeep:" + digest(socket.gethostname(), str(core.settings.home))


def is_due(core: Core) -> bool:
    """Whether upkeep is on and has not run on this machine within `upkeep_hours`."""
    with core.store.read() as tx:
        last = tx.meta.get(_own_stamp(core))
    hours = abs(core.clock() - parse_time(last)) / timedelta(hours=1) if last else None
    return core.settings.upkeep and (hours is None or hours >= core.settings.upkeep_hours)


def upkeep(
    core: Core, progress: Progress = no_progress, *, dry_run: bool = False, if_due: bool = False
) -> Report:
    """Back up, fill in vectors, then merge and prune each space. With `if_due`, only when it is due."""
    if not core.settings.upkeep:
        return Report(
            dry_run=dry_run,
            skipped="Upkeep is switched off by the setting `upkeep`.",
            conversations_expired=0 if dry_run else expire_records(core),
        )
    journal = Journal(core, dry_run)
    report = journal.report
    with ExitStack() as stack:
        if not (dry_run or stack.enter_context(core.store.engine.lease("upkeep"))):
            return Report(skipped="Upkeep is already running in another process.")
        if if_due and not is_due(core):
            return Report(skipped="Upkeep is not due.")
        with core.store.read() as tx:
            spaces = sorted({shelf.space for shelf in tx.search.shelves() if not shelf.retired})
            marks = tx.projects.by_marks()
        if not dry_run:
            report.conversations_expired = expire_records(core)
            report.backup = _back_up(core) if spaces else None
            try:
                report.embedded = vectors.fill(core)
            except ModelUnavailable as error:
                report.problems.append(str(error))
        judge = (
            stack.enter_context(entailer(core.settings.entailment_model))
            if core.settings.entailment
            else None
        )
        for done, space in enumerate(spaces, 1):
            # Merging comes first: an entry that was just restated in other words has not faded.
            merger = Merger(journal, space, judge)
            merger.run()
            judge = merger.entailer
            prune(journal, space, _tree(core, space, marks))
            progress(done, len(spaces))
        if not dry_run:
            core.store.engine.reclaim()
            with core.store.write(core.spaces) as tx:
                for key in ("upkeep", _own_stamp(core)):
                    tx.meta.set(key, journal.cause.at)
    return report


def _tree(core: Core, project: str, marks: dict[str, str]) -> WorkingTree | None:
    checkout = core.checkout if project == core.project else last_seen(project, marks)
    return WorkingTree(checkout) if checkout else None


def _back_up(core: Core) -> str | None:
    """Backups made by hand or before a migration are never rotated away."""
    if not (core.settings.backups and (path := core.store.engine.backup("upkeep"))):
        return None
    ours = [old for old in backups.backups(core.settings.home) if old.stem.endswith("-upkeep")]
    for old in ours[: -core.settings.backups]:
        old.unlink(missing_ok=True)
    return str(path)
