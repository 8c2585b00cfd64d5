"""Adding our entries to a client's configuration, and taking them out."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory_server.clients import jsonc
from memory_server.clients.protocol import SERVER_NAME, Client
from memory_server.clients.registry import CLIENTS
from memory_server.errors import BadFile
from memory_server.memory import utc_now
from memory_server.system.files import Patchable, private_file, replace_file

#: Our hook command, whether or not it names its client.
_OUR_HOOK = re.compile(
    r"(?:memserver(?:\.exe)?|-m memory_server)['\"]? hook(?: --client[ =][\w-]+)?$", re.IGNORECASE
)
# A client started from the desktop lacks the shell's variables. The database URL is never carried over:
# it may hold a password.
_CARRIED = ("MEMORY_SERVER_HOME", "MEMORY_SERVER_MODEL", "MEMORY_SERVER_BACKEND")

Config = dict[str, Any]


@dataclass(frozen=True)
class Edit:
    """A planned change to one file."""

    path: Path
    #: None where the file does not exist.
    old: bytes | None
    new: bytes | None
    #: Only its owner may read the file.
    private: bool = False


def command() -> list[str]:
    """This installation, by absolute path: a client's PATH is not the shell's."""
    script = shutil.which("memserver", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "memory_server"]


def _environment() -> dict[str, str]:
    values = {name: value for name in _CARRIED if (value := os.environ.get(name))}
    return {
        name: str(Path(value).expanduser().absolute())
        if name.endswith("HOME") or os.path.isdir(value)
        else value
        for name, value in values.items()
    }


def hook_command(client: Client) -> str:
    """The shell command that the client runs for each event."""
    words = [*command(), "hook", "--client", client.name]
    if sys.platform == "win32":
        return " ".join(f'"{word}"' if " " in word else word for word in words).replace("\\", "/")
    variables = [f"{name}={value}" for name, value in _environment().items()]
    return shlex.join([*(["env", *variables] if variables else []), *words])


def _server_entry(client: Client, in_project: bool) -> Config:
    program, *arguments = command()
    arguments += client.server_arguments(in_project=in_project)
    entry: Config = {"type": "stdio", "command": program, "args": arguments}
    return entry | ({"env": _environment()} if _environment() else {})


def plan(client: Client, root: Path | None, *, remove: bool = False, hooks: bool = True) -> list[Edit]:
    """What would change in the project at `root`, or without one in the user's files.

    If any file is invalid this raises, so none is touched.
    """
    files = client.settings_files(root)
    server = None if remove else _server_entry(client, in_project=root is not None)
    handlers = client.hook_settings(hook_command(client)) if hooks and not remove else None
    edits = [
        _edit(files.mcp, lambda config: _set_server(config, server), private=files.mcp_is_private),
        _edit(files.hooks, lambda config: _set_hooks(config, handlers)),
    ]
    if files.rule:
        edits.append(Edit(files.rule, _read(files.rule), None if remove else client.standing_rule.encode()))
    return [edit for edit in edits if edit.old != edit.new]


def apply(edit: Edit, backup_folder: Path | None) -> Path | None:
    """Make the change after a backup, by default beside the file. Returns the backup's path."""
    backup = None
    try:
        if edit.old is not None:
            name = f"{edit.path.name}.{utc_now():%Y%m%dT%H%M%S%f}.bak"
            backup = private_file((backup_folder or edit.path.parent) / name)
            backup.write_bytes(edit.old)
        if edit.new is None:
            edit.path.unlink()
    except OSError as error:
        raise BadFile(edit.path, f"cannot be changed ({error.strerror}). Check its folder.") from error
    if edit.new is not None:
        replace_file(edit.path, edit.new, private=edit.private)
    return backup


@dataclass(frozen=True)
class Registration:
    """Our entries in one of a client's sets of files."""

    client: str
    path: Path
    program: str
    has_hooks: bool
    #: The events that `install` would set up today, and that these hooks lack.
    missing_events: list[str]


