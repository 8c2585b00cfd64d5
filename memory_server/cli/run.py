"""`run`: a command's output, trimmed to a budget."""

import io
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from memory_server.cli import output
from memory_server.cli.capture import Capture, run_command
from memory_server.cli.opening import open_caller
from memory_server.cli.options import Group, Project, examples, option
from memory_server.errors import InvalidInput, MemoryServerError
from memory_server.memory import BYTES_PER_TOKEN, new_id, size
from memory_server.operations.memories.finding import known_failure
from memory_server.render.entries import shortened
from memory_server.system.files import private_file, text_stream
from memory_server.system.home import home_folder
from memory_server.text.secrets.redact import redact
from memory_server.text.signature import ANSI
from memory_server.text.trim import trim

commands = typer.Typer()


@commands.command(
    context_settings={"allow_interspersed_args": False},
    rich_help_panel=Group.REMEMBER,
    epilog=examples("run -- pytest -x"),
)
def run(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND", help="None: trim stdin.")
    ] = None,
    max_tokens: Annotated[
        int, option("--max-tokens", metavar="N", min=100, help="Of all output.", show_default=True)
    ] = 1000,
    project: Project = None,
) -> None:
    """Run a command, and print only the output that matters."""
    capture, code = Capture(), 0
    if command:
        try:
            code = run_command(command, capture)
        except OSError as error:
            output.tell(
                f"Error: cannot run {command[0]}: {error.strerror}. For shell syntax, use: run -- sh -c '...'"
            )
            raise typer.Exit(127 if isinstance(error, FileNotFoundError) else 126) from None
    elif sys.stdin.isatty():
        raise InvalidInput("Give a command after --, or pipe output in.")
    else:
        capture.read(sys.stdin.fileno())
    sys.stdout.buffer.write(
        _shown(capture.data, max_tokens * BYTES_PER_TOKEN, project, bool(code or not command))
    )
    sys.stdout.buffer.flush()
    if code < 0:
        with suppress(OSError, ValueError):  # SIGKILL has no handler to reset.
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    raise typer.Exit(code)


def _shown(data: bytes, room: int, project: str | None, failed: bool) -> bytes:
    if len(data) <= room and not failed:
        return data
    # Colour codes inside a secret would hide it from redaction.
    text = redact(ANSI.sub("", text_stream(io.BytesIO(data), newline="\n").read()))
    fix = _known_fix(project, text, room // 3) if failed and text.strip() else ""
    whole = data.removesuffix(b"\n") + b"\n" + fix.encode() if fix else data
    if len(whole) <= room:
        return whole
    ending = f"{_save(text)}\n{fix}"
    return f"{trim(text, room - size(ending) - 1)}\n{ending}".encode("utf-8", "replace")


def _save(text: str) -> str:
    try:
        path = private_file(Path(home_folder(), "logs", "runs", f"{new_id()}.log"))
        path.write_bytes(text.encode("utf-8", "replace"))
    except OSError as error:
        return f"The full log could not be saved: {error.strerror}."
    return f"Full log: {path}"


def _known_fix(project: str | None, text: str, room: int) -> str:
    """The remembered fix for this failure, if any. A store that fails must not hide the command's result."""
    with suppress(MemoryServerError):
        caller = open_caller(project)
        if known := known_failure(caller, text):
            title, memory = known
            return f"{title}\n{shortened(memory, caller.now(), room - 2 * len(title))}\n"
    return ""
