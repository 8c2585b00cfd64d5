"""Everything that one operation works with."""

import getpass
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from memory_server.embedding import Embedder, Reranker
from memory_server.embedding.lazy import LazyModel
from memory_server.errors import AuthorNeeded, InvalidInput, NoProject, NotFound
from memory_server.memory import SHARED_FOLDER, Memory, new_id, stamp
from memory_server.settings import Settings
from memory_server.store import Store, Transaction
from memory_server.store.database import GLOBAL, LOCK_SECONDS
from memory_server.store.past import PastStore
from memory_server.store.queries.memories import Cause, Filter
from memory_server.store.queries.rows import space_of
from memory_server.store.queries.sharing import AS_STORED, SharedView
from memory_server.system import environment
from memory_server.system.checkout import Checkout, place_of
from memory_server.system.git import git
from memory_server.system.reach import in_folders, on_branch
from memory_server.system.tokens import Token
from memory_server.system.working_tree import WorkingTree
from memory_server.text.escape import one_line, storable

# The owner of a global space that stays empty.
_NOBODY = "(nobody)"

#: Called with how much is done, and of how much.
Progress = Callable[[int, int], None]


def no_progress(done: int, total: int) -> None:
    """The progress callback of a caller that shows none."""


def named_author(settings: Settings, checkout: Checkout | None) -> str | None:
    """The setting, or else git's email."""
    if settings.author:
        return settings.author
    # Ask git outside a project too. Otherwise one person would have two names on a shared store.
    return (
        checkout.email if checkout else git(environment.user_home(), "config", "user.email").strip()
    ) or None


def is_placeholder(email: str | None) -> bool:
    """Whether git's email is missing, or is one that many people have."""
    return bool(
        re.fullmatch(r"(?i)\s*|.*\(none\)|.*@localhost(\.localdomain)?|you@example\.com", email or "")
    )


def within_reach(memory: Memory, checkout: Checkout | None, places: Iterable[Path]) -> bool:
    """Whether the memory applies on the checkout's branch, and in one of the places or else at its root."""
    root = checkout.root if checkout else None
    if memory.only_on and not on_branch(memory.only_on, checkout.branch if checkout else None):
        return False
    return any(
        in_folders(memory.only_in, place, root)
        for place in tuple(places) or [root or environment.user_home()]
    )


