"""Commands that change a memory."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from memory_server.cli import options, output
from memory_server.cli.opening import open_caller
from memory_server.cli.options import Group, Id, Json, Kind, Paths, Project, Tags, examples, option
from memory_server.errors import InvalidInput, MemoryServerError
from memory_server.inputs import Fields
from memory_server.memory import Memory
from memory_server.operations.memories import browsing, writing
from memory_server.render import replies
from memory_server.system.files import read_text

commands = typer.Typer()


@commands.command(
    rich_help_panel=Group.BROWSE,
    epilog=examples('edit k3f9 --why "Checkout needs row locks."', "edit k3f9 --no-pinned", "edit k3f9"),
)
def edit(
    key: Id,
    text: Annotated[str | None, option("--text", metavar="TEXT", help="The statement.")] = None,
    kind: Kind = None,
    why: options.Why = None,
    salience: options.Salience = None,
    tags: Tags = None,
    paths: Paths = None,
    pinned: options.Pinned = None,
    rejected: options.Rejected = None,
    error: options.Error = None,
    fix: options.Fix = None,
    commands: options.Commands = None,
    forbid_commands: options.ForbidCommands = None,
    forbid_paths: options.ForbidPaths = None,
    forbid_content: options.ForbidContent = None,
    ask: options.Ask = None,
    only_on: options.OnlyOn = None,
    only_in: options.OnlyIn = None,
    scope: options.Scope = None,
    expires_at: options.ExpiresAt = None,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Change fields ('' clears one), or else open $EDITOR."""
    changes = options.given_fields(locals())
    caller = open_caller(project)
    before = browsing.show(caller, key).memory
    if changes:
        done = writing.edit(caller, before.id, changes)
    else:
        with changed_in_editor(before) as changes:
            done = writing.edit(replace(caller, folder=None), before.id, changes, seen=before)
    verdict = "Unchanged." if done.memory == before else "Edited."
    if replies.reach(done.memory) != replies.reach(before):
        verdict += f" {replies.reach(done.memory)}"
    output.result(as_json, done.memory.to_json(), f"[{before.id}] {verdict}")
    if done.redacted:
        output.tell(replies.REDACTED)
    output.notes(done.notices)


@contextmanager
def changed_in_editor(memory: Memory) -> Iterator[dict[str, Any]]:
    """The fields that the user changes in their editor, with paths from the project's root.

    If the block cannot write them, the edited file is kept.
    """
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not (editor or sys.stdin.isatty()):
        raise InvalidInput("Name what to change, such as --text, or set EDITOR.")
    values = {name: getattr(memory, name) for name in Fields.model_fields}
    handle, name = tempfile.mkstemp(".yaml", "memory-")
    with os.fdopen(handle, "w", encoding="utf-8") as stream:
        yaml.safe_dump(values, stream, allow_unicode=True, sort_keys=False, width=100)
    program = shlex.split(editor or ("notepad" if os.name == "nt" else "vi"), posix=os.name != "nt")
    try:
        subprocess.run([*program, name], check=True)
        loaded = yaml.safe_load(read_text(Path(name), 1_000_000))
        edited = dict.fromkeys(values) | (loaded if isinstance(loaded, dict) else {})
        yield {field: value for field, value in edited.items() if value != values.get(field)}
    except (OSError, subprocess.CalledProcessError, yaml.YAMLError, MemoryServerError) as error:
        raise InvalidInput(f"Nothing was changed: {error}\nYour edit is kept in {name}.") from None
    os.unlink(name)


@commands.command(rich_help_panel=Group.BROWSE, epilog=examples('forget k3f9 --reason "We left MongoDB."'))
def forget(
    key: Id,
    reason: Annotated[str | None, option("--reason", metavar="TEXT", help="Why it no longer holds.")] = None,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Archive a memory. It can be restored."""
    memory = writing.forget(open_caller(project), {"id": key, "reason": reason})
    output.result(as_json, memory.to_json(), replies.forgotten(memory))


@commands.command(rich_help_panel=Group.BROWSE)
def restore(key: Id, project: Project = None, as_json: Json = False) -> None:
    """Make an archived or superseded memory active again."""
    done = writing.restore(open_caller(project), key)
    output.result(as_json, done.memory.to_json(), f"[{done.memory.id}] Active.")
    output.notes(done.notices)
