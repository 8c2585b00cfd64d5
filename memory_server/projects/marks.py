"""Marks, which say what belongs to a project, and the rules that find a checkout's project by them.

    commit:HASH, remote:DIGEST   lead any checkout that has them to the project
    commit:HASH:KEY, remote:...  are held by a project that was split off, and lead nobody to it
    clone:ID, folder:PLACE       say where one clone, or one folder without git, belongs
    joined:MARK                  the user joined that clone or folder before it had a first commit
    at:PLACE                     says where the project was last seen, and decides nothing
    writer:WRITER:OWN_MARK       what that checkout wrote and said belongs to the project
    writer:OLD:                  so does what was said in an unknown checkout of the project OLD
    was:OLD:KEY                  the project took over from the one with the key OLD

docs/projects.md gives the rules in words.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count

from memory_server.memory import digest
from memory_server.system.checkout import Checkout

COMMIT, REMOTE, CLONE, FOLDER, JOINED, SEEN_AT = "commit:", "remote:", "clone:", "folder:", "joined:", "at:"
WRITER = "writer:"


def folder_mark(checkout: Checkout) -> str:
    """The mark that says where this folder belongs if it has no git."""
    return FOLDER + checkout.place


def own_mark(checkout: Checkout) -> str:
    """The mark that no other checkout has, unless it is a copy or a worktree of this one."""
    return mark_of(checkout, CLONE) or folder_mark(checkout)


def writer_mark(writer: str, own: str = "") -> str:
    """The mark that says which project has what this writer wrote."""
    return f"{WRITER}{writer}:{own}"


def presence_marks(checkout: Checkout) -> set[str]:
    """The marks that go with a checkout from one project to another."""
    own = own_mark(checkout)
    return {own, SEEN_AT + checkout.place, writer_mark(checkout.writer, own)}


def mark_of(checkout: Checkout, kind: str) -> str:
    """The checkout's mark of this kind, or nothing."""
    return next((mark for mark in checkout.marks if mark.startswith(kind)), "")


def held_by(key: str, mark: str) -> str:
    """The form of a mark that a split-off project holds, and that leads nobody to it."""
    return f"{mark}:{key}"


def plain(mark: str) -> str:
    """A commit's or a remote's mark without the key of a project that holds it."""
    return ":".join(mark.split(":")[:2]) if mark.startswith((COMMIT, REMOTE)) else mark


@dataclass(frozen=True)
class Placement:
    """Where a checkout belongs, and what has to move for that."""

    key: str
    #: The project that it belonged to until now, if that is another.
    leaves: str | None = None
    #: The project is to stay apart from others with the same first commit.
    apart: bool = False
    #: The checkout has become something else, and its project, which has no other, goes along with it.
    sheds_marks: bool = False
    #: A project without a first commit that turns out to be this one.
    absorbs: str | None = None

    @property
    def moves(self) -> bool:
        """Whether memories or marks have to move for it."""
        return bool(self.leaves or self.sheds_marks or self.absorbs)


