"""Commands that connect the product to a client."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Annotated, Literal

import typer

from memory_server.app import App
from memory_server.cli import output
from memory_server.cli.opening import open_app
from memory_server.cli.options import DryRun, Group, Json, Project, examples, option
from memory_server.errors import BadFile
from memory_server.operations.admin import connecting
from memory_server.operations.admin.checkup import checkup
from memory_server.operations.admin.connecting import FileChange
from memory_server.operations.past import distilling, learning

commands = typer.Typer()

_NAMES = "claude-code, cursor, codex, gemini, opencode, copilot or antigravity"
Client = Annotated[
    str | None, typer.Argument(metavar="CLIENT", help=f"{_NAMES}. Default: every one that is found.")
]
Scope = Annotated[Literal["user", "project"], option("--scope", help="For every project, or this one.")]


@commands.command(
    rich_help_panel=Group.EVERYDAY,
    epilog=examples("install", "install claude-code --scope project", "install cursor --dry-run"),
)
def install(
    client: Client = None,
    scope: Scope = "user",
    hooks: Annotated[bool, option("--hooks/--no-hooks", help="Set up the hooks too (the default).")] = True,
    past: Annotated[
        bool | None,
        option("--past/--no-past", help="Keep conversations and commits for later (the default)."),
    ] = None,
    distill: Annotated[
        bool | None,
        option(
            "--distill/--no-distill", help="Have your agent learn from finished conversations. Default: ask."
        ),
    ] = None,
    portable: Annotated[
        bool, option("--portable", help="Write `memserver` without its path, for files that are committed.")
    ] = False,
    dry_run: DryRun = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Register the server and its hooks in a client, or in all."""
    app = open_app(project)
    outcome = _for_each(
        connecting.clients_to_install(client),
        lambda name: connecting.install(app, name, scope, hooks=hooks, portable=portable, dry_run=dry_run),
    )
    _report(outcome, scope, dry_run, as_json, if_none="Already installed")
    if outcome.done and not dry_run:
        output.tell(learning.choose_past(app, past))
        _choose_distilling(app, distill)
        for message in connecting.prepare_first_use(app):
            output.tell(message)
        if scope == "project" and not portable:
            output.notes(filter(None, [connecting.commit_warning(app, outcome.changes)]))
        output.notes(filter(None, (connecting.trust_step(name, scope) for name in outcome.done if hooks)))
        output.tell(f"Restart {', '.join(outcome.done)} to connect. `memserver doctor` checks the set-up.")
    outcome.exit_on_error()


def _choose_distilling(app: App, wanted: bool | None) -> None:
    """Turn distilling on or off as the option says, or else ask. With no terminal to ask on, nothing changes."""
    asks = wanted is None and sys.stdin.isatty() and distilling.is_undecided(app.settings)
    if asks or wanted:
        output.tell(distilling.what_is_sent(app.settings))
    if asks:
        with suppress(typer.Abort):
            wanted = typer.confirm("Distil by itself from now on?", err=True)
    output.tell(distilling.choose(app, wanted))


@commands.command(rich_help_panel=Group.SET_UP)
def uninstall(
    client: Client = None,
    scope: Scope = "user",
    dry_run: DryRun = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Take the server out of a client. Memories stay."""
    app = open_app(project)
    outcome = _for_each(
        connecting.clients_to_uninstall(client),
        lambda name: connecting.uninstall(app, name, scope, dry_run=dry_run),
    )
    _report(outcome, scope, dry_run, as_json, if_none="Not installed")
    if not dry_run:
        output.notes(filter(None, [connecting.still_installed(app)]))
    output.tell(learning.what_stays(app))
    outcome.exit_on_error()


@dataclass
class _Outcome:
    #: The clients whose files are now as asked.
    done: list[str] = field(default_factory=list)
    changes: list[FileChange] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def exit_on_error(self) -> None:
        for error in self.errors:
            output.tell(f"Error: {error}")
        if self.errors:
            raise typer.Exit(1)


def _for_each(names: list[str], change: Callable[[str], list[FileChange]]) -> _Outcome:
    """Change each client's files. One client's invalid file does not hold up the others."""
    outcome = _Outcome()
    for name in names:
        try:
            outcome.changes += change(name)
        except BadFile as error:
            if len(names) == 1:
                raise
            outcome.errors.append(f"{name} was skipped. {error}")
        else:
            outcome.done.append(name)
    return outcome


def _report(outcome: _Outcome, scope: str, dry_run: bool, as_json: bool, if_none: str) -> None:
    lines, changes = [], outcome.changes
    for change in changes:
        if dry_run:
            lines += [f"Would change {change.path}:", *change.diff]
        else:
            verb = "Removed" if change.removed else "Changed" if change.backup else "Wrote"
            lines.append(f"{verb} {change.path}" + (f" (backup: {change.backup})" if change.backup else ""))
    report = {
        "clients": outcome.done,
        "errors": outcome.errors,
        "scope": scope,
        "dry_run": dry_run,
        "backups": [change.backup for change in changes if change.backup],
        "changed": [change.path for change in changes],
    }
    unchanged = f"{if_none} in {', '.join(outcome.done)} ({scope} scope)." if outcome.done else ""
    if as_json:
        output.show_json(report)
    else:
        output.say("\n".join(lines) or unchanged)  # A diff is not wrapped.


@commands.command(rich_help_panel=Group.SET_UP, epilog=examples("doctor", "doctor --repair"))
def doctor(
    repair: Annotated[bool, option("--repair", help="Rebuild indexes and missing vectors.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Check the store, the model and the clients."""
    findings = checkup(open_app(project), repair)
    problems = [finding.message for finding in findings if finding.level == "problem"]
    if as_json:
        output.show_json({"ok": not problems, "problems": problems, "checks": list(map(asdict, findings))})
    else:
        # What is wrong ends with its remedy, so it is never cut.
        wrong = [n for n, finding in enumerate(findings) if finding.level != "ok"]
        output.table(["", "", ""], [(f.level, f.subject, f.message) for f in findings], whole=wrong)
    if problems:
        output.tell(f"Error: {problems[0]}")
        raise typer.Exit(1)
