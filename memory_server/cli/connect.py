"""Commands that connect the product to a client."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from memory_server.cli import output
from memory_server.cli.base import DryRun, Json, Project, cli, open_app, option

if TYPE_CHECKING:
    from memory_server.operations.connecting import FileChange

Client = Annotated[str, typer.Argument(metavar="CLIENT", help="Such as claude-code or cursor.")]
Scope = Annotated[Literal["user", "project"], option("--scope", "-s", help="For every project, or this one.")]


@cli.command()
def serve(
    project: Project = None,
    workspace: Annotated[
        str | None,
        option("--workspace", metavar="DIR", help="The project, if this folder exists and none is known."),
    ] = None,
) -> None:
    """Run the MCP server on stdin and stdout."""
    from memory_server.mcp.server import serve
    from memory_server.settings import usable_settings

    # A client that does not know the variable passes it on unexpanded.
    settings, faults = usable_settings(project=None if project and "${" in project else project)
    output.notes(faults)
    serve(settings, workspace)


@cli.command()
def install(
    client: Client,
    scope: Scope = "user",
    hooks: Annotated[bool, option("--hooks/--no-hooks", help="Set up the hooks too (the default).")] = True,
    past: Annotated[
        bool | None,
        option("--past/--no-past", help="Keep conversations and commits for later (the default)."),
    ] = None,
    dry_run: DryRun = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Register the server and its hooks in a client."""
    from memory_server.operations import connecting, learning

    app = open_app(project)
    changes = connecting.install(app, client, scope, hooks=hooks, dry_run=dry_run)
    _report(changes, client, scope, dry_run, as_json, if_none="Already installed")
    if not dry_run:
        output.tell(learning.choose_past(app, past))
        for message in connecting.prepare_first_use(app, client, scope):
            output.tell(message)
        output.tell(f"Restart {client} to connect. `memserver doctor` checks the set-up.")


@cli.command()
def uninstall(
    client: Client,
    scope: Scope = "user",
    dry_run: DryRun = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Take the server out of a client. Memories stay."""
    from memory_server.operations import connecting, learning

    app = open_app(project)
    changes = connecting.uninstall(app, client, scope, dry_run=dry_run)
    _report(changes, client, scope, dry_run, as_json, if_none="Not installed")
    output.tell(learning.what_stays(app))


def _report(
    changes: list["FileChange"], client: str, scope: str, dry_run: bool, as_json: bool, if_none: str
) -> None:
    lines = []
    for change in changes:
        if dry_run:
            lines += [f"Would change {change.path}:", *change.diff]
        else:
            verb = "Removed" if change.removed else "Changed" if change.backup else "Wrote"
            lines.append(f"{verb} {change.path}" + (f" (backup: {change.backup})" if change.backup else ""))
    report = {
        "client": client,
        "scope": scope,
        "dry_run": dry_run,
        "backups": [change.backup for change in changes if change.backup],
        "changed": [change.path for change in changes],
    }
    output.result(as_json, report, "\n".join(lines) or f"{if_none} in {client} ({scope} scope).")


@cli.command()
def hook(
    client: Annotated[
        str | None, option("--client", metavar="CLIENT", help="Who sends the event. Default: told from it.")
    ] = None,
) -> None:
    """Answer one client event from stdin. Always exits 0."""
    from memory_server.hooks.client import main

    main()  # It reads the arguments itself.


@cli.command()
def doctor(
    repair: Annotated[bool, option("--repair", "--fix", help="Rebuild indexes and missing vectors.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Check the store, the model and the clients."""
    from dataclasses import asdict

    from memory_server.operations.checkup import checkup

    findings = checkup(open_app(project), repair)
    problems = [finding.message for finding in findings if finding.level == "problem"]
    if as_json:
        output.show_json({"ok": not problems, "problems": problems, "checks": list(map(asdict, findings))})
    else:
        output.table(["", "", ""], [(f.level, f.subject, f.message) for f in findings])
    if problems:
        output.tell(f"Error: {problems[0]}")
        raise typer.Exit(1)
