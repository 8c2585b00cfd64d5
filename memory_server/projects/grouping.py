"""Which checkouts are one project. This decides, and reads and writes nothing.

1. A checkout is a clone with its worktrees, or a folder without git. A clone keeps its project when it is moved, and
   a folder through `git init`.
2. Checkouts with the same origin are one project, and so is a local clone with its source. Any other remote in
   common unites two projects only if each checkout of one has a remote in common with each of the other.
3. Nothing else counts: not the first commit, which a template's clones share, nor a folder's name or path.
4. A checkout that no longer belongs with the others leaves, with what was written in it.
5. The user's joins and splits overrule all this, and last.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count, product
from typing import Any

from memory_server.memory import digest
from memory_server.store.queries.projects import Member


@dataclass(frozen=True)
class Move:
    """Memories go from one project to another: those that the leavers wrote, or without leavers all."""

    old: str
    new: str
    leavers: list[Member] = field(default_factory=list)


def links(member: Member) -> set[str]:
    """The checkout's remotes, and its own writer, which is what a local clone has as its remote."""
    return {member.writer, *member.known_remotes}.difference(member.apart_from)


def _bonds(members: Iterable[Member]) -> set[str]:
    """What unites checkouts whatever their other remotes are: the origin, a join, or being one checkout."""
    found: set[str] = set()
    for member in members:
        found |= {member.writer, *member.known_remotes[:1]}.difference(member.apart_from)
        found.add(f"same as {member.successor or member.writer}")
        if member.joined and not member.successor:
            found.add(f"joined in {member.project}")
    return found


def _are_bonded(ours: list[Member], theirs: list[Member]) -> bool:
    return not _bonds(ours).isdisjoint(_bonds(theirs))


def _all_have_a_remote_in_common(ours: list[Member], theirs: list[Member]) -> bool:
    """Every pair counts, so that one checkout with the remotes of two projects does not unite those."""
    current = ([m for m in side if not (m.successor or m.unconfirmed)] for side in (ours, theirs))
    pairs = list(product(*current))
    return bool(pairs) and all(links(one) & links(other) for one, other in pairs)


def groups_of(members: list[Member]) -> list[list[Member]]:
    """The projects that these checkouts form by the rule."""
    groups = [[member] for member in members]
    for belong_together in (_are_bonded, _all_have_a_remote_in_common):
        united: list[list[Member]] = []
        for group in groups:
            for other in list(united):
                if belong_together(group, other):
                    united.remove(other)
                    group = other + group
            united.append(group)
        groups = united
    return groups


class Grouping:
    """The checkouts of a store, and the moves that their changes call for."""

    def __init__(self, members: Iterable[Member], keys: Iterable[str]) -> None:
        self.stored = {member.writer: member for member in members}
        self.members = dict(self.stored)
        self.moves: list[Move] = []
        #: By writer, the projects whose memories the checkout no longer sees.
        self.parted: dict[str, set[str]] = {}
        #: The checkouts of each two stored projects that the rule has made one.
        self.merged: list[tuple[list[Member], list[Member]]] = []
        self.keys = {*keys, *(member.project for member in self.stored.values())}

    def of(self, key: str) -> list[Member]:
        """The checkouts of one project."""
        return [member for member in self.members.values() if member.project == key]

    def stored_in(self, key: str) -> list[Member]:
        """The checkouts of one project, as they are stored."""
        return [member for member in self.stored.values() if member.project == key]

    def update(self, writer: str, **changes: Any) -> None:
        """Change what is known of one checkout."""
        self.members[writer] = replace(self.members[writer], **changes)

    def unused_key(self, member: Member) -> str:
        """The clones of one remote get the same key in every store, unless another project has taken it."""
        seed = next(iter(member.remotes), member.writer)
        taken = self.keys | {each.project for each in self.members.values()}
        keys = (digest(seed, attempt)[:16] for attempt in count())
        return next(key for key in keys if key not in taken)

    def count_unchanged(self, group: list[Member]) -> int:
        """How many of these checkouts have the remotes that are stored."""
        current = (member for member in group if not member.successor)
        return sum(list(self.stored.get(m.writer, m).remotes) == list(m.remotes) for m in current)

    def separate(self, key: str) -> None:
        """Part the project by the rule. The group with the most unchanged checkouts keeps its key."""
        groups = groups_of(self.of(key))
        groups.remove(max(groups, key=self.count_unchanged))
        self.part(key, groups)

    def part(self, old: str, leaving: list[list[Member]]) -> None:
        """Give each of these groups of the project's checkouts a project of its own."""
        members, keys = self.of(old), {old}
        for group in leaving:
            keys.add(new := self.unused_key(max(group, key=lambda member: len(member.remotes))))
            self.keys.add(new)
            self.moves.append(Move(old, new, group))
            for member in group:
                self.update(member.writer, project=new)
        if leaving:
            for member in members:
                self.parted.setdefault(member.writer, set()).update(keys)

    def related(self, writer: str) -> list[str]:
        """The other projects that have a remote in common with this checkout, first any that has its origin."""
        own = self.members[writer]
        found = {m.project for m in self.members.values() if links(own) & links(m)} - {own.project}
        return sorted(found, key=lambda key: (not _are_bonded([own], self.of(key)), key))

    def gather(self, writer: str) -> None:
        """Make the checkout's project one with each other that it belongs with by the rule."""
        for other in self.related(writer):
            key = self.members[writer].project
            sides = self.of(key), self.of(other)
            if (_are_bonded(*sides) or _all_have_a_remote_in_common(*sides)) and not were_split(*sides):
                if key in self.keys and other in self.keys:
                    self.merged.append(sides)
                self.merge(key, other)

    def merge(self, old: str, new: str, *, keep_stored_key: bool = True) -> None:
        """Make one project part of another."""
        if keep_stored_key and self.stored_in(old) and not self.stored_in(new):
            old, new = new, old
        if old in self.keys:
            self.moves.append(Move(old, new))
        for member in self.of(old):
            self.update(member.writer, project=new)
        for keys in self.parted.values():
            if old in keys:
                keys.add(new)

    def split(self, writer: str) -> None:
        """Take a checkout out of its project for good. If it is alone there, its remotes stop leading to it."""
        own = self.members[writer]
        others = [m for m in self.of(own.project) if writer not in (m.writer, m.successor)]
        addresses = _addresses(m for m in others if not m.successor) or set(own.remotes.values())
        self.update(writer, joined=False, apart_from=sorted({*own.apart_from, *addresses}))
        if others:
            self.part(own.project, [[m for m in self.of(own.project) if m not in others]])

    def join(self, old: str, new: str) -> None:
        """Make two projects one for good, and end any split between them."""
        sides = self.of(old), self.of(new)
        for ours, theirs in (sides, sides[::-1]):
            for member in ours:
                apart_from = sorted(set(member.apart_from) - _addresses(theirs))
                self.update(member.writer, joined=True, apart_from=apart_from)
        self.merge(old, new, keep_stored_key=False)


def _addresses(members: Iterable[Member]) -> set[str]:
    return {each for member in members for each in (member.writer, *member.remotes.values())}


def were_split(ours: list[Member], theirs: list[Member]) -> bool:
    """Whether the user split a checkout of one side from one of the other."""
    return any(a.writer in b.apart_from or b.writer in a.apart_from for a, b in product(ours, theirs))
