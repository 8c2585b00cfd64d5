"""Puts the commands together, runs one, and turns errors into messages."""

import os
import sys
from typing import Annotated

import typer
from typer import rich_utils

from memory_server import __version__
from memory_server.cli import (
    audit,
    browse,
    change,
    connect,
    distill,
    for_clients,
    learn,
    maintain,
    move,
    output,
    overrule,
    project,
    purge,
    reports,
    review,
    stats,
    terminal,
    tokens,
    use,
)
from memory_server.cli.opening import close_apps
from memory_server.cli.options import Project, examples, option
from memory_server.cli.run import commands as run_commands
from memory_server.errors import MemoryServerError
from memory_server.system.fault_log import describe

cli = typer.Typer(
    help="External memory for coding agents. Without a command, shows this project's state and the next step.",
    epilog=examples(
        "install",
        'remember "Use pnpm." --forbid-command "npm install"',
        'recall "where are orders kept?"',
        "list --kind constraint",
    )
    + "\n\n`memserver COMMAND --help` gives a command's options and examples.",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
# --help lists the groups, and the commands in each, in this order.
for commands in (
    connect.commands,
    project.commands,
    tokens.commands,
    use.commands,
    run_commands,
    browse.commands,
    change.commands,
    purge.commands,
    overrule.commands,
    learn.commands,
    distill.commands,
    move.commands,
    stats.commands,
    reports.commands,
    audit.commands,
    review.commands,
    maintain.commands,
    for_clients.commands,
):
    cli.add_typer(commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"memory-server {__version__}")
        raise typer.Exit


@cli.callback(invoke_without_command=True)
def _before_any_command(
    context: typer.Context,
    folder: Project = None,
    version: Annotated[bool, option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    # Typer ends quietly if the reader has left, as `head` does. A flush at exit would be too late for that.
    context.call_on_close(sys.stdout.flush)
    if folder:
        os.environ["MEMORY_SERVER_PROJECT"] = folder
    if context.invoked_subcommand is None:
        reports.print_status()


def run() -> None:
    """Run the command line. One of our own errors becomes a message and exit code 1."""
    output.use_utf8()
    # Only Rich's help can list commands in groups. Elsewhere the plain help is better: it cuts no option's name.
    cli.rich_markup_mode = "rich" if sys.argv[1:2] in (["-h"], ["--help"]) else None
    # Left to itself, Typer styles its help in spite of NO_COLOR, and on GitHub Actions even in a pipe.
    rich_utils.COLOR_SYSTEM = "auto" if terminal.has_styles() else None
    try:
        cli(prog_name="memserver")
    except MemoryServerError as error:
        output.tell(f"Error: {describe(error)}")
        sys.exit(1)
    finally:
        close_apps()
