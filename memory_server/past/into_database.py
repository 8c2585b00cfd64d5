"""Moving what past.db and learned.db hold into the database, once `past_in_database` is on.

The files are emptied last, and merging adds nothing twice, so an interrupted move is simply done again.
"""

from dataclasses import dataclass, replace
from functools import cache

from filelock import FileLock, Timeout

from memory_server.core import Core
from memory_server.episode import PURGED, links_in
from memory_server.errors import StoreError
from memory_server.memories.accepting import is_automatic
from memory_server.memory import Memory
from memory_server.past import carrying
from memory_server.past.admission import PURGED_UNTIL
from memory_server.past.learning import READING_SINCE
from memory_server.past.transcripts import forget_checkpoints
from memory_server.store import Store, Transaction
from memory_server.store.episodes import EpisodeFilter
from memory_server.store.past import PastStore, PastTransaction, move_in
from memory_server.store.past_rows import PastRows
from memory_server.system.files import private_folder
from memory_server.text.sameness import fingerprint

#: The entry in past.db's `meta` that says that it has been emptied into a database.
_MOVED = "moved to the database"
_END_OF_TIME = "9999"


def was_moved(past: PastStore) -> bool:
    """Whether this file's contents were once moved to a database."""
    if not past.database.exists():
        return False
    with past.read() as tx:
        return tx.meta.get(_MOVED) is not None


@dataclass
class LeftHere:
    """This machine's two files. A client that runs without the setting may fill them again."""

    past: PastStore
    learned: Store
    _was_empty: bool = False

    def move(self, core: Core, *, wait: bool) -> None:
        """Move all into the core's past and learned store. Without `wait`, once in a process, unless another is at it."""
        if self._was_empty and not wait:
            return
        try:
            if self._holds_anything():
                lock = FileLock(private_folder(self.past.home) / "moving.lock")
                with lock.acquire(blocking=wait):
                    self._move(core)
        except Timeout:
            return
        except StoreError as error:
            raise StoreError(f"This machine's past is not in the database yet. {error}") from error
        self._was_empty = True

    def note_purges(self, past: PastStore) -> None:
        """Copy the marks of the database's purges, or `learn` would undo them once the setting is off."""
        with past.read() as there, self.past.write(durable=True) as here:
            rows = PastRows(past.database, there.connection)
            for row in rows.purged(None):
                here.bookmarks.mark_purged(row["writer"], [row["digest"]])
            for row in rows.bookmarks(None):
                if row["name"] == PURGED_UNTIL:
                    here.bookmarks.set(row["writer"], PURGED_UNTIL, row["value"])

    def close(self) -> None:
        """Close the idle connections."""
        self.past.close()
        self.learned.database.close()

    def _holds_anything(self) -> bool:
        with self.past.read() as tx:
            if not tx.meta.get(_MOVED) or tx.episodes.writers() or tx.conversations.times():
                return True
        if not self.learned.database.exists():
            return False
        with self.learned.read() as learned:
            return bool(learned.search.partitions())

    def _move(self, core: Core) -> None:
        # The file stays locked, so that nothing is added between copying and emptying it.
        with self.past.write(durable=True) as here:
            records = carrying.records(self.past)
            merged = carrying.merge(core.past, records, cache(core.past.writers_with), core.clock)
            _copy_conversations(here, core.past)
            if self.learned.database.exists():
                _move_learned(self.learned, core, merged)
            everything = here.episodes.find(EpisodeFilter(writers=here.episodes.writers()))
            here.conversations.erase_idle(_END_OF_TIME)
            here.episodes.erase([episode.id for episode in everything])
            # What was purged stays so if the setting is turned off, and all else can then be learned again.
            here.bookmarks.clear(but=PURGED_UNTIL)
            here.meta.set(_MOVED, "yes")
        forget_checkpoints(self.past.home)
        self.past.scrub()


def _copy_conversations(here: PastTransaction, past: PastStore) -> None:
    """Copy what hooks keep, so that a running conversation goes on as it was."""
    for conversation in here.conversations.of(None):
        with past.write() as tx:
            known = tx.conversations.get(conversation.id)
            if not (known and known.writer == PURGED):
                move_in(tx, conversation, here.conversations.records(conversation.id))
    if since := here.meta.get(READING_SINCE):
        with past.write() as tx:
            tx.meta.set(past.of_this_machine(READING_SINCE), since)


