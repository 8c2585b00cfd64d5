"""`import`: from paths to stored memories."""

from collections.abc import Sequence
from pathlib import Path

from memory_server.core import Core, Progress, no_progress
from memory_server.errors import BadFile
from memory_server.transfer.discover import Finder
from memory_server.transfer.followed_files import Sources
from memory_server.transfer.importer import Importer
from memory_server.transfer.records import Imported

_OUR_CURSOR_RULE = "memory-server.mdc"


def import_paths(
    core: Core,
    paths: Sequence[Path],
    progress: Progress = no_progress,
    *,
    keep_projects: bool = False,
    dry_run: bool = False,
) -> Imported:
    """Import these files and folders as one run.

    A bad file is reported and imports nothing of itself. The others go on.
    """
    finder = Finder(core.checkout.root if core.checkout else None)
    for path in paths:
        finder.add(path)
    importer = Importer(core, keep_projects=keep_projects, dry_run=dry_run)
    report, documents, folders = (
        importer.report,
        finder.documents(),
        [path for path in paths if path.is_dir()],
    )
    report.errors, report.notices = list(dict.fromkeys(finder.errors)), list(dict.fromkeys(finder.notices))
    sources = Sources(importer) if (folders and core.project) or any(d.living for d in documents) else None
    for document in documents:
        try:
            count = (
                sources.read(document) if sources and document.living else importer.stream(document, progress)
            )
            if not count and document.format == "decision":
                report.notices.append(
                    f"{document.path} gave no decision: its status is a template's list of choices. Keep one."
                )
            if count or document.path.name != _OUR_CURSOR_RULE:
                report.files.append(
                    {"path": importer.label(document), "format": document.format, "entries": count}
                )
        except BadFile as error:
            report.errors.append(str(error))
    if sources:
        sources.store(folders)
    if report.files and not dry_run:
        importer.embed(progress)
    return report
