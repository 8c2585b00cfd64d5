"""One run of upkeep, over the whole store."""

import socket
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

from memory_server.core import Core, Progress, no_progress
from memory_server.embedding.entailment import entailer
from memory_server.errors import ModelUnavailable, StoreError
from memory_server.memories import vectors
from memory_server.memory import digest, parse_time
from memory_server.projects.identity import last_seen
from memory_server.settings import Settings
from memory_server.store.past import PastStore
from memory_server.store.queries.projects import Member
from memory_server.store.schema import PAST
from memory_server.store.sqlite import backup_folder, backups
from memory_server.system.working_tree import WorkingTree
from memory_server.upkeep.expiry import expire_records
from memory_server.upkeep.journal import Journal, Report
from memory_server.upkeep.merge import Merger
from memory_server.upkeep.prune import prune


def _last_run_key(core: Core) -> str:
    """The key in `meta` of this machine's last upkeep. Each has its own files to check and records to expire."""
    return "upkeep:" + digest(socket.gethostname(), str(core.settings.home))


def is_due(core: Core) -> bool:
    """Whether upkeep is on and has not run on this machine within `upkeep_hours`."""
    with core.store.read() as tx:
        last = tx.meta.get(_last_run_key(core))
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
        if not (dry_run or stack.enter_context(core.store.database.lease("upkeep"))):
            return Report(skipped="Upkeep is already running in another process.")
        if if_due and not is_due(core):
            return Report(skipped="Upkeep is not due.")
        with core.store.read() as tx:
            spaces = sorted(
                {partition.space for partition in tx.search.partitions() if not partition.retired}
            )
            members = tx.projects.members()
        if not dry_run:
            if core.settings.backups and (spaces or core.past.is_in_use()):
                _back_up_and_rotate(core, report)
            report.conversations_expired = expire_records(core)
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
            prune(journal, space, _tree(core, space, members))
            progress(done, len(spaces))
        for learned in core.stores[1:]:
            _prune_learned(Journal(learned, dry_run), report, members)
        if not dry_run:
            core.store.database.reclaim()
            with core.store.write(core.spaces) as tx:
                for key in ("upkeep", _last_run_key(core)):
                    tx.meta.set(key, journal.cause.at)
    return report


def _prune_learned(journal: Journal, report: Report, members: list[Member]) -> None:
    """Learned memories that have a store of their own fade too. Damage to it must not stop the rest."""
    journal.report, run = report, report.run
    try:
        with journal.core.store.read() as tx:
            spaces = sorted(
                {partition.space for partition in tx.search.partitions() if not partition.retired}
            )
        for space in spaces:
            prune(journal, space, _tree(journal.core, space, members))
    except StoreError as error:
        report.problems.append(str(error))
    report.run = run or report.run


def _tree(core: Core, project: str, members: list[Member]) -> WorkingTree | None:
    checkout = core.checkout if project == core.project else last_seen(project, members)
    return WorkingTree(checkout) if checkout else None


def back_up(settings: Settings, past: PastStore, target: Path) -> backups.Made:
    """Back up all that is on this machine and cannot be made again."""
    names = backups.FILES_BESIDE_THE_STORE if settings.database_url else backups.EVERYTHING
    left_out = set() if past.is_in_use() else {PAST.file}
    with backups.purge_lock(settings.home):
        made = backups.make(settings.home, target, set(names) - left_out)
    past.note_damage(made.left_out.get(PAST.file))
    return made


def _back_up_and_rotate(core: Core, report: Report) -> None:
    """Backups made by hand or before a migration are never rotated away, nor is the last copy of a file."""
    home = core.settings.home
    if core.settings.past_in_database or (core.settings.database_url and not core.past.is_in_use()):
        return
    made = back_up(core.settings, core.past, backup_folder.new_name(home, "upkeep"))
    report.backup = str(made.path)
    report.problems += map(str, made.left_out.values())
    needed = {
        core.past.backup_if_lost(),
        *(backup_folder.latest_with(home, name) for name in backups.DATABASES),
    }
    ours = [old for old in backup_folder.listed(home) if old.stem.endswith("-upkeep")]
    # Each day's first stays too, so that a few runs by hand do not push out the daily ones.
    daily = sorted({backup_folder.day_of(old): old for old in reversed(ours)}.values(), key=ours.index)
    count = core.settings.backups
    backups.delete(set(ours) - {*ours[-count:], *daily[-count:]} - needed)
