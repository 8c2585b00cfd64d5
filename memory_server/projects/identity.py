"""Which stored project a checkout is."""

import os
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from memory_server.errors import BadFile, GitFailed, StoreError
from memory_server.memory import new_id, stamp, utc_now
from memory_server.projects import moving
from memory_server.projects.marks import (
    CLONE,
    COMMIT,
    FOLDER,
    JOINED,
    REMOTE,
    SEEN_AT,
    Marks,
    Placement,
    folder_mark,
    mark_of,
    own_mark,
    presence_marks,
    writer_mark,
)
from memory_server.store import Store, Transaction
from memory_server.store.memories import Cause
from memory_server.system.checkout import Checkout, find_checkout
from memory_server.system.clone import give_new_id
from memory_server.text.escape import plural

# With a checkout's writer, the entry of `meta` that says which project it left, and when.
_CAME_FROM = "came from:"
_RECENT = timedelta(days=7)


def resolve_project(
    store: Store, checkout: Checkout, author: str, tell: Callable[[str], None], *, dry_run: bool = False
) -> str:
    """The project's key. What is new about the checkout is recorded, unless this is `dry_run`."""
    with store.read() as tx:
        if checkout.git_failure:
            return _known_without_git(tx, checkout, checkout.git_failure)
        if key := _settled(tx, checkout):
            return key
        marks = Marks(tx.projects.by_marks())
    home, placement = marks.home_of(checkout), _placement(marks, checkout)
    if not dry_run and (placement.moves or marks.wanted(checkout, placement)):
        # A read-only or busy store can still be searched, and a known project never waits to be recorded.
        wait = 0 if placement.key in marks.owners.values() and not placement.moves else 1
        with suppress(StoreError, BadFile):
            with store.write(None if placement.moves else [placement.key], wait=wait) as tx:
                cause = Cause(new_id(), stamp(utc_now()), author)
                key, notice = _settle(tx, checkout, cause, may_move=placement.moves)
            if placement.moves:
                store.snapshot.drop_checkouts(
                    lambda copy: copy.project in {placement.absorbs, placement.leaves} - {None}
                )
            if notice:
                tell(notice)
            return key
    # Until the move can be made, the checkout's memories are where they were.
    return home if home and placement.moves else placement.key


def _settled(tx: Transaction, checkout: Checkout) -> str | None:
    """The key of a checkout about which nothing is new. Every call asks this, so it reads few marks."""
    needed = {*checkout.marks, *presence_marks(checkout)}
    known = tx.projects.by_marks(needed)
    home = known.get(own_mark(checkout))
    if home is None or known == dict.fromkeys(needed, home):
        return home
    marks = Marks(tx.projects.marks_of(set(known.values())))
    placement = marks.place(checkout, alone=False)
    return None if placement.moves or marks.wanted(checkout, placement) else home


def _known_without_git(tx: Transaction, checkout: Checkout, failure: str) -> str:
    """A repository that git cannot read keeps the project that it has, and never gets a new one."""
    known = tx.projects.by_marks(checkout.marks)
    key = known.get(own_mark(checkout)) or known.get(mark_of(checkout, COMMIT))
    if key is None or not (mark_of(checkout, COMMIT) or tx.memories.tally([key])):
        raise GitFailed(checkout.root, failure)
    return key


def _placement(marks: Marks, checkout: Checkout) -> Placement:
    placement = marks.place(checkout, alone=False)
    return marks.place(checkout, alone=is_alone(marks, checkout)) if placement.leaves else placement


def is_alone(marks: Marks, checkout: Checkout) -> bool:
    """Whether no other checkout has ever been in this one's project, so that all its memories are this one's."""
    home = marks.home_of(checkout)
    others = (marks.of(home, CLONE) | marks.of(home, FOLDER)) - {own_mark(checkout), folder_mark(checkout)}
    heirs = {key for mark, key in marks.owners.items() if mark.startswith(f"was:{home}:")} - {home}
    return not (others or heirs or _is_copy(marks, checkout))


