"""A checkout's view of the shared memories, kept in a file until .memory/ or the store's side of it changes.

With a cached view, a call only lists the folder. It parses no file.
"""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path

from memory_server import __version__
from memory_server.core import Core
from memory_server.errors import BadFile, StoreError
from memory_server.memory import Memory, digest
from memory_server.sharing import sync
from memory_server.sharing.files import ids_by_name, read_files
from memory_server.sharing.trust import NO_POWERS, Trust
from memory_server.store.queries.sharing import AS_STORED, SharedView
from memory_server.system.files import private_folder, replace_file
from memory_server.system.home import CACHE_FOLDER
from memory_server.system.shared_listing import lister_for

#: The view is right without the write, and a hook may be waiting for it.
_LOCK_SECONDS = 0.5


def shared_view(core: Core, listing: str | None) -> SharedView:
    """The view of this checkout, whose .memory/ has this `shared_listing`.

    Unless the core is read-only, changed files are first taken into the store.
    """
    if core.project is None or core.checkout is None:
        return AS_STORED
    with core.store.read() as tx:
        stamp = tx.shared_stamp.get(core.project)
        if listing is None and not tx.memories.any_shared(core.project):
            return AS_STORED
    return _cached(core, _cache_key(core, listing, stamp)) or _rebuilt(core, listing)


def look_again(core: Core) -> None:
    """Renew the core's view after an answer or an undo.

    What is accepted goes into the store at once, since the next pull may take it from its file.
    """
    if core.checkout:
        lister = lister_for(accept_shared=core.settings.accept_shared)
        core.shared = shared_view(core, lister(core.checkout.root))


def view_across(core: Core, projects: list[str]) -> SharedView:
    """The core's view, in which other projects' shared memories are marked too unless the user has accepted them."""
    unaccepted: list[str] = []
    with core.store.read() as tx:
        shared = tx.memories.having("shared", None, [key for key in projects if key != core.project])
        for project in {memory.project for memory in shared}:
            rows = [memory for memory in shared if memory.project == project]
            trust = Trust(replace(core, project=project), tx, rows)
            unaccepted += (row.id for row in rows if trust.verdict(row) != "accept")
    # In a team's database a row has a pin or a guard if another user accepted it.
    differences = core.shared.differences | {
        m.id: NO_POWERS for m in shared if m.id in unaccepted and (m.pinned or m.guards)
    }
    return replace(
        core.shared, differences=differences, from_repository=core.shared.from_repository.union(unaccepted)
    )


def _cache_key(core: Core, listing: str | None, stamp: str | None) -> str:
    return digest(__version__, core.store.database.location, core.project, core.author, listing, stamp)


def _cache_file(core: Core) -> Path:
    return core.settings.home / CACHE_FOLDER / f"shared-{digest(core.require_project()[1].place)}.json"


def _cached(core: Core, key: str) -> SharedView | None:
    try:
        saved_key, view = _parsed(_cache_file(core).read_bytes())
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return view if saved_key == key else None


@lru_cache(maxsize=4)
def _parsed(data: bytes) -> tuple[str, SharedView]:
    """The key and the view in a cache file. A server's calls share the view, so none may change it."""
    saved = json.loads(data)
    key = saved.pop("key")
    saved["unaccepted"] = {name: Memory(**fields) for name, fields in saved["unaccepted"].items()}
    return key, SharedView(**saved | {"from_repository": frozenset(saved["from_repository"])})


def _rebuilt(core: Core, listing: str | None) -> SharedView:
    project = core.require_project()[0]
    with core.store.read() as tx:
        stamp, files = tx.shared_stamp.get(project), read_files(core, tx)
        changed = sync.changed_files(core, tx, files)
        view = sync.view_of(core, tx, files)
    if core.dry_run:
        return view
    if changed:
        try:
            with core.store.write(core.spaces, durable=False, wait=_LOCK_SECONDS) as tx:
                # If another process wrote since the files were read, the view serves this call only.
                ids_now = ids_by_name(tx, project, list(files.names.values())).values()
                undisturbed = tx.shared_stamp.get(project) == stamp and set(ids_now) == set(files.names)
                cause = core.cause()
                for key in changed:
                    sync.take_in(core, tx, key, files, cause)
                view, stamp = sync.view_of(core, tx, files), tx.shared_stamp.get(project)
        except StoreError:
            # A busy or read-only store is still seen through the files. The next call tries again.
            return view
        if not undisturbed:
            return view
    with suppress(OSError, BadFile):
        private_folder((path := _cache_file(core)).parent)
        replace_file(
            path,
            json.dumps({"key": _cache_key(core, listing, stamp), **asdict(view)}, default=sorted).encode(),
            private=True,
        )
    return view
