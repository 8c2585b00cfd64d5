"""Explaining a folder's project, and splitting or joining projects at the user's word."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace

from memory_server.core import Core
from memory_server.errors import GitFailed, InvalidInput, NotFound
from memory_server.memory import Memory, digest
from memory_server.projects import identity, moving
from memory_server.projects.marks import COMMIT, JOINED, REMOTE, SEEN_AT, Marks, Placement, mark_of, own_mark
from memory_server.store import Transaction
from memory_server.system.checkout import Checkout
from memory_server.system.clone import own_first_commit
from memory_server.text.escape import one_line


@dataclass(frozen=True)
class Project:
    key: str
    name: str
    #: How many are active.
    memories: int
    #: Where it was seen. A folder on another machine starts with that machine's name.
    folders: list[str]


@dataclass(frozen=True)
class Explanation:
    project: Project
    reason: str
    notices: list[str]
    others: list[Project]


@dataclass(frozen=True)
class Regrouped:
    """The outcome of a split or a join."""

    before: str
    after: str
    moved: list[Memory]


def explain(core: Core) -> Explanation:
    """Which project the checkout is and why, with any warnings and the store's other projects."""
    key, checkout = core.require_project()
    with core.store.read() as tx:
        marks, known = Marks(tx.projects.by_marks()), _known_projects(tx)
        notices = [identity.left_behind(tx, checkout, key), _remote_notice(marks, key, checkout)]
        joined = moving.latest_join(tx, key, own_mark(checkout))
    notices.append(unrelated_notice(core))
    if core.parent and core.parent.checkout:
        notices.append(f"It is a submodule of {core.parent.checkout.root}, whose rules apply here too.")
    if checkout.git_failure:
        notices.append(str(GitFailed(checkout.root, checkout.git_failure)))
    reason = (
        f"Its own project, {joined.old}, was joined to this one." if joined else _reason(marks, key, checkout)
    )
    own = known.pop(key, Project(key, checkout.root.name, 0, []))
    return Explanation(own, reason, list(filter(None, notices)), list(known.values()))


def unrelated_notice(core: Core) -> str | None:
    """Says so if a checkout with another first commit shares this project, and the user did not join them."""
    key, checkout = core.require_project()
    with core.store.read() as tx:
        marks = tx.projects.marks_of([key])
        regrouped = bool(tx.projects.former_keys(key))
    begins = checkout.common_dir and own_first_commit(checkout.root, checkout.common_dir)
    for other in identity.local_checkouts(key, marks) if begins else ():
        if other.common_dir and other.common_dir != checkout.common_dir:
            theirs = own_first_commit(other.root, other.common_dir)
            joined = regrouped and all(Marks(marks).holds(key, f"{COMMIT}{c}") for c in (begins, theirs))
            if theirs not in ("", begins) and not joined:
                return (
                    f"{other.root} shares this project's memories, though its history has another first commit. "
                    "If the two are unrelated, run `memserver project --split`."
                )
    return None


def _known_projects(tx: Transaction) -> dict[str, Project]:
    """All but those that a join left empty."""
    marks, here = Marks(tx.projects.by_marks()), f"{socket.gethostname()}:"
    known = {}
    for key, name in tx.projects.names().items():
        folders = sorted(mark.removeprefix(SEEN_AT).removeprefix(here) for mark in marks.of(key, SEEN_AT))
        if marks.of(key) or tx.memories.tally([key]):
            known[key] = Project(key, name, identity.active_count(tx, key), folders)
    return known


def _reason(marks: Marks, key: str, checkout: Checkout) -> str:
    commit, remote = mark_of(checkout, COMMIT), mark_of(checkout, REMOTE)
    if checkout.clone is None:
        return "It is not in a git repository, so it is known by its path."
    if marks.is_apart(key) and marks.owners.get(commit) != key:
        reason = "It was split off, so it stays apart from other repositories with the same history."
        return reason + (" New clones of its remote share it." if marks.owners.get(remote) == key else "")
    if commit:
        return (
            f"Its first commit is {checkout.clone.first_commit[:12]}. Every clone, worktree or fork "
            "with that first commit shares this project."
        )
    state = "It is a shallow clone" if checkout.clone.was_shallow else "It has no commit yet"
    return f"{state}, so it is known by {'its remote' if remote else 'the id in .git/memory-server'}."


def _remote_notice(marks: Marks, key: str, checkout: Checkout) -> str | None:
    other = marks.owners.get(mark_of(checkout, REMOTE), key)
    if other == key or marks.is_apart(key) or marks.is_apart(other):
        return None
    return (
        f"Project {other} has the same remote but another first commit. If the history was rewritten, "
        f"`memserver project --join {other}` makes them one."
    )


def _changeable(core: Core) -> tuple[str, Checkout]:
    key, checkout = core.require_project()
    if checkout.git_failure:
        raise GitFailed(checkout.root, checkout.git_failure)
    return key, checkout


