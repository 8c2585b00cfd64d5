"""Commands that look after the store."""

import os
from pathlib import Path
from typing import Annotated

import typer

from memory_server.cli import output
from memory_server.cli.base import Json, Project, cli, open_app, option
from memory_server.errors import InvalidInput
from memory_server.text.escape import plural


@cli.command()
def reindex(
    everything: Annotated[bool, option("--all", help="Embed again what already has vectors.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Embed with the configured model. Resumes if stopped."""
    from memory_server.memories import vectors

    core = open_app(project).core(None)
    with output.progress("Embedding") as progress:
        count = vectors.reindex(core, progress, everything=everything)
    report = {"embedded": count, "model": core.embedder.name}
    output.result(
        as_json, report, f"Embedded {plural(count, 'memory')}. All are indexed with {core.embedder.name}."
    )


@cli.command()
def backup(
    target: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Default: the backups folder.")
    ] = None,
    restore: Annotated[
        str | None, option("--restore", metavar="FILE", help="Go back to this, or 'latest'.")
    ] = None,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Copy the store, or go back to a copy."""
    from memory_server.store import backups

    app = open_app(project)
    if app.settings.database_url:
        raise InvalidInput("Back PostgreSQL up with pg_dump, or with `memserver export --all --everyone`.")
    if restore:
        used, aside = backups.restore_store(app.settings.home, None if restore == "latest" else Path(restore))
        text = f"Restored {used}." + (f" The store that it replaced is now {aside}." if aside else "")
        output.result(as_json, {"restored": used, "set_aside": aside}, text)
        return
    if target and target.is_dir():
        target /= backups.new_name(target, "manual").name
    if target and os.path.lexists(target):
        raise InvalidInput(f"{target} exists. Name a new file.")
    with app.store.read():
        path = app.store.engine.backup("manual", target and target.absolute())
    output.result(as_json, {"path": path}, str(path))
