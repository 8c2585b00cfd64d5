"""A clone's id and first commit, kept inside .git, where `git status` never shows them."""

import json
import os
import socket
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from memory_server.errors import BadFile
from memory_server.memory import digest
from memory_server.system.files import replace_file
from memory_server.system.git import ask_git, git
from memory_server.system.repository import MARKER, changed_at, read_small

#: Holds the fields of `Clone` that `MARKER` does not, as JSON.
_LAST_SEEN = "memory-server-seen"


@dataclass(frozen=True, kw_only=True)
class Clone:
    """One .git folder, which all its worktrees share."""

    id: str
    #: Empty while the clone is shallow or has no commit.
    first_commit: str = ""
    #: The latest commit that is known to continue this history. Only later ones need to be read.
    tip: str = ""
    #: A digest of the remote's address when the clone was first seen.
    first_remote: str = ""
    was_shallow: bool = False
    #: It dropped the history that it came with, and began its own.
    started_over: bool = False
    #: It has had another first commit checked out: a branch such as gh-pages, or another project's start.
    had_other_history: bool = False
    #: Stays the same when the folder is moved. A copy, which has the same `id`, gets another.
    writer: str = ""
    #: Where the .git folder was last seen, to tell a move from a copy.
    path: str = ""
    device: int = 0
    inode: int = 0


def recorded_clone(common: Path) -> Clone:
    """What was last written down, without asking git."""
    return _located(_read(common), common)


def _located(clone: Clone, common: Path) -> Clone:
    """The record for the folder in which it was found, which may have been moved or copied."""
    if clone.path == str(common):
        return clone
    device = inode = 0
    with suppress(OSError):
        status = common.stat()
        device, inode = status.st_dev, status.st_ino
    # A move within one disk keeps the inode, and no move leaves the original behind.
    copied = inode != clone.inode and (
        device == clone.device or _read(Path(clone.path)).writer == clone.writer
    )
    writer = clone.writer if clone.writer and not copied else digest(clone.id, str(common), inode)
    return replace(clone, writer=writer, path=str(common), device=device, inode=inode)


def _read(common: Path) -> Clone:
    own_id, _, first_commit = read_small(common / MARKER).partition(" ")
    if not own_id:
        # Not random, so that servers that start together write the same id.
        return Clone(id=digest(socket.gethostname(), str(common), changed_at(common / "config")))
    try:
        return Clone(id=own_id, first_commit=first_commit, **json.loads(read_small(common / _LAST_SEEN)))
    except (ValueError, TypeError):
        return Clone(id=own_id, first_commit=first_commit)


def current_clone(root: Path, common: Path, remote: str, *, linked_worktree: bool) -> Clone:
    """Bring the record up to date with the repository. Raises GitFailed if git cannot read that."""
    recorded = _read(common)
    clone = _located(recorded, common)
    head = ask_git(root, "rev-parse", "--quiet", "--verify", "HEAD")
    # A shallow clone's oldest commits are not the project's first.
    cut_at = read_small(common / "shallow").split()
    if not head:
        ask_git(root, "symbolic-ref", "HEAD")  # Fails if the branch is damaged, and not just empty.
    elif not clone.tip:
        tip = clone.first_commit or (cut_at[0] if cut_at else head)
        clone = replace(clone, tip=tip, first_remote=remote, was_shallow=bool(cut_at))
    # A linked worktree often holds a history of its own, such as gh-pages.
    if head and not linked_worktree:
        clone = _follow(root, clone, head, remote, cut_at)
    if head and not (clone.first_commit or cut_at) and (linked_worktree or clone.tip == head):
        clone = replace(clone, first_commit=_oldest_commit(root, head))
    if clone != recorded or not (common / MARKER).exists():
        with suppress(BadFile):
            _record(common, clone)
    return clone


def give_new_id(common: Path) -> None:
    """Tell a copied folder from its original."""
    _record(common, replace(recorded_clone(common), id=os.urandom(12).hex()))


def _record(common: Path, clone: Clone) -> None:
    values = asdict(clone)
    marker = f"{values.pop('id')} {values.pop('first_commit')}"
    if read_small(common / MARKER) != marker.strip():
        replace_file(common / MARKER, f"{marker}\n".encode())
    replace_file(common / _LAST_SEEN, json.dumps(values).encode())


def _oldest_commit(root: Path, head: str, known: str = "") -> str:
    """Where the history of `head` begins, or nothing if it runs into that of the `known` commit."""
    stop = ["--ignore-missing", f"^{known}"] if known else []
    return ask_git(root, "rev-list", "--max-parents=0", "--first-parent", head, *stop, "--")


def own_first_commit(root: Path, common: Path) -> str:
    """Where the history that is checked out begins, or nothing if a shallow clone does not show that."""
    oldest = git(root, "rev-list", "--max-parents=0", "--first-parent", "HEAD", "--").strip()
    return "" if oldest in read_small(common / "shallow").split() else oldest


def _follow(root: Path, clone: Clone, head: str, remote: str, cut_at: list[str]) -> Clone:
    """Decide whether HEAD continues the clone's history, rewrites it, or begins another project's."""
    oldest = "" if head == clone.tip else _oldest_commit(root, head, clone.tip)
    if oldest in ("", clone.first_commit, *cut_at):
        return replace(clone, tip=head)
    clone = replace(clone, had_other_history=True)
    if remote == clone.first_remote:
        # A side branch or a rewrite. Once it is pushed to the same remote, it belongs to this project.
        return replace(clone, tip=head) if _any_ref_holds(root, "refs/remotes", oldest) else clone
    if _any_ref_holds(root, "refs/heads", clone.first_commit or clone.tip):
        return clone  # A branch still has the old history, so this one is a side branch.
    return replace(
        clone, first_commit=oldest, tip=head, first_remote=remote, was_shallow=False, started_over=True
    )


def _any_ref_holds(root: Path, refs: str, commit: str) -> bool:
    return bool(git(root, "for-each-ref", "--count=1", f"--contains={commit}", refs))
