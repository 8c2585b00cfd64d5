"""Taking memories in from files."""

from collections.abc import Iterable
from pathlib import Path

from memory_server.core import Progress, no_progress
from memory_server.operations.caller import Caller
from memory_server.transfer.import_paths import import_paths
from memory_server.transfer.records import Imported


def import_files(
    caller: Caller,
    paths: Iterable[str | Path],
    progress: Progress = no_progress,
    *,
    keep_projects: bool = False,
) -> Imported:
    """Import files and folders in a run that `undo` reverts. A bad file is named in the result's `errors`."""
    return import_paths(
        caller.core, list(map(Path, paths)), progress, keep_projects=keep_projects, dry_run=caller.dry_run
    )
