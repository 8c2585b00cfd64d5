"""Keeping memories in step with the rule files and decision records that they were imported from."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from memory_server.errors import BadFile
from memory_server.memories import file_notices
from memory_server.memories.fading import LOADED_BY
from memory_server.memories.file_notices import News, What
from memory_server.memories.questions import question
from memory_server.memories.status import LEFT_ITS_FILE, archived, reason_for, superseded, with_status_of
from memory_server.memory import FROM_FILE, Memory
from memory_server.store import Transaction
from memory_server.text.sameness import fingerprint
from memory_server.transfer.formats import markdown
from memory_server.transfer.importer import BATCH_SIZE, Importer, batches
from memory_server.transfer.records import Document, Entry
from memory_server.transfer.rewording import (
    as_imported,
    carried,
    headings_of,
    own_words,
    rewordings,
    statement,
)
from memory_server.transfer.watch import name_of, origin_of, path_of

#: A memory with one of these codes comes back when a file says it. What the user forgot or replaced stays so.
_MAY_RETURN = (*LEFT_ITS_FILE, "undone")
_CONFLICT_MARK = re.compile(r"(?m)^(?:<{7}(?= )|={7}$|>{7}(?= ))")
_FORMER_HEADINGS = 10


class Sources:
    """The rule files and decision records of one import. `read` each, then `store` them together."""

    def __init__(
        self, importer: Importer, news_of: Collection[str] | None = None, named: Collection[str] = ()
    ) -> None:
        """With `news_of`, a rule that its file has dropped is told of only if the file has one of these origins.

        `named` are followed by their own names. The user is told if one goes, since no new name is looked for.
        """
        self._importer, self._core, self._report = importer, importer.core, importer.report
        self._project, self._checkout = self._core.require_project()
        self._news_of = news_of
        self._gone = {origin for origin in named if not path_of(self._checkout, origin).exists()}
        #: By origin and then by id, what each file says. A deleted file says nothing.
        self.said: dict[str, dict[str, Memory]] = {}
        self._successors: dict[str, Path | int] = {}
        self._news: list[News] = []

    def _origin(self, path: Path) -> str:
        return origin_of(self._checkout, path)

    def read(self, document: Document) -> int:
        """Read one file for `store`, and return how many entries it has. A bad file raises, and none of it is kept."""
        marks = iter(_CONFLICT_MARK.findall(markdown.load(document.path)[1]))
        if all(sign * 7 in marks for sign in "<=>"):  # In this order, since the search uses the marks up.
            raise BadFile(document.path, "it has the markers of a merge conflict. Resolve that first.")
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
        self.said[origin] = said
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
        with self._importer.transaction() as tx:
            known = tx.memories.origins(self._project)
            missing = [origin for origin in known if not path_of(self._checkout, origin).exists()]
            self.said |= {origin: {} for origin in missing if origin.startswith(searched)}
            # A rule that stands in two files gets the tags of both, so tags go only when all files were read.
            fresh = self._apply(tx, missing, read_all=self._importer.unasked or FROM_FILE in searched)
            if self._importer.unasked:  # Before the commit, which a hook's process may not outlive.
                file_notices.keep(self._core, self._news)
        for batch in batches(fresh, BATCH_SIZE):
            with self._importer.transaction() as tx:
                stored = tx.memories.get(memory.id for memory in batch)  # By another process, meanwhile.
                self._importer.add(tx, [memory for memory in batch if memory.id not in stored])

    def _apply(self, tx: Transaction, missing: list[str], *, read_all: bool) -> list[Memory]:
        """Bring the stored memories in step, and return the new ones that remain to be added."""
        said = [memory for memories in self.said.values() for memory in memories.values()]
        before = tx.memories.having("origin", {*self.said, *missing}, [self._project])
        namesakes = tx.memories.having("fingerprint", {fingerprint(m.text) for m in said}, [self._project])
        stored = {m.id: m for m in (*before, *namesakes) if m.origin} | tx.memories.get(m.id for m in said)
        imported = as_imported(tx, list(stored.values()))
        groups = self._grouped(said, stored, imported, missing)
        standing = {key for key in groups if key in stored and stored[key].status_code not in _MAY_RETURN}
        purged = self._purged(tx, [group[0] for key, group in groups.items() if key not in stored], before)
        arrived = [group[0] for key, group in groups.items() if key not in standing and key not in purged]
        gone = [m for m in before if m.id not in groups]
        went = [m for m in gone if m.status == "active"]
        old_of = rewordings([imported[m.id] for m in went], arrived)
        # A rule that the user retired does not return under a new heading, nor unasked in new words.
        retired = {m.id: imported[m.id] for m in gone if _was_retired_in_store(m)}
        edits = rewordings(list(retired.values()), [m for m in arrived if m.id not in old_of])
        refused = purged | {key for key in standing if _was_retired_in_store(stored[key])}
        refused |= {
            key
            for key, old in edits.items()
            if self._importer.unasked or own_words(retired[old]) == own_words(groups[key][0])
        }

        for old in (m for m in went if m.id not in old_of.values() and m.origin in self.said):
            self._remove(tx, old, is_edited=old.parts != imported[old.id].parts)
        fresh, ids = [], {memory.id: key for key, group in groups.items() for memory in group}
        for key, group in groups.items():
            memory, own = replace(group[0], id=key), stored.get(key)
            if group[0].id in self._successors:
                successor = self._successor(tx, group[0])
                memory.replaced_by = ids.get(successor or "", successor)
            loaders = [t for m in (*group, *([own] if own and not read_all else [])) for t in m.tags]
            tags = [t for t in (own or memory).tags if not t.startswith(LOADED_BY)]
            memory.tags = tags + sorted({t for t in loaders if t.startswith(LOADED_BY)})
            if key in refused:
                outcome = "skipped"
            elif key in old_of:
                self._replace_wording(tx, stored[old_of[key]], imported[old_of[key]], memory, own)
                outcome = "changed"
            elif own:
                outcome = self._refresh(tx, own, memory, missing)
            else:
                fresh.append(memory)
                outcome = "added"
            self._report.count(outcome, memory.text)
            for repeat in group[1:]:
                self._report.count("skipped" if key in refused else "unchanged", repeat.text)
        return fresh

    def _grouped(
        self, said: list[Memory], stored: dict[str, Memory], imported: dict[str, Memory], missing: list[str]
    ) -> dict[str, list[Memory]]:
        """By the id under which it is or will be stored, each statement as the files have it, its own file first.

        So a rule that moves to another file keeps its memory, and one that stands in two files has only one.
        """
        holders = {
            statement(imported[m.id]): m
            for m in sorted(
                stored.values(), key=lambda m: (m.status_code not in _MAY_RETURN, m.status == "active")
            )
        }
        groups: dict[str, list[Memory]] = defaultdict(list)
        for memory in said:
            own, holder = stored.get(memory.id), holders.setdefault(statement(memory), memory)
            # Two decision records are two decisions, even in the same words.
            is_other_record = memory.kind == "decision" and holder.origin not in (memory.origin, *missing)
            keeps_own = (own and own.status_code not in _MAY_RETURN) or is_other_record
            groups[memory.id if keeps_own else holder.id].append(memory)
        for key in groups.keys() & stored.keys():
            own_file = stored[key].origin
            first = [memory for memory in groups[key] if memory.origin == own_file]
            groups[key] = first + [memory for memory in groups[key] if memory.origin != own_file]
        return dict(groups)

    def _purged(self, tx: Transaction, new: list[Memory], before: list[Memory]) -> set[str]:
        """A purged rule is known only by a hash of its text, so it is tried under the files' former headings too."""
        said = {headings_of(m.text) for memories in self.said.values() for m in memories.values()}
        leads = dict.fromkeys(headings_of(memory.text) for memory in reversed(before))
        former = [lead for lead in leads if lead not in said][:_FORMER_HEADINGS]
        texts = ((self._project, m.id, [m.text, *(f"{lead} {own_words(m)}" for lead in former)]) for m in new)
        return tx.tombstones.purged(texts) if new else set()

    def _successor(self, tx: Transaction, memory: Memory) -> str | None:
        wanted, folder = self._successors[memory.id], (memory.origin or "").rpartition("/")[0]
        if isinstance(wanted, Path):
            origin: str | None = self._origin(wanted)
        else:
            numbered = re.compile(rf"{re.escape(folder)}/(?i:adr[-_]?)?0*{wanted}\D[^/]*")
            known = [*filter(self.said.get, self.said), *tx.memories.origins(self._project)]
            origin = next(filter(numbered.fullmatch, known), None)
        if origin in self.said:
            return next(iter(self.said[origin]), None)
        stored = tx.memories.having("origin", [origin or ""], [self._project])
        return stored[-1].id if stored else None

    def _tell(self, what: What, old: Memory, new: Memory | None = None) -> None:
        if new or self._news_of is None or old.origin in self._news_of:
            news = News(what, name_of((new or old).origin), old.id, new.id if new else "")
            self._news.append(news)
            self._report.notices.append(news.sentence(old, new))

    def _update(self, tx: Transaction, old: Memory, new: Memory, action: str = "updated") -> Memory:
        new = replace(new, updated_at=self._importer.cause.at)
        self._importer.update(tx, old, new, action)
        return new

    def _remove(self, tx: Transaction, old: Memory, *, is_edited: bool) -> None:
        """Archive a memory that no file says in any form, unless the user made it a rule of their own."""
        if old.pinned or old.guards or is_edited or self._was_chosen(tx, old):
            self._tell("kept", old)
        else:
            self._update(tx, old, archived(old, "removed_from_file"), "archived")
            self._report.count("archived", old.text)
            if old.origin in self._gone:
                self._gone.remove(old.origin)
                self._tell("gone", old)

    def _replace_wording(
        self, tx: Transaction, old: Memory, imported: Memory, new: Memory, own: Memory | None
    ) -> None:
        """Put a rule's new wording in for the old. `own` is that wording's memory, if it has been stored before.

        If the user's choices cannot pass to it, the old rule stays in force beside it, and they choose in review.
        """
        if own:
            new = self._update(tx, own, _as_said(own, new))
        else:
            self._importer.add(tx, [new])
        if new.status != "active" and self._was_chosen(tx, old):
            self._tell("kept", old)
            return
        if (heir := carried(old, imported, new)) is None:
            if not self._importer.dry_run:
                tx.reviews.ask([question(self._core, "conflict", old, new)], self._importer.cause.run)
            self._tell("kept_beside", old, new)
            return
        self._update(tx, old, superseded(old, "changed_in_file", new.id), "replaced")
        # This is a change of its own, so that the history tells the user's choices from the file's words.
        if heir != new:
            self._update(tx, new, heir, "edited")
        if old.pinned or old.guards:
            self._tell("reworded", old, new)

    def _was_chosen(self, tx: Transaction, memory: Memory) -> bool:
        """Whether the user retired another memory for this one, or for an earlier wording of it.

        If a file then ended this one, neither would hold.
        """
        wordings, seen = [memory.id], {memory.id}
        while wordings:
            earlier = tx.memories.having("replaced_by", wordings, self._core.spaces)
            if any(each.status_code == "replaced" for each in earlier):
                return True
            wordings = [m.id for m in earlier if m.status_code == "changed_in_file" and m.id not in seen]
            seen.update(wordings)
        return False

    def _refresh(self, tx: Transaction, old: Memory, said: Memory, missing: list[str]) -> str:
        """Update a stored memory that a file says again. Returns the outcome to count."""
        file_ends_it = old.status == "active" and said.status != "active"
        if file_ends_it and (old.pinned or old.guards or self._was_chosen(tx, old)):
            self._tell("kept", old)
            return "skipped"
        if old.status == "active" and old.origin not in self.said and old.origin not in missing:
            said = replace(said, origin=old.origin, source=old.source)  # Its own file was not read.
        if self._importer.unasked and (old.pinned or old.guards):  # It is back in a file.
            file_notices.withdraw(self._core, News("kept", name_of(old.origin), old.id))
        new = _as_said(old, said)
        # An inserted line moves all below it. Unasked, that is not worth a change to each of them.
        is_only_shifted = self._importer.unasked and replace(new, source=old.source) == old
        if new != old and not is_only_shifted:
            self._update(tx, old, new)
        if new.origin != old.origin and (old.pinned or old.guards):
            self._tell("moved", old, new)
        if old.status_code in _MAY_RETURN:
            return "added"
        return "unchanged" if with_status_of(old, said) == old and new.origin == old.origin else "changed"


def _was_retired_in_store(memory: Memory) -> bool:
    """Whether the user or upkeep retired it, and not its file or an undo."""
    return memory.status != "active" and memory.status_code not in (*_MAY_RETURN, "ended_by_record")


def _as_said(old: Memory, said: Memory) -> Memory:
    """The stored memory, with the status and the place that its file gives it."""
    tags = old.tags if set(old.tags) == set(said.tags) else said.tags
    return replace(with_status_of(old, said), source=said.source, origin=said.origin, tags=tags, stale=None)