def split(core: Core) -> Regrouped:
    """Give the checkout a project of its own: the one that it had before a join, or else a new one."""
    old, checkout = _changeable(core)
    with core.store.write() as tx:
        marks, cause = Marks(tx.projects.by_marks()), core.cause()
        ids = tx.projects.written_in(checkout.writer)
        if joined := moving.latest_join(tx, old, own_mark(checkout)):
            new = joined.old
            ids += moving.reverse_join(tx, joined)
            parted = Marks(tx.projects.by_marks())
            for writer in _departing_writers(marks, parted, joined):
                ids += tx.projects.written_in(writer)
            if parted.place(checkout, alone=False).key != new:
                identity.register(tx, checkout, Placement(new, apart=True))
        elif identity.is_alone(marks, checkout):
            # The project is its own already. It is closed to future forks and copies of the same history.
            tx.projects.unmark({mark_of(checkout, COMMIT)} & marks.of(old))
            identity.register(tx, checkout, Placement(old, apart=True))
            return Regrouped(old, old, [])
        else:
            new = _set_apart(tx, marks, old, checkout)
        moved = moving.branch_off(tx, old, new, ids, checkout.place, cause)
        identity.note_leaving(tx, checkout, old, cause)
    return Regrouped(old, new, moved)


def _departing_writers(joined: Marks, parted: Marks, record: moving.Join) -> set[str]:
    """Of the checkouts that came with a join, and of the clones that were made of them here since."""
    local = identity.local_checkouts(record.into, joined.owners)
    return {writer for writer, key in parted.writers().items() if key == record.old} | {
        other.writer for other in local if parted.place(other, alone=False).key == record.old
    }


def _set_apart(tx: Transaction, marks: Marks, old: str, checkout: Checkout) -> str:
    """Register a new project for the checkout, and give its key."""
    if _remote_is_its_own(marks, old, checkout):
        tx.projects.unmark([mark_of(checkout, REMOTE)])  # So that its future clones come along.
    checkout = identity.told_from_copies(marks, checkout)
    new = marks.unused_key(own_mark(checkout))
    tx.projects.unmark([JOINED + own_mark(checkout)])
    identity.register(tx, checkout, Placement(new, apart=True))
    return new


def _remote_is_its_own(marks: Marks, project: str, checkout: Checkout) -> bool:
    """Whether no other checkout of the project is that remote, has it or came from it."""
    remote = mark_of(checkout, REMOTE)
    on_other_machines = marks.of(project, SEEN_AT) - marks.of(project, f"{SEEN_AT}{socket.gethostname()}:")
    if marks.owners.get(remote) != project or on_other_machines:
        return False
    return not any(
        remote in (*other.marks, REMOTE + other.clone.first_remote, REMOTE + digest(str(other.root)))
        for other in identity.local_checkouts(project, marks.owners)
        if other.clone and other.writer != checkout.writer
    )


def join(core: Core, given: str) -> Regrouped:
    """Make this project, with all its checkouts and memories, part of the one with this key."""
    old, checkout = _changeable(core)
    with core.store.write() as tx:
        new = _find_key(tx, given)
        if new == old:
            raise InvalidInput(f"This folder is already part of project {old}.")
        moved = moving.join(tx, old, new, core.cause())
        if not mark_of(checkout, COMMIT) and identity.came_from(tx, checkout) != new:
            tx.projects.register(new, new, [JOINED + own_mark(checkout)])
    return Regrouped(old, new, moved)


def _find_key(tx: Transaction, given: str) -> str:
    known = _known_projects(tx)
    found = [given] if given in known else [key for key in known if given and key.startswith(given)]
    if len(found) > 1:
        raise InvalidInput(f"{given} could be {', '.join(found)}. Give more of the key.")
    if not found:
        raise NotFound(f"No project has the key {one_line(given, 64)}. `memserver project` lists the keys.")
    return found[0]


def take(core: Core, ids: Sequence[str]) -> list[Memory]:
    """Move memories here from other projects, each with the versions before and after it."""
    key, _ = core.require_project()
    cause, moved = core.cause(), []
    with core.store.write() as tx:
        by_project: dict[str, list[str]] = {}
        for memory in (_takeable(core, tx, given) for given in ids):
            by_project.setdefault(core.space_of(memory), []).append(memory.id)
        for source in by_project.keys() - {key}:
            memories = moving.chains(tx, source, by_project[source], any)
            moving.move(tx, memories, source, key, cause)
            moved += [replace(memory, project=key) for memory in memories]
    return moved


def _takeable(core: Core, tx: Transaction, given: str) -> Memory:
    found = tx.memories.starting_with(given, list(tx.projects.names())) if given else []
    found = [memory for memory in found if memory.id == given] or found
    if len(found) != 1:
        cause = "Several memories have" if found else "No project's memory has"
        raise NotFound(f"{cause} an id that starts with {one_line(given, 64)}. Nothing was moved.")
    if found[0].origin or found[0].shared:
        raise InvalidInput(
            f"[{found[0].id}] follows a file in its project. Copy that file here and run `memserver import .`. "
            "Nothing was moved."
        )
    return found[0]


def memories_of(core: Core, key: str, limit: int) -> list[Memory]:
    """The latest active memories of any project, to choose from for `take`."""
    with core.store.read() as tx:
        return tx.memories.find(core.filter(spaces=[key]), limit)