def registrations(root: Path | None) -> Iterator[Registration]:
    """Where we are registered, for the user and in the project at `root`."""
    for client in CLIENTS:
        for files in map(client.settings_files, dict.fromkeys([None, root])):
            servers = _parse(files.mcp, _read(files.mcp))[1].get("mcpServers", {})
            if isinstance(servers.get(SERVER_NAME), dict):
                events = _parse(files.hooks, _read(files.hooks))[1].get("hooks", {})
                hooked = {event for event, entries in events.items() if _without_ours(entries) != entries}
                missing = [
                    event for event in client.hook_settings("")["hooks"] if hooked and event not in hooked
                ]
                program = str(servers[SERVER_NAME].get("command"))
                yield Registration(client.name, files.mcp, program, bool(hooked), missing)


def has_hooks(client: Client, root: Path | None) -> bool:
    """Whether the client runs our hooks, for the user or in the project at `root`. An invalid file runs none."""
    for files in map(client.settings_files, dict.fromkeys([None, root])):
        with suppress(BadFile):
            events = _parse(files.hooks, _read(files.hooks))[1].get("hooks", {})
            if any(_without_ours(entries) != entries for entries in events.values()):
                return True
    return False


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise BadFile(path, f"cannot be read ({error.strerror}). Check its permissions.") from error


def _parse(path: Path, data: bytes | None) -> tuple[str, Config]:
    advice = "Nothing was changed. Correct it and run this again."
    try:
        text = Patchable.of(data or b"").text
        config = jsonc.loads(text := text if text.strip() else "{}\n")
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "unreadable")
        raise BadFile(path, f"not valid JSON ({cause}). {advice}", getattr(error, "lineno", None)) from None
    sound = isinstance(config, dict) and all(
        isinstance(config.get(k, {}), dict) for k in ("mcpServers", "hooks")
    )
    if not sound or not all(isinstance(entries, list) for entries in config.get("hooks", {}).values()):
        raise BadFile(path, f"not in the form that the client expects. {advice}")
    return text, config


def _edit(path: Path, change: Callable[[Config], None], *, private: bool = False) -> Edit:
    data = _read(path)
    text, config = _parse(path, data)
    change(config)
    patched = jsonc.patch(text, config)
    return Edit(path, data, data if patched == text else Patchable.of(data or b"").encode(patched), private)


def _set_server(config: Config, server: Config | None) -> None:
    if server:
        servers = config.setdefault("mcpServers", {})
        old = servers[SERVER_NAME] if isinstance(servers.get(SERVER_NAME), dict) else {}
        # Variables that the user added by hand stay.
        environment = (old["env"] if isinstance(old.get("env"), dict) else {}) | server.get("env", {})
        servers[SERVER_NAME] = old | server | ({"env": environment} if environment else {})
    else:
        config.get("mcpServers", {}).pop(SERVER_NAME, None)


def _without_ours(entries: list[Any]) -> list[Any]:
    kept = []
    for entry in entries:
        if isinstance(entry, dict) and isinstance(entry.get("hooks"), list) and entry["hooks"]:
            if others := _without_ours(entry["hooks"]):
                kept.append(entry | {"hooks": others})
        elif not (isinstance(entry, dict) and _OUR_HOOK.search(str(entry.get("command")))):
            kept.append(entry)
    return kept


def _set_hooks(config: Config, wanted: Config | None) -> None:
    events, ours = config.get("hooks", {}), wanted["hooks"] if wanted else {}
    had_any = bool(events)
    for event in dict.fromkeys([*events, *ours]):
        old = events.get(event, [])
        others = _without_ours(old)
        if [entry for entry in old if entry not in others] != ours.get(event, []):
            events[event] = others + ours.get(event, [])
            if not events[event]:
                del events[event]
    if wanted:
        config.update({key: value for key, value in wanted.items() if key not in config} | {"hooks": events})
    elif had_any and not events:
        del config["hooks"]
