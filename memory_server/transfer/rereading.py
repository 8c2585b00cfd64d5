"""Reading the followed files that have changed, and finding those that were renamed or added beside them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from memory_server.errors import BadFile
from memory_server.memory import FROM_FILE, Memory
from memory_server.transfer.changes import Said
from memory_server.transfer.discover import Finder, listing
from memory_server.transfer.followed_files import Sources
from memory_server.transfer.formats import markdown, rules
from memory_server.transfer.importer import Importer
from memory_server.transfer.pairing import without_headings
from memory_server.transfer.records import Document
from memory_server.transfer.watch import (
    ABSENT,
    MARKDOWN,
    Followed,
    content_digest,
    name_of,
    origin_of,
    path_of,
)

_CONFLICT_MARK = re.compile(r"(?m)^(?:<{7}(?= )|={7}$|>{7}(?= ))")
#: The share of statements that a file must have in common with another to count as its successor.
_TAKEN_OVER = 0.5


class Rereading:
    """One look at a checkout's followed files. `noted` is how the store has them, and `here` how they are."""

    def __init__(self, importer: Importer, noted: Followed, here: Followed) -> None:
        self._core, self._noted, self._here = importer.core, noted, here
        self._project, self._checkout = self._core.require_project()
        self.sources = Sources(importer)
        #: The origins of the changed files that could not be read.
        self.unreadable: list[str] = []
        self._stored: dict[str, list[Memory]] = {}
        with self._core.store.read() as tx:
            for memory in tx.memories.having("origin", noted.files, [self._project]):
                self._stored.setdefault(memory.origin or "", []).append(memory)
        undone = {o for o, found in self._stored.items() if all(m.status_code == "undone" for m in found)}
        all_undone = bool(undone) and undone == self._stored.keys()
        #: A file whose import was undone is not followed, nor one that only repeated such files.
        self._followed = set() if all_undone else noted.files.keys() - undone

    def read(self, origins: list[str]) -> Said:
        """What these changed files say, with the files that came in beside them or in their place."""
        said = self.sources.said
        for origin in (origin for origin in origins if origin in self._followed):
            try:
                self._read_followed(origin)
            except BadFile:
                self.unreadable.append(origin)
        for document in [*self._added_to_folders(), *self._imported_by(list(said))]:
            with suppress(BadFile):
                self._take(document)
        self._find_renamed()
        return said

    def unchanged_rules(self) -> list[Memory]:
        """What the followed rule files say that were not read, since a rule may stand in two."""
        found: list[Memory] = []
        for origin, document in self._rule_files.items():
            if origin in self._followed and origin not in (*self.sources.said, *self.unreadable):
                with suppress(BadFile):
                    found += self.sources.memories_in(document).values()
        return found

    @cached_property
    def _listing(self) -> list[Path]:
        return listing(self._checkout.root)

    @cached_property
    def _rule_files(self) -> dict[str, Document]:
        """All the project's rule files, since one that links to or imports another changes how that is read."""
        finder = Finder(self._checkout.root)
        finder.add_rule_files(self._listing)
        return {origin_of(self._checkout, document.path): document for document in finder.documents()}

    def _document(self, path: Path) -> Document | None:
        """The file as `import` reads it when it is named, if it is of a kind that is followed."""
        origin = origin_of(self._checkout, path)
        if origin in self._rule_files:
            return self._rule_files[origin]
        finder = Finder(self._checkout.root)
        finder.add(path)
        named = (d for d in finder.documents() if d.living and origin_of(self._checkout, d.path) == origin)
        return next(named, None)

    def _is_record(self, origin: str) -> bool:
        return any("adr" in memory.tags for memory in self._stored.get(origin, []))

    def _read_followed(self, origin: str) -> None:
        path = path_of(self._checkout, origin)
        # A file that has become a link says nothing itself. What it leads to is found as its successor.
        if self._here.files[origin] == ABSENT or origin_of(self._checkout, path) != origin:
            self.sources.said[origin] = {}
            return
        document = self._document(path)
        if document is None or (self._is_record(origin) and document.format != "decision"):
            raise BadFile(path, "not what it was when it was imported.")
        # A record that left no memory was purged, and its edit would not be recognised.
        if origin in self._stored or document.format != "decision":
            self._take(document)

    def _take(self, document: Document) -> None:
        marks = iter(_CONFLICT_MARK.findall(markdown.load(document.path)[1]))
        if all(sign * 7 in marks for sign in "<=>"):  # In this order, since the search uses the marks up.
            raise BadFile(document.path, "a merge conflict.")
        self.sources.read(document)

    def _is_new(self, path: Path) -> bool:
        origin = origin_of(self._checkout, path)
        return (
            origin.startswith(FROM_FILE)
            and origin not in self._noted.files
            and origin not in self.sources.said
        )

    def _added_to_folders(self) -> Iterator[Document]:
        """The rule files and decision records that have appeared beside followed ones."""
        folders = {os.path.dirname(name_of(origin)) or "." for origin in self._followed}
        for folder, before in self._noted.folders.items():
            appeared = set(self._here.folders.get(folder, [])).difference(before)
            for name in sorted(appeared) if name_of(folder) in folders else []:
                path = path_of(self._checkout, folder) / name
                document = self._document(path) if self._is_new(path) else None
                if document and (document.format == "decision" or document in self._rule_files.values()):
                    yield document

    def _imported_by(self, origins: list[str]) -> Iterator[Document]:
        """The new files that these rule files name with `@`."""
        for origin in (origin for origin in origins if origin in self._rule_files):
            for path in filter(self._is_new, rules.imports(self._rule_files[origin].path)):
                if document := self._rule_files.get(origin_of(self._checkout, path)):
                    yield document

    def _find_renamed(self) -> None:
        """For each file that has lost its statements, read the file that has them, if there is one."""
        said = self.sources.said
        still_said = {without_headings(m) for memories in said.values() for m in memories.values()}
        lost, emptied = {}, set()
        for origin, memories in said.items():
            had = [m for m in self._stored.get(origin, []) if m.status == "active"]
            if went := {without_headings(m) for m in had if m.id not in memories} - still_said:
                lost[origin] = went
                emptied |= {origin} if len(went) > _TAKEN_OVER * len(had) else set()
        for path in filter(self._is_new, self._listing) if lost else []:
            with suppress(BadFile):
                if (document := self._successor(path, lost, emptied)) is not None:
                    self._take(document)

    def _successor(self, path: Path, lost: dict[str, set[str]], emptied: set[str]) -> Document | None:
        """The file as a document, if it is made of what other files have `lost`, or holds most of an `emptied` one."""
        is_candidate = origin_of(self._checkout, path) in self._rule_files or any(
            _may_be_renamed(path_of(self._checkout, origin), path) for origin in lost
        )
        held = {self._noted.files.get(origin) for origin in emptied}
        is_copy = bool(held) and path.suffix in MARKDOWN and content_digest(path) in held
        document = self._document(path) if is_candidate or is_copy else None
        if document is None or is_copy:
            return document
        says = {without_headings(memory) for memory in self.sources.memories_in(document).values()}
        is_split_off = len(says & set().union(*lost.values())) > _TAKEN_OVER * len(says)
        is_renamed = any(len(says & lost[origin]) >= _TAKEN_OVER * len(lost[origin]) for origin in emptied)
        return document if is_split_off or is_renamed else None


def _may_be_renamed(old: Path, new: Path) -> bool:
    """Whether the new file has the missing one's name or folder. Reading every file would take too long."""
    return new.suffix in MARKDOWN and not old.exists() and (old.name == new.name or old.parent == new.parent)
