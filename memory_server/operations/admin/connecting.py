"""Installing the product in a client, and taking it out."""

import difflib
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memory_server.app import App
from memory_server.clients import install as installer
from memory_server.clients.config_files import locked
from memory_server.clients.launcher import Launcher, this_installation
from memory_server.clients.registry import CLIENTS, client_named
from memory_server.errors import BadFile, InvalidInput, MemoryServerError, NoProject
from memory_server.operations.caller import Caller
from memory_server.system import environment
from memory_server.system.files import decode
from memory_server.system.git import git
from memory_server.text.escape import plural
from memory_server.transfer.discover import Finder, has_rule_file


@dataclass(frozen=True)
class FileChange:
    """What was done to one of a client's files, or in a dry run would be."""

    path: Path
    removed: bool
    #: The changed lines. There are no context lines, as the file may hold other servers' keys.
    diff: list[str]
    #: None for a new file, and in a dry run.
    backup: Path | None


def clients_to_install(name: str | None) -> list[str]:
    """The named client, or else every one on this machine."""
    if name:
        return [client_named(name).name]
    if found := [client.name for client in CLIENTS if installer.is_present(client)]:
        return found
    names = ", ".join(client.name for client in CLIENTS)
    raise InvalidInput(f"No client was found on this machine. Name one: {names}.")


def clients_to_uninstall(name: str | None) -> list[str]:
    """The named client, or else all."""
    return [client_named(name).name] if name else [client.name for client in CLIENTS]


def install(
    app: App, client: str, scope: str, *, hooks: bool = True, portable: bool = False, dry_run: bool = False
) -> list[FileChange]:
    """Register the server and its hooks in a client, replacing the entries of an earlier install."""
    return _carry_out(app, client, scope, this_installation(portable=portable), hooks, dry_run)


def uninstall(app: App, client: str, scope: str, *, dry_run: bool = False) -> list[FileChange]:
    """Take our entries out of a client's files. Memories stay."""
    return _carry_out(app, client, scope, None, False, dry_run)


def still_installed(app: App) -> str:
    """After an uninstall: where we are still registered, for the user or in this project."""
    checkout = app.checkout()
    left = [
        f"{each.client.name} ({'project' if each.in_project else 'user'} scope)"
        for each in installer.registrations(checkout.root if checkout else None)
    ]
    return f"It is still installed in {', '.join(left)}." if left else ""


def serves_every_project(name: str) -> bool:
    """Whether the client has our server in the user's own settings, with a program that exists."""
    with suppress(BadFile):
        entries = installer.registration(client_named(name), None)
        path = environment.variables().get("PATH")
        return bool(entries and any(shutil.which(word, path=path) for word in entries.server.words[:1]))
    return False


def trust_step(name: str, scope: str) -> str:
    """What the user will have to approve in the client."""
    client = client_named(name)
    return client.project_install_note if scope == "project" else client.user_install_note


def commit_warning(app: App, changes: list[FileChange]) -> str:
    """For an install in a project: which of the changed files hold this machine's path and may be committed."""
    root = _root(app, "project")
    assert root
    program = Path(this_installation().words[0]).name
    names = [
        c.path.relative_to(root).as_posix()
        for c in changes
        if any(line.startswith("+") and program in line for line in c.diff)
    ]
    ignored = git(root, "check-ignore", "--", *names).splitlines() if names else []
    if not (exposed := [name for name in dict.fromkeys(names) if name not in ignored]):
        return ""
    return (
        f"This machine's path to memserver is now in {', '.join(exposed)}. Keep that out of git, or install "
        "again with --portable, which relies on the PATH."
    )


def prepare_first_use(app: App) -> Iterator[str]:
    """Fetch the model and create the store, yielding what to tell the user as it happens."""
    try:
        app.embedder.get(wait_for_download=True)
    except MemoryServerError as error:
        yield f"Warning: {error}"
    try:
        if count := _files_to_import(app):
            yield f"This project has {plural(count, 'file')} of rules or decisions. `memserver import .` reads them."
    except MemoryServerError as error:
        yield f"Warning: {error}"
    if app.settings.database_url:
        yield f"The database URL was not written. Put it in {app.settings.home / 'config.toml'}."


def _root(app: App, scope: str) -> Path | None:
    """The project whose files are changed, or None for the user's own."""
    if scope != "project":
        return None
    if (checkout := app.checkout()) is None:
        raise NoProject
    return checkout.root


def _carry_out(
    app: App, name: str, scope: str, program: Launcher | None, hooks: bool, dry_run: bool
) -> list[FileChange]:
    client, root = client_named(name), _root(app, scope)
    # A backup inside the project would show in `git status`.
    backup_folder = app.settings.home / "config-backups" if root else None
    # The files are read under the lock too, or what the client wrote in between would be lost.
    with locked(None if dry_run else client.settings_files(root).lock):
        return [
            FileChange(
                edit.path,
                edit.new is None,
                _diff(edit),
                None if dry_run else installer.apply(edit, backup_folder),
            )
            for edit in installer.plan(client, root, program, hooks=hooks)
        ]


def _diff(edit: installer.Edit) -> list[str]:
    old, new = (decode(data or b"").splitlines() for data in (edit.old, edit.new))
    return list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]  # The first two lines name the files.


def _files_to_import(app: App) -> int:
    """How many files `import .` would read, if nothing was imported into the project yet."""
    core = Caller(app, app.checkout(), "cli").core
    with core.store.read() as tx:
        imported = tx.memories.origins(core.spaces[0])
    # A folder that shows no sign of being a project may be too large to search.
    if imported or not core.checkout or not (core.checkout.git_dir or has_rule_file(core.checkout.root)):
        return 0
    finder = Finder(core.checkout.root)
    finder.add(core.checkout.root)
    return len(finder.documents())
