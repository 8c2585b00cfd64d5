"""Puts the commands together, runs one, and turns errors into messages."""

import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperGroup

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
    tokens,
    use,
)
from memory_server.cli.opening import close_apps
from memory_server.cli.options import Group, Project, examples, option
from memory_server.cli.run import commands as run_commands
from memory_server.errors import MemoryServerError
from memory_server.system.fault_log import describe

# Typer would print a Python type, such as <list[str]>, beside each argument, and has no setting against it.
TyperArgument.display_type_rich = lambda self, ctx: None  # type: ignore[method-assign]


class _GroupedHelp(TyperGroup):
    """Lists the commands by group, and the options after them, so that the everyday commands come first."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for group in Group:
            with formatter.section(group):
                formatter.write_dl(
                    [
                        (name.ljust(width), command.help)
                        for name, command in self.commands.items()
                        if getattr(command, "rich_help_panel", None) == group
                    ]
                )
        with formatter.section("Options"):
            formatter.write_dl([option.get_help_record(ctx) for option in self.get_params(ctx)])


cli = typer.Typer(
    cls=_GroupedHelp,
    help="External memory for coding agents. Without a command, shows this project's state and the next step.",
    epilog=examples(
        "install",
        "learn",
        "distill",
        'remember "Use pnpm." --forbid-command "npm install"',
        'recall "where are orders kept?"',
    )
    + "\n\n`memserver COMMAND --help` gives a command's options and examples.",
    # Rich's help would cut the names of long options.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
# --help lists the commands of each group in this order.
for commands in (
    connect.commands,
    project.commands,
    tokens.commands,
    learn.commands,
    distill.commands,
    review.commands,
    browse.commands,
    use.commands,
    run_commands,
    change.commands,
    purge.commands,
    overrule.commands,
    move.commands,
    stats.commands,
    reports.commands,
    audit.commands,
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
    try:
        cli(prog_name="memserver")
    except MemoryServerError as error:
        output.tell(f"Error: {describe(error)}")
        sys.exit(1)
    finally:
        close_apps()
