"""Commands that connect the product to a client."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from memory_server.cli import output
from memory_server.cli.base import DryRun, Json, Project, cli, open_app, option, settings
from memory_server.errors import MemoryServerError
from memory_server.text.escape import plural

if TYPE_CHECKING:
    from memory_server.app import App

Client = Annotated[str, typer.Argument(metavar="CLIENT", help="claude-code or cursor.")]
Scope = Annotated[Literal["user", "project"], option("--scope", "-s", help="For every project, or this one.")]


@cli.command()
def serve(project: Project = None) -> None:
    """Run the MCP server on stdin and stdout."""
    from memory_server.mcp.server import serve

    # A client that does not know the variable passes it on unexpanded.
    serve(settings(None if project and "${" in project else project))


@cli.command()
def install(
    client: Client,
    scope: Scope = "user",
    hooks: Annotated[bool, option("--hooks/--no-hooks", help="Set up the hooks too (the default).")] = True,
    dry_run: DryRun = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Register the server and its hooks in a client."""
    app = open_app(project)
    _configure(app, client, scope, dry_run, as_json, hooks=hooks)
    if dry_run:
        return
    if not app.embedder.ready:
        output.tell(f"Preparing the model {app.settings.model_name} ...")
    for step in (lambda: app.embedder.get(wait_for_download=True), lambda: _prepare(app)):
        try:
            step()
        except MemoryServerError as error:
            output.tell(f"Warning: {error}")
    if app.settings.database_url:
        output.tell(f"The database URL was not written. Put it in {app.settings.home / 'config.toml'}.")
    if client == "cursor" and scope == "user":
        output.tell("If Cursor does not list the rule memory-server, paste its text under Settings > Rules.")
    output.tell(f"Restart {client} to connect. `memserver doctor` checks the set-up.")


def _prepare(app: "App") -> None:
    from memory_server.transfer.discover import Finder

    core = app.core(app.checkout())
    with core.store.read() as tx:
        imported = tx.memories.origins(core.spaces[0])
    if core.checkout and not imported and (core.checkout.git_dir or any(core.checkout.root.glob("[AC]*.md"))):
        (finder := Finder(core.checkout.root)).add(core.checkout.root)
        if count := len(finder.documents()):
            output.tell(
                f"This project has {plural(count, 'file')} of rules or decisions. `memserver import .` reads them."
            )


@cli.command()
def uninstall(
    client: Client,
    scope: Scope = "user",
    dry_run: DryRun = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Take the server out of a client. Memories stay."""
    _configure(open_app(project), client, scope, dry_run, as_json, remove=True)


def _configure(app: "App", client: str, scope: str, dry_run: bool, as_json: bool, **how: bool) -> None:
    import difflib

    from memory_server.clients.install import apply, plan
    from memory_server.system.files import decode

    checkout = app.checkout()
    edits = plan(client, scope, checkout.root if checkout else None, **how)
    lines, backups = [], []
    for edit in edits:
        if dry_run:
            # No context lines: the file may hold other servers' keys.
            old, new = (decode(data or b"").splitlines() for data in (edit.old, edit.new))
            lines += [
                f"Would change {edit.path}:",
                *list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:],
            ]
        else:
            # A backup inside the project would show in `git status`.
            backup = apply(edit, app.settings.home / "config-backups" if scope == "project" else None)
            backups += [backup] if backup else []
            verb = "Removed" if edit.new is None else "Changed" if backup else "Wrote"
            lines.append(f"{verb} {edit.path}" + (f" (backup: {backup})" if backup else ""))
    nothing = f"Not installed in {client}" if how.get("remove") else f"Already installed in {client}"
    report = {"client": client, "scope": scope, "dry_run": dry_run, "backups": backups}
    text = "\n".join(lines) or f"{nothing} ({scope} scope)."
    output.result(as_json, report | {"changed": [edit.path for edit in edits]}, text)


@cli.command()
def hook() -> None:
    """Answer one client event from stdin. Always exits 0."""
    from memory_server.hooks.client import main

    main()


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
