"""Assembles the commands, and turns errors into messages."""

import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from memory_server import __version__
from memory_server.cli.base import Project, cli, close_apps, option
from memory_server.cli.output import tell, use_utf8
from memory_server.errors import MemoryServerError

# In the order that --help lists their commands.
for _module in (
    "connect",
    "past",
    "use",
    "allow",
    "run",
    "browse",
    "inspect",
    "records",
    "change",
    "purge",
    "upkeep",
    "review",
    "maintain",
    "project",
    "move",
):
    import_module(f"memory_server.cli.{_module}")


def _version(asked: bool) -> None:
    if asked:
        print(f"memory-server {__version__}")
        raise typer.Exit


@cli.callback()
def _options(
    project: Project = None,
    version: Annotated[bool, option("--version", help="Print the version.", callback=_version)] = False,
) -> None:
    if project:
        os.environ["MEMORY_SERVER_PROJECT"] = project


def run() -> None:
    """Run the command line. One of our own errors becomes a message and exit code 1."""
    use_utf8()
    try:
        cli(prog_name="memserver")
    except MemoryServerError as error:
        from memory_server.system.fault_log import describe

        tell(f"Error: {describe(error)}")
        sys.exit(1)
    finally:
        close_apps()
