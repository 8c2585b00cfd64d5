"""Keeping memories in step with the rule files and decision records that they were imported from."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from memory_server.memories.fading import LOADED_BY
from memory_server.memories.status import archived, reason_for, superseded, with_status_of
from memory_server.memory import FROM_FILE, GUARD_FIELDS, Memory
from memory_server.store import Transaction
from memory_server.text.sameness import fingerprint
from memory_server.text.terms import terms
from memory_server.transfer.importer import Importer
from memory_server.transfer.records import Document, Entry

#: Starts the `origin` of a memory from a file outside the project.
_OUTSIDE = "outside:"
#: A memory with one of these codes comes back when a file says it. What the user forgot or replaced stays so.
_MAY_RETURN = ("removed_from_file", "changed_in_file", "undone")
#: The share of their terms that two wordings have in common if one is an edit of the other.
_SAME_RULE = 0.4
#: With more pairs of old and new wordings than this, none is taken for an edit.
_MAX_PAIRS = 250_000
_COMPARED_CHARS = 2000
_MAX_HEADING_CHARS = 400


class Sources:
    """The rule files and decision records of one import. `read` each, then `store` them together."""

    def __init__(self, importer: Importer) -> None:
        self._importer, self._core, self._report = importer, importer.core, importer.report
        self._project, self._checkout = self._core.require_project()
        self._said: dict[str, dict[str, Memory]] = {}
        self._successors: dict[str, Path | int] = {}
        #: Statements that this import has stored or found, for files that repeat each other.
        self._met: set[tuple[str, ...]] = set()

    def _origin(self, path: Path) -> str:
        inside = self._checkout.relative(os.path.realpath(path))
        return FROM_FILE + inside if inside else _OUTSIDE + path.resolve().as_posix()

    def read(self, document: Document) -> int:
        """Read one file for `store`, and return how many entries it has. A bad file raises, and none of it is kept."""
        origin, said = self._origin(document.path), dict[str, Memory]()
        for entry in (item for item in document.read() if isinstance(item, Entry)):
            memory = self._importer.memory(document, entry, origin)
            memory.origin = origin
            if memory.status != "active":
                memory.status_code = "ended_by_record"
                memory.status_reason = reason_for("ended_by_record", memory.status_reason or memory.status)
            memory.fades_from = None if origin.startswith(FROM_FILE) else self._importer.cause.at
            said.setdefault(memory.id, memory)
            if entry.successor is not None:
                self._successors[memory.id] = entry.successor
        self._said[origin] = said
        return len(said)

    def store(self, folders: Sequence[Path]) -> None:
        """Store what the files say, and retire what they have stopped saying.

        `folders` were searched whole, so a file that is missing from them was deleted.
        """
        searched = tuple(
            self._origin(folder).removesuffix(":.")
            + (":" if folder.resolve() == self._checkout.root else "/")
            for folder in folders
        )
        with self._core.store.read() as tx:
            known = tx.memories.origins(self._project)
            for said in self._said.values():
                for memory in said.values():
                    if memory.id in self._successors:
                        memory.replaced_by = self._successor(tx, memory, known)
            deleted = [
                o
                for o in known
                if o.startswith(searched) and not (self._checkout.root / o.partition(":")[2]).exists()
            ]
        everything = {origin: dict[str, Memory]() for origin in deleted} | self._said
        # All that went is retired before anything is added: a rule may have moved from one file to another.
        added = {}
        for origin, said in everything.items():
            with self._importer.transaction() as tx:
                added[origin] = self._follow(tx, origin, said)
        for new in filter(None, added.values()):
            with self._importer.transaction() as tx:
                self._add(tx, new)

    def _successor(self, tx: Transaction, memory: Memory, known: list[str]) -> str | None:
        wanted, folder = self._successors[memory.id], (memory.origin or "").rpartition("/")[0]
        if isinstance(wanted, Path):
            origin: str | None = self._origin(wanted)
        else:
            numbered = re.compile(rf"{re.escape(folder)}/(?i:adr[-_]?)?0*{wanted}\D[^/]*")
            origin = next(filter(numbered.fullmatch, [*self._said, *known]), None)
        if origin in self._said:
            return next(iter(self._said[origin]), None)
        stored = tx.memories.having("origin", [origin or ""], [self._project])
        return stored[-1].id if stored else None

    def _follow(self, tx: Transaction, origin: str, said: dict[str, Memory]) -> list[Memory]:
        """Bring the memories from one file in step with what it says, which is `said`, by id.

        Returns the memories that are new. The caller adds them once every file has been followed.
        """
        stored = {memory.id: memory for memory in tx.memories.having("origin", [origin], [self._project])}
        stored |= tx.memories.get(said.keys() - stored.keys())
        went = [old for old in stored.values() if old.id not in said and old.status == "active"]
        arrived = [m for m in said.values() if m.id not in stored or stored[m.id].status_code in _MAY_RETURN]
        is_decision_record = [memory.kind for memory in said.values()] == ["decision"]
        edits = _pair_up(went, arrived, lone=is_decision_record)

        reworded = {old.id for old, _ in edits}
        for old in went:
            if old.id not in reworded:
                self._archive_removed(tx, old)

        old_wordings = {new.id: old for old, new in edits}
        fresh = []
        for memory in said.values():
            old_wording = old_wordings.get(memory.id)
            if old_wording:
                memory = self._supersede(tx, old_wording, memory)
            if memory.id in stored:
                outcome = self._refresh(tx, stored[memory.id], memory, replaces=old_wording is not None)
                self._report.count(outcome, memory.text)
            elif old_wording:
                self._importer.add(tx, [memory])
                self._report.count("changed", memory.text)
            else:
                fresh.append(memory)
        return fresh

    def _archive_removed(self, tx: Transaction, old: Memory) -> None:
        """Archive a memory that was taken out of its file."""
        removed = replace(archived(old, "removed_from_file"), updated_at=self._importer.cause.at)
        self._importer.update(tx, old, removed, "archived")
        self._report.count("archived", old.text)

    def _supersede(self, tx: Transaction, old: Memory, new: Memory) -> Memory:
        """Retire a rule's old wording. Returns the new one, with any pin or guard that the user had added."""
        retired = replace(superseded(old, "changed_in_file", new.id), updated_at=self._importer.cause.at)
        self._importer.update(tx, old, retired, "replaced")
        carried = ("pinned", *(GUARD_FIELDS if new.kind == "constraint" else ()))
        return replace(new, **{name: getattr(old, name) for name in carried})

    def _refresh(self, tx: Transaction, old: Memory, memory: Memory, replaces: bool) -> str:
        """Update a stored memory that its file says again. Returns the outcome to count."""
        if old.status != "active" and old.status_code not in (*_MAY_RETURN, "ended_by_record"):
            return "skipped"
        new = with_status_of(old, memory)
        if new == old:
            outcome = "unchanged"
        elif old.status_code in ("removed_from_file", "undone") and not replaces:
            outcome = "added"
        else:
            outcome = "changed"
        new = replace(_also_loaded(new, memory), source=memory.source, origin=memory.origin, stale=None)
        if new != old:
            self._importer.update(tx, old, replace(new, updated_at=self._importer.cause.at))
        return outcome

    def _add(self, tx: Transaction, fresh: list[Memory]) -> None:
        """Add the memories, except those that were purged or that another file has already said."""

        def key(memory: Memory) -> tuple[str, ...]:
            return fingerprint(memory.text), memory.kind, memory.why or "", *memory.paths

        found = tx.memories.having("fingerprint", [fingerprint(m.text) for m in fresh], [self._project])
        twins = {key(m): m for m in found if m.origin and m.status_code not in _MAY_RETURN}
        purged, new = tx.tombstones.purged((self._project, m.id, [m.text]) for m in fresh), []
        for memory in fresh:
            twin = twins.get(key(memory)) if memory.kind != "decision" else None
            if memory.id in purged or (twin and twin.status != "active"):
                outcome = "skipped"
            elif twin or (memory.kind != "decision" and key(memory) in self._met):
                outcome = "unchanged"
                if twin and (both := _also_loaded(twin, memory)) != twin:
                    self._importer.update(tx, twin, both)
                    twins[key(memory)] = both
            else:
                outcome = "added"
                new.append(memory)
            self._met.add(key(memory))
            self._report.count(outcome, memory.text)
        self._importer.add(tx, new)