class Marks:
    """The marks of a store, each with its project's key."""

    def __init__(self, owners: Mapping[str, str]) -> None:
        self.owners = owners

    def of(self, key: str | None, kind: str = "") -> set[str]:
        """The project's marks, or those of one kind."""
        return {mark for mark, owner in self.owners.items() if owner == key and mark.startswith(kind)}

    def writers(self) -> dict[str, str]:
        """The project of each writer."""
        return {mark.split(":")[1]: key for mark, key in self.owners.items() if mark.startswith(WRITER)}

    def writers_of(self, own: str) -> set[str]:
        """Of the checkouts with this own mark: one, and its copies."""
        named = (mark.split(":", 2) for mark in self.owners if mark.startswith(WRITER))
        return {writer for _, writer, mark in named if mark == own}

    def holds(self, key: str | None, mark: str) -> bool:
        """Whether the project has this mark, in either form."""
        return mark in map(plain, self.of(key))

    def is_apart(self, key: str | None) -> bool:
        """Whether the project was split off, so that no new checkout joins it by its commit."""
        return any(mark != plain(mark) for mark in self.of(key))

    def home_of(self, checkout: Checkout) -> str | None:
        """The project that this checkout was last in."""
        return self.owners.get(own_mark(checkout)) or self.owners.get(folder_mark(checkout))

    def unused_key(self, seed: str) -> str:
        """The same repository gets the same key in every store, unless another project has taken it."""
        taken = {
            *self.owners.values(),
            *(mark.split(":")[1] for mark in self.owners if mark.startswith("was:")),
        }
        keys = (digest(seed, attempt)[:16] if attempt else digest(seed)[:16] for attempt in count())
        return next(key for key in keys if key not in taken)

    def place(self, checkout: Checkout, *, alone: bool) -> Placement:
        """`alone` says that the checkout's present project has no other checkout."""
        home = self.home_of(checkout)
        commit, remote = mark_of(checkout, COMMIT), mark_of(checkout, REMOTE)
        by_commit, by_remote = self.owners.get(commit), self.owners.get(remote)
        started_over = bool(checkout.clone and checkout.clone.started_over)
        if started_over or not self._admits(by_remote, commit):
            by_remote = None  # A remote does not join different first commits.

        if home and self._stays(checkout, home, by_commit or by_remote, alone):
            key = home
        elif self.is_apart(by_remote):
            key = by_remote or ""
        else:
            key = by_commit or by_remote or ""
        if not key:
            # A starter's shallow clone must not be drawn back to the starter by fetching its history.
            apart = bool(home and checkout.clone and checkout.clone.was_shallow and remote)
            if home and alone:
                return Placement(home, apart=apart, sheds_marks=True)
            return Placement(self.unused_key((*checkout.marks, folder_mark(checkout))[0]), home, apart)

        candidates = [by_remote if commit else None, home if alone else None]
        absorbs = next((other for other in candidates if other != key and self._is_provisional(other)), None)
        if self.is_apart(key) and absorbs != home:
            absorbs = None
        return Placement(key, leaves=None if home in (key, absorbs) else home, absorbs=absorbs)

    def _admits(self, key: str | None, commit: str) -> bool:
        """Whether the project's first commit is this one, as far as both are known."""
        return not commit or not self.of(key, COMMIT) or self.holds(key, commit)

    def _is_provisional(self, key: str | None) -> bool:
        """Known only by shallow clones, empty repositories or plain folders, and never split off."""
        return key is not None and not self.of(key, COMMIT) and not self.is_apart(key)

    def _stays(self, checkout: Checkout, home: str, elsewhere: str | None, alone: bool) -> bool:
        """Whether a known checkout is still its project's. `elsewhere` is where its commit or remote leads."""
        commit, remote = mark_of(checkout, COMMIT), mark_of(checkout, REMOTE)
        if self.holds(home, commit):
            return True
        if checkout.clone and checkout.clone.started_over:
            return False
        if any(
            self.owners.get(JOINED + mark) == home for mark in (own_mark(checkout), folder_mark(checkout))
        ):
            return True
        if not self._admits(home, commit):
            return False
        same_remote = not remote or not self.of(home, REMOTE) or self.holds(home, remote)
        if self.is_apart(home):
            return same_remote or alone
        return same_remote and elsewhere in (None, home)

    def wanted(self, checkout: Checkout, placement: Placement) -> set[str]:
        """The marks that the project lacks for this checkout. Those that lead elsewhere keep doing so."""
        key, marks = placement.key, presence_marks(checkout)
        apart = placement.apart or self.is_apart(key)
        began_here = bool(checkout.clone and checkout.clone.started_over)
        for mark in filter(None, (mark_of(checkout, COMMIT), mark_of(checkout, REMOTE))):
            if mark not in self.owners and (began_here or not apart or mark.startswith(REMOTE)):
                marks.add(mark)
            if apart:
                marks.add(held_by(key, mark))
        return marks - self.of(key)
