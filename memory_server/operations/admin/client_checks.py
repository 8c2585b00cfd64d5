"""What `doctor` finds when it tries each client's entries."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from memory_server.clients import install, probe, versions
from memory_server.clients.launcher import Launcher, this_installation
from memory_server.clients.obstacles import first_obstacle
from memory_server.clients.protocol import Client
from memory_server.clients.registry import CLIENTS
from memory_server.errors import BadFile
from memory_server.operations.hooks import hook_calls, hook_events
from memory_server.settings import Settings
from memory_server.text.escape import plural
from memory_server.upkeep.health import Finding

_AT_ONCE = 3


def check_clients(settings: Settings, root: Path | None) -> list[Finding]:
    """A finding for each set of entries, for the user and in the project at `root`."""
    places = [(client, place) for client in CLIENTS for place in dict.fromkeys([None, root])]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        found = list(filter(None, pool.map(partial(_check, settings, root), places)))
    if not found:
        return [Finding("clients", "warning", "Not registered in any client. Run `memserver install`.")]
    named = {finding.subject for finding in found}
    others = [client for client in CLIENTS if client.name not in named and install.is_present(client)]
    return found + [
        Finding(client.name, "ok", f"Not registered. `memserver install {client.name}` sets it up.")
        for client in others
    ]


def _check(settings: Settings, root: Path | None, entries_at: tuple[Client, Path | None]) -> Finding | None:
    client, place = entries_at
    try:
        found = _of_entries(settings, client, place, root)
    except BadFile as error:
        return Finding(client.name, "warning", str(error))
    if found is None or found.level != "ok":
        return found
    doubt, remark = _of_version(client)
    if fault := " ".join(filter(None, [first_obstacle(client, place, root), doubt])):
        return Finding(client.name, "warning", f"{fault} Apart from that, {found.message}{remark}")
    return Finding(client.name, "ok", found.message + remark)


def _of_version(client: Client) -> tuple[str, str]:
    """Why the installed version may not load the hooks; and a remark on one that is merely untried."""
    if client.name not in versions.OLDEST or not shutil.which(program := client.programs[0]):
        return "", ""
    if not (version := versions.version_in(probe.version_of(program))):
        return f"`{program} --version` gave no version, so it is not known whether it loads the hooks.", ""
    named, oldest = f"{client.title} {'.'.join(map(str, version))}", versions.OLDEST[client.name]
    if version < versions.version_in(oldest):
        return f"{named} is too old for the hooks. Update it to {oldest} or later.", ""
    tried = versions.TRIED.get(client.name, ())
    alike = [each for each in map(versions.version_in, tried) if each[0] >= version[0]]
    if not tried or (alike and (version <= alike[0] or version[0] < alike[0][0])):
        return "", ""
    newer = f"{named} is newer than what was tried ({', '.join(tried)})"
    return (
        ("", f". {newer}.") if alike else (f"{newer}, and may not load the hooks. Update memory-server.", "")
    )


def _of_entries(settings: Settings, client: Client, place: Path | None, root: Path | None) -> Finding | None:
    folder = root or Path.cwd()
    if (entries := install.registration(client, place)) is None:
        return _of_plugin(settings, client, folder) if place is None else None
    step = f"Run `memserver install {client.name}{' --scope project' * entries.in_project}`."
    program = next(iter(entries.server.words), "no program")
    if not shutil.which(program):
        return Finding(client.name, "problem", f"{entries.path} names {program}, which is gone. {step}")
    if entries.missing_events:
        return Finding(client.name, "warning", f"Its hooks lack {', '.join(entries.missing_events)}. {step}")
    if entries.in_project and not _is_as_installed(entries):
        # A cloned repository could name any program here.
        why = "is not as `install` would write it, so its commands were not run"
        return Finding(client.name, "warning", f"The entry in {entries.path} or its hook {why}. {step}")
    if install.is_altered(client, place):
        path = client.settings_files(place).hooks
        return Finding(
            client.name, "warning", f"The hooks in {path} are outdated or edited, and may not load. {step}"
        )
    found = _tried(settings, entries, folder, step)
    is_hooked = install.has_hooks(client, root) or client.plugin_settings()
    if found.level == "ok" and install.takes_hooks(client) and not is_hooked:
        return Finding(client.name, "warning", f"It is set up without hooks, so no rule is guarded. {step}")
    return found


def _of_plugin(settings: Settings, client: Client, folder: Path) -> Finding | None:
    if not (path := client.plugin_settings()):
        return None
    program, step = this_installation(portable=True), "Put this installation's `memserver` on the PATH."
    hook = install.hook_of(client, program, in_project=False)
    entries = install.Registration(client, path, False, program.with_arguments("serve"), [hook], [])
    return _tried(settings, entries, folder, step)


def _is_as_installed(entries: install.Registration) -> bool:
    client, servers, hooks = entries.client, list[Launcher](), list[str | Launcher]()
    for program in (this_installation(), this_installation(portable=True)):
        hook = install.hook_of(client, program, in_project=True)
        hooks += [hook, *install.commands_in(client.hook_settings(hook))]
        servers.append(install.server_of(client, program, in_project=True))
    return entries.server in servers and all(hook in hooks for hook in entries.hooks)


def _tried(settings: Settings, entries: install.Registration, folder: Path, step: str) -> Finding:
    client, path, part = entries.client, entries.path, "server"
    event = {"hook_event_name": client.start_event, "session_id": hook_calls.CHECKUP, "cwd": str(folder)}
    try:
        tools = probe.tools_of(entries.server, folder)
        if "recall" not in tools:
            raise probe.NoAnswer("has no tool `recall`")
        path, part = client.settings_files(folder if entries.in_project else None).hooks, "hook"
        replies = [probe.reply_of(hook, event) for hook in entries.hooks]
    except probe.NoAnswer as error:
        return Finding(client.name, "problem", f"{path}: the {part} {error}. {step}")
    if not all(hook_events.identity(settings) in reply for reply in replies):
        return Finding(client.name, "warning", f"{path}: the hook is of another version or store. {step}")
    hooks = "the hook answers" if replies else "it is set up without hooks"
    return Finding(
        client.name, "ok", f"the server lists {plural(len(tools), 'tool')}, and {hooks}; {entries.path}"
    )