def _also_loaded(old: Memory, new: Memory) -> Memory:
    return replace(
        old, tags=old.tags + [t for t in new.tags if t.startswith(LOADED_BY) and t not in old.tags]
    )


def _pair_up(went: list[Memory], arrived: list[Memory], lone: bool) -> list[tuple[Memory, Memory]]:
    """Which new wording is an edit of which old one. Words under a shared heading do not count."""
    if lone:
        return list(zip(went, arrived, strict=False))
    if len(went) * len(arrived) > _MAX_PAIRS:
        return []
    words = {m.id: terms(m.text[:_COMPARED_CHARS]) for m in (*went, *arrived)}
    likeness = []
    for old in went:
        for new in arrived:
            lead = old.text[: old.text.find(": ", 0, _MAX_HEADING_CHARS) + 1]
            heading = len(terms(lead)) if new.text.startswith(lead) else 0
            one, other = set(words[old.id][heading:]), set(words[new.id][heading:])
            likeness.append((len(one & other) / max(len(one | other), 1), old, new))
    pairs, taken = [], set[str]()
    for share, old, new in sorted(likeness, key=lambda item: -item[0]):
        if share >= _SAME_RULE and taken.isdisjoint((old.id, new.id)):
            pairs.append((old, new))
            taken |= {old.id, new.id}
    return pairs
