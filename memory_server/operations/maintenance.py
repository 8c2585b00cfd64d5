"""Looking after the store: upkeep, vectors and backups, on request or in a server's background."""

import os
from pathlib import Path

from memory_server.app import App
from memory_server.core import Progress, no_progress
from memory_server.errors import InvalidInput
from memory_server.memories import vectors
from memory_server.operations.caller import Caller
from memory_server.past import vectors as past_vectors
from memory_server.store import backups
from memory_server.upkeep import job
from memory_server.upkeep.expiry import expire_records
from memory_server.upkeep.journal import Report


def open_store(caller: Caller) -> None:
    """Do now what the first call would, so that a fault shows at the start."""
    with caller.core.store.read():
        pass


def upkeep(caller: Caller, progress: Progress = no_progress) -> Report:
    """Prune, merge and back up, in a run that `undo` reverts."""
    return job.upkeep(caller.core, progress, dry_run=caller.dry_run)


def upkeep_if_due(caller: Caller) -> list[str]:
    """Run upkeep if it is due, and give its problems. Old conversation records expire even if it is off."""
    if job.is_due(caller.core):
        return job.upkeep(caller.core, if_due=True).problems
    if not caller.core.settings.upkeep:
        expire_records(caller.core)
    return []


def embed_missing(caller: Caller) -> None:
    """Embed the memories that have no vectors yet, unless another process is doing so."""
    core = caller.core
    missing = vectors.count_missing(core)
    if missing:
        core.embedder.get()
        with core.store.engine.lease("vectors") as ours:
            if ours:
                vectors.fill(core, core.spaces)


def reindex(caller: Caller, progress: Progress = no_progress, *, everything: bool = False) -> int:
    """Embed the whole store and the past with the configured model, and give the number of memories embedded."""
    count = vectors.reindex(caller.core, progress, everything=everything)
    if caller.app.past.exists():
        past_vectors.follow_model(caller.core, afresh=everything)
        past_vectors.fill(caller.core, None, progress)
    return count


def back_up(app: App, target: Path | None) -> Path | None:
    """Copy the store to a new file, into a folder, or into the backups folder, and give the copy's path."""
    _require_sqlite(app)
    if target and target.is_dir():
        target /= backups.new_name(target, "manual").name
    if target and os.path.lexists(target):
        raise InvalidInput(f"{target} exists. Name a new file.")
    with app.store.read():
        return app.store.engine.backup("manual", target and target.absolute())


def restore_backup(app: App, backup: Path | None) -> tuple[Path, Path | None]:
    """Go back to this backup or the latest. Gives the one used, and where the replaced store was put."""
    _require_sqlite(app)
    restored = backups.restore_store(app.settings.home, backup)
    app.store.snapshot.drop_checkouts(lambda copy: copy.project is not None)
    open_store(Caller(app, app.checkout(), "cli"))
    return restored


def _require_sqlite(app: App) -> None:
    if app.settings.database_url:
        raise InvalidInput("Back PostgreSQL up with pg_dump, or with `memserver export --all --everyone`.")