def _settle(tx: Transaction, checkout: Checkout, cause: Cause, *, may_move: bool) -> tuple[str, str | None]:
    """Record the checkout, and make the moves that it calls for. Gives the key, and what to tell the user."""
    # The caller's view may be some seconds old, and must not take back a move that another process made.
    checkout = reread(checkout) if may_move else checkout
    marks = Marks(tx.projects.by_marks())
    placement = _placement(marks, checkout)
    if checkout.git_failure or (placement.moves and not may_move):
        return marks.home_of(checkout) or placement.key, None
    key, before = placement.key, placement.leaves or marks.owners.get(SEEN_AT + checkout.place)
    if placement.sheds_marks:
        tx.projects.unmark(marks.of(key, COMMIT) | marks.of(key, REMOTE))
    if placement.absorbs:
        if not marks.holds(placement.absorbs, mark_of(checkout, REMOTE)):
            tx.projects.unmark(marks.of(placement.absorbs, REMOTE))
        moving.absorb(tx, placement.absorbs, key, cause)
    if placement.leaves:
        written_here = tx.projects.written_in(checkout.writer)
        moving.branch_off(tx, placement.leaves, key, written_here, checkout.place, cause)
        checkout = told_from_copies(marks, checkout)
    register(tx, checkout, placement)
    if before in (None, key):
        return key, None
    note_leaving(tx, checkout, before, cause)
    return key, left_behind(tx, checkout, key)


def register(tx: Transaction, checkout: Checkout, placement: Placement) -> None:
    """Give the project the marks that it lacks for this checkout, and drop the checkout's outdated ones."""
    marks, folder = Marks(tx.projects.by_marks()), folder_mark(checkout)
    wanted = marks.wanted(checkout, placement)
    if checkout.clone:
        # A plain folder that became a repository gives up its path, which another may take later.
        tx.projects.unmark([folder, JOINED + folder])
        if marks.owners.get(JOINED + folder) == placement.key:
            wanted.add(JOINED + own_mark(checkout))
    present = presence_marks(checkout)
    under_former_ids = {
        mark for mark in marks.owners if mark.startswith(writer_mark(checkout.writer))
    } - present
    tx.projects.unmark((wanted & present) | under_former_ids)
    tx.projects.register(placement.key, checkout.root.name, sorted(wanted))


def note_leaving(tx: Transaction, checkout: Checkout, old: str, cause: Cause) -> None:
    """Record that the checkout left the project `old`, so that the user can be told."""
    tx.meta.set(_CAME_FROM + checkout.writer, f"{cause.at} {old}")


def came_from(tx: Transaction, checkout: Checkout) -> str:
    """The project that the checkout last left, if any."""
    return (tx.meta.get(_CAME_FROM + checkout.writer) or "").partition(" ")[2]


def left_recently(tx: Transaction, checkout: Checkout, now: datetime) -> bool:
    """Whether the checkout changed projects within the last week."""
    return (tx.meta.get(_CAME_FROM + checkout.writer) or "").partition(" ")[0] > stamp(now - _RECENT)


def left_behind(tx: Transaction, checkout: Checkout, key: str) -> str | None:
    """Says so if the project that the folder was in before still has active memories."""
    before = came_from(tx, checkout)
    if not before or before == key or not (count := active_count(tx, before)):
        return None
    return (
        f"This folder was part of project {before}, which keeps {plural(count, 'active memory')}. "
        f"`memserver project --take ID` moves one here, and `memserver project --join {before}` joins the two."
    )


def active_count(tx: Transaction, key: str) -> int:
    """How many active memories the project has."""
    return sum(count for status, _, count in tx.memories.tally([key]) if status == "active")


def reread(checkout: Checkout) -> Checkout:
    """The checkout as git reports it now."""
    return find_checkout(checkout.root, chosen=True) or checkout


def _is_copy(marks: Marks, checkout: Checkout) -> bool:
    """Whether another folder has the same id, because one was copied from the other."""
    if marks.writers_of(own_mark(checkout)) - {checkout.writer}:
        return True
    # A copy that only the first release has seen has no writer's mark.
    return any(
        own_mark(other) == own_mark(checkout) and other.common_dir != checkout.common_dir
        for other in local_checkouts(marks.home_of(checkout) or "", marks.owners)
    )


def told_from_copies(marks: Marks, checkout: Checkout) -> Checkout:
    """The checkout with an id of its own, so that it can change projects without its copies."""
    if checkout.common_dir is None or not _is_copy(marks, checkout):
        return checkout
    give_new_id(checkout.common_dir)
    return reread(checkout)


def local_checkouts(project: str, marks: Mapping[str, str]) -> Iterator[Checkout]:
    """The folders on this machine that held the project and still do."""
    here = f"{SEEN_AT}{socket.gethostname()}:"
    for folder in sorted(mark.removeprefix(here) for mark in Marks(marks).of(project, here)):
        if os.path.isdir(folder) and (checkout := find_checkout(folder, chosen=True)):
            owners = (marks.get(mark) for mark in (own_mark(checkout), *checkout.marks))
            if next(filter(None, owners), None) == project:
                yield checkout


def last_seen(project: str, marks: dict[str, str]) -> Checkout | None:
    """A folder on this machine where the project's files can be checked."""
    return next((checkout for checkout in local_checkouts(project, marks) if not checkout.git_failure), None)
