"""Adding our entries to a client's configuration, and taking them out. client_configs/ holds the entries."""

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory_server.clients import jsonc
from memory_server.errors import BadFile, InvalidInput, NoProject
from memory_server.memory import utc_now
from memory_server.system.files import Patchable, private_file, replace_file, shipped

NAME = "memory-server"
CLIENTS = ("claude-code", "cursor")
_OUR_HOOK = re.compile(r"(?:memserver(?:\.exe)?|-m memory_server)['\"]? hook$")
# A client started from the desktop lacks the shell's variables. The database URL is never carried over:
# it may hold a password.
_CARRIED = ("MEMORY_SERVER_HOME", "MEMORY_SERVER_MODEL", "MEMORY_SERVER_BACKEND")

Config = dict[str, Any]


@dataclass(frozen=True)
class Edit:
    path: Path
    #: None where the file does not exist.
    old: bytes | None
    new: bytes | None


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


def hook_command() -> str:
    """One string, the same for both clients: Cursor also runs Claude Code's hooks, and merges equal ones."""
    if sys.platform == "win32":
        return " ".join(f'"{word}"' if " " in word else word for word in [*command(), "hook"]).replace(
            "\\", "/"
        )
    variables = [f"{name}={value}" for name, value in _environment().items()]
    return shlex.join([*(["env", *variables] if variables else []), *command(), "hook"])


def locations(client: str, root: Path | None) -> dict[str, Path]:
    """The files of one client: in a project, or without `root` for the user."""
    if client not in CLIENTS:
        raise InvalidInput(
            f"Choose {' or '.join(CLIENTS)}. For others, copy from {shipped('client_configs')}."
        )
    if client == "cursor":
        folder = (root or Path.home()) / ".cursor"
        return {
            "mcp": folder / "mcp.json",
            "hooks": folder / "hooks.json",
            "rule": folder / f"rules/{NAME}.mdc",
        }
    if root:
        # Hooks in the shared settings.json do not run when Claude Code starts in a subfolder.
        return {"mcp": root / ".mcp.json", "hooks": root / ".claude/settings.local.json"}
    own = os.environ.get("CLAUDE_CONFIG_DIR")
    return {
        "mcp": Path(own or Path.home()) / ".claude.json",
        "hooks": Path(own or Path.home() / ".claude") / "settings.json",
    }


def plan(
    client: str, scope: str, root: Path | None, *, remove: bool = False, hooks: bool = True
) -> list[Edit]:
    """What would change. If any file is invalid this raises, so none is touched."""
    if scope == "project" and root is None:
        raise NoProject
    paths = locations(client, root if scope == "project" else None)
    templates = shipped("client_configs")
    server = json.loads((templates / f"{client}.mcp.json").read_text())["mcpServers"][NAME]
    program, *arguments = command()
    # Cursor expands the workspace variable only in a project's own file.
    server |= {"command": program, "args": arguments + (server["args"] if scope == "project" else ["serve"])}
    if _environment():
        server["env"] = _environment()
    handlers = json.loads(
        (templates / f"{client}.hooks.json")
        .read_text()
        .replace('"memserver hook"', json.dumps(hook_command()))
    )
    edits = [
        _edit(paths["mcp"], lambda config: _set_server(config, None if remove else server)),
        _edit(paths["hooks"], lambda config: _set_hooks(config, handlers if hooks and not remove else None)),
    ]
    if "rule" in paths:
        rule = None if remove else (templates / "cursor.rule.mdc").read_bytes()
        edits.append(Edit(paths["rule"], _read(paths["rule"]), rule))
    return [edit for edit in edits if edit.old != edit.new]


def apply(edit: Edit, backup_folder: Path | None) -> Path | None:
    """Make the change after a backup, by default beside the file. Gives the backup."""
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
        replace_file(edit.path, edit.new, private=edit.path.name == ".claude.json")
    return backup


def registrations(root: Path | None) -> Iterator[tuple[str, Path, str, bool]]:
    """Where we are registered: the client, its file, the program, and whether hooks are set up."""
    for client in CLIENTS:
        for paths in (locations(client, place) for place in dict.fromkeys([None, root])):
            servers = _parse(paths["mcp"], _read(paths["mcp"]))[1].get("mcpServers", {})
            if isinstance(servers.get(NAME), dict):
                events = _parse(paths["hooks"], _read(paths["hooks"]))[1].get("hooks", {})
                hooked = any(_without_ours(entries) != entries for entries in events.values())
                yield client, paths["mcp"], str(servers[NAME].get("command")), hooked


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


def _edit(path: Path, change: Callable[[Config], None]) -> Edit:
    data = _read(path)
    text, config = _parse(path, data)
    change(config)
    patched = jsonc.patch(text, config)
    return Edit(path, data, data if patched == text else Patchable.of(data or b"").encode(patched))


def _set_server(config: Config, server: Config | None) -> None:
    if server:
        servers = config.setdefault("mcpServers", {})
        old = servers[NAME] if isinstance(servers.get(NAME), dict) else {}
        # Variables that the user added by hand stay.
        environment = (old["env"] if isinstance(old.get("env"), dict) else {}) | server.get("env", {})
        servers[NAME] = old | server | ({"env": environment} if environment else {})
    else:
        config.get("mcpServers", {}).pop(NAME, None)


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