def _relinked(memory: Memory, merged: carrying.Merged) -> Memory:
    """The memory with the ids that its episodes have in the database, and no quotation from a purged one."""
    if not (links := links_in(memory.source)):
        return memory
    renamed = ", ".join(merged.renamed.get(key, key) for key in links)
    source = (memory.source or "").removesuffix(", ".join(links)) + renamed
    return replace(memory, source=source, quote=None if links[0] in merged.purged else memory.quote)


def _is_touched(tx: Transaction, memory: Memory) -> bool:
    """Whether the user has edited, restored, forgotten or undone a learned memory."""
    return memory.status_code in ("forgotten", "undone") or not is_automatic(tx, memory)


def _erase_untouched_twins(tx: Transaction, touched: list[Memory]) -> None:
    """What the user has decided on this machine goes before the copy that another has only learned."""
    same = {(m.project or "", fingerprint(m.text)) for m in touched}
    alike = tx.memories.having("fingerprint", [each for _, each in same], sorted({key for key, _ in same}))
    twins = [m for m in alike if (m.project, fingerprint(m.text)) in same]
    twins += tx.memories.get(m.id for m in touched).values()
    ids = sorted({m.id for m in twins if not _is_touched(tx, m)})
    tx.memories.erase(ids)
    tx.reviews.erase(ids)


def _move_learned(source: Store, core: Core, merged: carrying.Merged) -> None:
    """Move the memories with their history, but for those that another machine has learned too, accepted or purged."""
    with source.write() as here:
        with core.store.read() as shared:
            spaces = sorted({*core.all_spaces(shared), *(each.space for each in here.search.partitions())})
            memories = list(here.memories.each(spaces))
            ids = [memory.id for memory in memories]
            # An accepted memory has left its earlier history here, and a typed rule the answer to it.
            history = [(space, change) for space in spaces for change in here.history.everything([space])]
            questions = here.reviews.in_spaces(spaces, answered=None)
            with_history = {change.memory for _, change in history}
            answered = {*shared.memories.get(with_history), *(q.id for q in questions if q.kind == "typed")}
            left_out = set(shared.memories.get(ids))
            left_out |= shared.tombstones.purged((m.project or "", m.id, [m.text]) for m in memories)
            writers = [member.writer for member in shared.projects.members()]
        for memory in memories:
            links = links_in(memory.source)
            if links and merged.purged.issuperset(links) and is_automatic(here, memory):
                left_out.add(memory.id)
        with core.for_learned.store.write() as tx:
            left_out |= tx.tombstones.purged((m.project or "", m.id, [m.text]) for m in memories)
            _erase_untouched_twins(tx, [m for m in memories if m.id not in left_out and _is_touched(here, m)])
            left_out |= tx.memories.get(ids).keys()
            alike = tx.memories.having("fingerprint", [fingerprint(m.text) for m in memories], spaces)
            known = {(m.project, fingerprint(m.text)) for m in alike}
            left_out |= {m.id for m in memories if (m.project, fingerprint(m.text)) in known}
            new = {m.id: _relinked(m, merged) for m in memories if m.id not in left_out}
            tx.memories.add(list(new.values()), core.cause(), None)
            known_runs = {change.run for change in tx.history.of_memories(answered)}
            tx.history.add(
                (space, change)
                for space, change in history
                if change.memory in new or (change.memory in answered and change.run not in known_runs)
            )
            for run in here.history.runs(spaces):
                tx.history.add_run(run)
            tx.reviews.ask(q for q in questions if q.first in new or q.kind == "typed")
            for writer in writers:
                tx.projects.set_writer(new.keys() & here.projects.written_in(writer), writer)
            tx.days.add((space, day) for space in spaces for day in here.days.of(space))
            tx.tombstones.add_digests(here.tombstones.digests())
        here.memories.erase(ids)
        here.history.erase(list(with_history))
        here.reviews.erase(ids)
        here.index.compact()
    source.database.scrub()