def login_name() -> str:
    """The user's name on this machine, which stands in for a missing author."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"


@dataclass(kw_only=True)
class Core:
    settings: Settings
    store: Store
    #: Beside a shared database, the person's own store, which holds what was learned and is not accepted.
    learned_store: Store | None = None
    past: PastStore
    embedder: LazyModel[Embedder]
    reranker: LazyModel[Reranker] | None
    clock: Callable[[], datetime]
    #: Whether to wait for a model's download. The engine does not.
    wait_for_download: bool
    checkout: Checkout | None
    project: str | None
    author: str
    #: On a shared database, only a login name is known. Such a caller has no global memories and no handoffs.
    anonymous: bool = False
    #: A dry run: nothing may be written, not even what is learned on the way.
    dry_run: bool = False
    #: In a submodule, the project around it. Its rules apply here too.
    parent: "Core | None" = None
    #: How this checkout sees the shared memories. `read` applies it.
    shared: SharedView = AS_STORED
    #: The caller's working folder and the files that the call is about, as real paths. By default the root.
    places: tuple[Path, ...] = ()
    #: In a search of several projects, the name of each by its key. See `across`.
    searched: Mapping[str, str] = field(default_factory=dict)
    #: For an agent that runs elsewhere. `operations.caller.with_token` gives it stores that hold to this.
    token: Token | None = None
    #: The ids of memories that those stores hide. Filters leave them out, so that they take no place in a search.
    hidden: tuple[str, ...] = ()
    #: Inside `one_run`, the run to which every change belongs.
    run: str | None = None

    @property
    def global_space(self) -> str:
        """The space that holds this author's global memories."""
        return self.store.database.global_space(_NOBODY if self.anonymous else self.author)

    @property
    def spaces(self) -> list[str]:
        """Where this caller's memories are: the project, if there is one, and then the global scope."""
        if self.token and not self.token.with_global:
            return [self.token.project]
        return [*self.projects, self.global_space]

    @property
    def projects(self) -> list[str]:
        """The caller's project, if there is one; or all that are searched."""
        return list(self.searched or filter(None, [self.project]))

    def across(self, names: Mapping[str, str], shared: SharedView) -> Self:
        """A core that only reads, in all these projects. No checkout's files, branch or folders limit what it finds."""
        parent = None if self.parent and self.parent.project in names else self.parent
        return replace(self, searched=names, shared=shared, dry_run=True, parent=parent)

    def all_spaces(self, tx: Transaction) -> list[str]:
        """Every project, and this user's global scope."""
        return [*tx.projects.names(), self.global_space]

    def may_see(self, space: str) -> bool:
        """Whether the caller may read this space. Only other people's global spaces are closed."""
        return space == self.global_space or not space.startswith(f"{GLOBAL}:")

    @property
    def confined_to(self) -> Path | None:
        """For the bearer of a token, the folder outside which no file is looked at."""
        return Path(self.token.folder) if self.token else None

    @cached_property
    def tree(self) -> WorkingTree | None:
        """The checkout's files, against which stale marks are checked."""
        if self.searched or not self.checkout:
            return None
        return WorkingTree(self.checkout, confined=bool(self.token))

    def space_of(self, memory: Memory) -> str:
        """The space that holds this memory."""
        return space_of(self.store.database, memory)

    def require_project(self) -> tuple[str, Checkout]:
        """The project's key and the checkout. Raises NoProject outside a project."""
        if self.project is None or self.checkout is None:
            raise NoProject
        return self.project, self.checkout

    def require_author(self) -> None:
        """Raise AuthorNeeded if the caller is known only by a login name on a shared database."""
        if self.anonymous:
            raise AuthorNeeded(self.author)

    def read(self) -> AbstractContextManager[Transaction]:
        """A read that shows memories as they stand in this checkout. `store.read` shows them as they are stored."""
        return self.store.read(self.shared)

    def with_store(self, store: Store) -> Self:
        """The same caller and project in another store, which this checkout's shared files do not change."""
        return replace(self, store=store, learned_store=None, shared=AS_STORED, parent=None)

    @property
    def for_learned(self) -> Self:
        """The core through which learned memories are written, so that the team does not see them."""
        return self.with_store(self.learned_store) if self.learned_store else self

    @property
    def stores(self) -> list[Self]:
        """A core for each store that holds memories of the caller, this one first."""
        return (
            [self, self.for_learned]
            if self.learned_store and self.learned_store.database.exists()
            else [self]
        )

    def holding(self, given: str) -> Self:
        """The core of the store that holds the memory whose id starts with `given`. If none does, this one."""
        prefix = storable(given).strip(" []")
        for other in self.stores[1:]:
            with other.read() as tx:
                if prefix and tx.memories.starting_with(prefix, other.spaces):
                    return other
        return self

    def shared_file(self, key: str) -> Path | None:
        """The file in this checkout that holds the memory, if one does."""
        name = self.shared.file_names.get(key)
        return self.checkout.root / SHARED_FOLDER / f"{name}.md" if name and self.checkout else None

    @contextmanager
    def write(self, *, durable: bool = True, wait: float = LOCK_SECONDS) -> Iterator[Transaction]:
        """A change to this project or the global scope. It reads memories as they are stored.

        What it adds is recorded as this checkout's.
        """
        with self.store.write(self.spaces, durable=durable, wait=wait) as tx:
            last_seq, personal = tx.projects.last_seq(), self._stored_under_login(tx)
            yield tx
            if self._stored_under_login(tx) > personal:
                self.require_author()
            if self.project and self.checkout:
                tx.projects.note_writer(self.project, last_seq, self.checkout.writer)

    def note_edit(self, tx: Transaction, memory: Memory) -> None:
        """Record that this checkout edited the memory, so that it keeps a pin or guard if it leaves the project."""
        if self.checkout and memory.project:
            tx.projects.note_editor(memory.id, self.checkout.writer)

    def _stored_under_login(self, tx: Transaction) -> int:
        return tx.projects.count_personal(self.author, self.project) if self.anonymous else 0

    def unapplied_warning(self, tx: Transaction) -> str | None:
        """A warning if this database login may not read the author's memories, or some are stored under a login name."""
        if refusal := tx.logins.refusal(self.author):
            return refusal
        if not self._stored_under_login(tx):
            return None
        return f"Global rules, guards and handoffs stored under your login are not applied. {AuthorNeeded(self.author)}"

    def cause(self, run: str | None = None) -> Cause:
        """What the history records for a change made now, in this run or a new one."""
        return Cause(run or self.run or new_id(), stamp(self.clock()), self.author)

    @contextmanager
    def one_run(self) -> Iterator[str]:
        """Put all changes of the block into one run, which `undo` reverts together. A nested block joins the outer."""
        outer, self.run = self.run, self.run or new_id()
        try:
            yield self.run
        finally:
            self.run = outer

    def filter(self, **conditions: Any) -> Filter:
        """A filter with these conditions, by default over the caller's active memories."""
        return replace(Filter(spaces=self.spaces, without=self.hidden), **conditions)

    def live(self, memories: Iterable[Memory]) -> list[Memory]:
        """The memories that are active and not expired, without the handoffs of an anonymous caller."""
        now = self.clock()
        if self.anonymous:
            memories = (m for m in memories if (m.kind, m.author) != ("handoff", self.author))
        return [m for m in memories if m.status == "active" and not m.expired(now)]

    def reaches(self, memory: Memory) -> bool:
        """Whether the memory's limits let it apply on this branch, and in one of the call's places."""
        if self.searched or not (memory.only_on or memory.only_in):
            return True
        if self.parent and memory.project not in (None, self.project):
            return self.parent.at(self.places or self.places_of(["."])).reaches(memory)
        return within_reach(memory, self.checkout, self.places)

    def applying(self, memories: Iterable[Memory]) -> list[Memory]:
        """Those that are live and within reach: all that an agent may be shown unless it asks by id."""
        return list(filter(self.reaches, self.live(memories)))

    def places_of(self, paths: Iterable[str]) -> tuple[Path, ...]:
        """These paths, which are absolute or count from the root, as places."""
        return tuple(place_of(path, self.checkout) for path in paths if not path.startswith("!"))

    def at(self, places: Iterable[Path]) -> Self:
        """The same core for a call that is about these places."""
        moved = copy(self)
        moved.places = tuple(places)
        return moved

    def about(self, paths: Iterable[str]) -> Self:
        """The same core for a call that is about these files as well."""
        return self.at([*(self.places or self.places_of(["."])), *self.places_of(paths)])

    def holder_of(self, tx: Transaction, given: str) -> "Core":
        """This core; or in a submodule, that of the parent if only the parent knows the id."""
        known = tx.memories.starting_with(storable(given).strip(" []"), self.spaces) if self.parent else None
        return self.parent.holder_of(tx, given) if self.parent and not known else self

    def find(self, tx: Transaction, given: str) -> Memory:
        """The memory of this project, or a global one, whose id is or starts with this."""
        prefix = storable(given).strip().strip("[]")
        if not prefix:
            raise InvalidInput("The id is empty. `recall` and `list` show ids.")
        exact = tx.memories.get([prefix]).get(prefix)
        if exact and self.space_of(exact) in self.spaces:
            return exact
        found = tx.memories.starting_with(prefix, self.spaces)
        if len(found) > 1:
            raise InvalidInput(f"{prefix} could be {', '.join(m.id for m in found)}. Give more of the id.")
        if not found and self.parent and self.parent.checkout:
            inherited = self.parent.find(tx, prefix)
            raise InvalidInput(
                f"[{inherited.id}] belongs to the repository around this submodule. "
                f"Use --project {self.parent.checkout.root} for it."
            )
        if not found and exact and exact.project and not self.searched:
            raise NotFound(
                f"[{exact.id}] does not apply here, because it is in another project, {exact.project}. "
                f"`recall` reads it with `--all-projects`, and `memserver project --take {exact.id}` brings it here."
            )
        if not found:
            raise NotFound(
                f"No memory of this project has the id {one_line(prefix, 64)}. `recall` shows ids."
            )
        return found[0]
