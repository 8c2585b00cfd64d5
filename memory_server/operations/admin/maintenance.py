"""Looking after the store: opening it, upkeep, and vectors."""

from memory_server.core import Progress, no_progress
from memory_server.errors import MemoryServerError
from memory_server.memories import vectors
from memory_server.operations.admin.purge_orders import finish_interrupted
from memory_server.operations.caller import Caller
from memory_server.past import vectors as past_vectors
from memory_server.upkeep import job
from memory_server.upkeep.expiry import expire_records
from memory_server.upkeep.journal import Report


def open_store(caller: Caller) -> None:
    """Open the store now, so that a fault shows at start-up and not in the first call."""
    with caller.core.store.read():
        pass


def warm_up(caller: Caller) -> None:
    """Open the store and load the reranker, before a client's first call needs them."""
    open_store(caller)
    if caller.app.reranker:
        caller.app.embedder.get(wait_for_download=True)
        caller.app.reranker.start()


def upkeep(caller: Caller, progress: Progress = no_progress) -> Report:
    """Prune, merge and back up, in a run that `undo` reverts."""
    return job.upkeep(caller.core, progress, dry_run=caller.dry_run)


def upkeep_if_due(caller: Caller) -> list[str]:
    """Run upkeep if it is due, and give its problems. Old conversation records expire even if it is off."""
    problems = _finish_purges(caller) if caller.app.has_unfinished_purge() else []
    if job.is_due(caller.core):
        return problems + job.upkeep(caller.core, if_due=True).problems
    if not caller.core.settings.upkeep:
        expire_records(caller.core)
    return problems


def _finish_purges(caller: Caller) -> list[str]:
    """A purge that cannot be finished must not stop the backups."""
    try:
        left = [path for _, purged in finish_interrupted(caller.app) for path in purged.backups]
    except MemoryServerError as error:
        return [f"A purge was interrupted, and cannot be finished yet. {error}"]
    return [f"Finished a purge that was interrupted. Its text is still in the backup {path}" for path in left]


def embed_missing(caller: Caller) -> None:
    """Embed the memories that have no vectors yet, unless another process is doing so."""
    for core in filter(vectors.count_missing, caller.core.stores):
        core.embedder.get()
        with core.store.database.lease("vectors") as ours:
            if ours:
                vectors.fill(core, core.spaces)


def reindex(caller: Caller, progress: Progress = no_progress, *, everything: bool = False) -> int:
    """Embed the whole store and the past with the configured model, and give the number of memories embedded."""
    count = sum(vectors.reindex(core, progress, everything=everything) for core in caller.core.stores)
    if caller.app.past.is_in_use():
        past_vectors.follow_model(caller.core, afresh=everything)
        past_vectors.fill(caller.core, None, progress)
    return count
