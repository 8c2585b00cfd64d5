"""Commands that look after the store: `upkeep`, `undo`, `backup` and `reindex`."""

from pathlib import Path
from typing import Annotated

import typer

from memory_server.cli import output
from memory_server.cli.opening import open_app, open_caller
from memory_server.cli.options import DryRun, Group, Json, Project, Run, examples, option
from memory_server.errors import InvalidInput, StoreError
from memory_server.operations.admin import backing_up, maintenance
from memory_server.operations.caller import Caller
from memory_server.operations.memories import history
from memory_server.render.entries import pointer
from memory_server.text.escape import one_line, plural
from memory_server.text.times import minute

commands = typer.Typer()

_ROWS = 100


@commands.command(rich_help_panel=Group.MAINTAIN)
def upkeep(dry_run: DryRun = False, project: Project = None, as_json: Json = False) -> None:
    """Prune, merge and back up. `serve` does this daily."""
    with output.progress("Upkeep") as progress:
        report = maintenance.upkeep(open_caller(project, dry_run=dry_run), progress)
    for problem in report.problems:
        output.tell(f"Warning: {problem}")
    if as_json or report.skipped:
        output.result(as_json, report.to_json(), report.skipped or "")
        return
    if report.actions:
        rows = [(a.action, a.id, f"{one_line(a.text, 200)} ({a.reason})") for a in report.actions[:_ROWS]]
        output.table(["WHAT", "ID", "TEXT, AND WHY"], rows, whole=range(len(rows)))
    if len(report.actions) > _ROWS:
        output.say(f"... and {len(report.actions) - _ROWS:,} more; --json has all.")
    counts = ", ".join(f"{count:,} {name}" for name, count in report.counts.items())
    output.say(f"Dry run, so nothing changed. Would be: {counts}." if dry_run else f"{counts}.")
    if report.run:
        output.say(f"`memserver undo {report.run}` reverts this run.")
    if report.counts["queued"] and not dry_run:
        output.say("`memserver review` goes through the queue.")


@commands.command(rich_help_panel=Group.MAINTAIN, epilog=examples("undo", "undo t2qe"))
def undo(run: Run = None, project: Project = None, as_json: Json = False) -> None:
    """Revert the latest distilling, upkeep or import, or a named run or answer."""
    caller = open_caller(project)
    done = history.undo(caller, run)
    which = f"the {'answer' if done.kind == 'review' else done.kind} of {minute(done.at)} (run {done.run})"
    lines = [f"Undid {which}: {history.outcome(done)}." if done.has_changed else history.NOTHING_UNDONE]
    if done.kept:
        lines.append(f"Later changes to {plural(len(done.kept), 'memory')} were kept:")
        lines += [pointer(memory, caller.now()) for memory in history.kept_memories(caller, done)]
    output.result(as_json, vars(done), "\n".join(lines))


@commands.command(rich_help_panel=Group.MAINTAIN, epilog=examples("backup", "backup --restore latest"))
def backup(
    target: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Default: the backups folder.")
    ] = None,
    restore: Annotated[
        str | None, option("--restore", metavar="FILE", help="Go back to this, or 'latest'.")
    ] = None,
    only_past: Annotated[
        bool, option("--past", help="With --restore: leave the memories as they are.")
    ] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Copy the store and the past, or go back to a copy."""
    if only_past and not restore:
        raise InvalidInput("Every backup holds the past. --past goes with --restore.")
    app = open_app(project)
    if restore:
        done = backing_up.restore(app, None if restore == "latest" else Path(restore), only_past=only_past)
        lines = [f"Restored {name} from {source}." for name, source in done.sources.items()]
        lines += [f"The file that was replaced is now {path}." for path in done.set_aside]
        output.result(as_json, {"files": done.sources, "set_aside": done.set_aside}, "\n".join(lines))
        return
    made = backing_up.back_up(app, target)
    if as_json:
        output.show_json({"path": made.path})
    else:
        output.say(str(made.path))  # A path is not wrapped.
    if app.settings.database_url:
        output.tell(
            "It holds the past and what was learned. Back the memories in PostgreSQL up with pg_dump."
        )
    if made.left_out:
        raise StoreError(
            f"The backup lacks {', '.join(made.left_out)}. {' '.join(map(str, made.left_out.values()))}"
        )


@commands.command(rich_help_panel=Group.MAINTAIN)
def reindex(
    everything: Annotated[bool, option("--all", help="Embed again what already has vectors.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Embed with the configured model. Resumes if stopped."""
    app = open_app(project)
    with output.progress("Embedding") as progress:
        count = maintenance.reindex(Caller(app, None, "cli"), progress, everything=everything)
    model = app.embedder.name
    text = f"Embedded {plural(count, 'memory')}. All are indexed with {model}."
    output.result(as_json, {"embedded": count, "model": model}, text)
