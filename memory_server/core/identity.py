"""Which stored project a checkout is."""

import os
import socket
from contextlib import suppress
from dataclasses import replace

from memory_server.errors import StoreError
from memory_server.model import digest, new_id, stamp, utc_now
from memory_server.project import Checkout, find_checkout
from memory_server.store import Store, Transaction
from memory_server.store.memories import Cause

#: Says where a project was last seen, and never decides which project a folder is.
SEEN_AT = "at:"


def resolve_project(store: Store, checkout: Checkout, author: str, *, read_only: bool = False) -> str:
    """The project's key. The same repository gets the same key in every store."""
    folder, seen = f"folder:{checkout.place}", SEEN_AT + checkout.place
    marks = checkout.marks or (folder,)
    with store.read() as tx:
        known = tx.projects.by_marks({*marks, folder, seen})
    key = next((known[mark] for mark in (*marks, folder) if mark in known), digest(marks[0])[:16])
    if read_only:
        return key
    others = {known[mark] for mark in marks if mark in known} - {key}
    if others:
        with store.read() as tx:
            others -= {owner for mark, owner in tx.projects.by_marks().items() if mark.startswith("commit:")}
    if others or known.keys() != {*marks, seen} or known[seen] != key:
        # A read-only store can still be searched.
        with suppress(StoreError), store.write(None if others else [key], wait=1) as tx:
            # A plain folder that became a repository gives up its path, which another may take later.
            tx.projects.unmark([folder, seen])
            tx.projects.register(key, checkout.root.name, [*marks, seen])
            for other in others:
                _absorb(tx, other, key, author)
    return key


def last_seen(project: str, marks: dict[str, str]) -> Checkout | None:
    """A folder on this machine that held the project and still does."""
    here = f"{SEEN_AT}{socket.gethostname()}:"
    for folder in sorted(
        m.removeprefix(here) for m, key in marks.items() if key == project and m.startswith(here)
    ):
        if os.path.isdir(folder) and (checkout := find_checkout(folder, chosen=True)):
            if any(marks.get(mark) == project for mark in checkout.marks or [f"folder:{checkout.place}"]):
                return checkout
    return None


def _absorb(tx: Transaction, old: str, new: str, author: str) -> None:
    """A repository that was empty or shallow turns out to be a known project."""
    cause = Cause(new_id(), stamp(utc_now()), author)
    for memory in list(tx.memories.each([old])):
        tx.memories.update(memory, replace(memory, project=new), cause, "moved")
    tx.projects.absorb(old, new)
