"""Carrying a past into another: `records` streams it, and `merge` adds what the other lacks."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from memory_server.episode import Episode, Turn
from memory_server.memories.muting import MUTED
from memory_server.memory import new_id
from memory_server.past.admission import PURGED_UNTIL, Admission
from memory_server.past.copies import KEPT_AS
from memory_server.past.keeping import PROVIDERS
from memory_server.store.episodes import PERSON, PROMPTED_BY
from memory_server.store.past import PastStore, PastTransaction
from memory_server.store.past_rows import PastRows

#: Bookmark prefixes, before an episode's id: which of its turns were distilled.
READ_BY = ("distilled ", "handed out ")
#: Bookmark prefix, before the hash of a revert that was itself reverted.
TAKEN_BACK = "taken back "
#: About so many records are written in one transaction, which keeps a hook from waiting long.
_AT_ONCE = 300


@dataclass(frozen=True)
class File:
    """A file that an episode changed."""

    episode: str
    path: str


@dataclass(frozen=True)
class Bookmark:
    writer: str
    name: str
    value: str


@dataclass(frozen=True)
class Purge:
    """The hash of something that was purged."""

    writer: str
    digest: str


Record = Episode | Turn | File | Bookmark | Purge


@dataclass
class Merged:
    #: How many were new.
    episodes: int = 0
    turns: int = 0
    #: By the id that an episode came with, the other id that it has here.
    renamed: dict[str, str] = field(default_factory=dict)
    #: The ids of the episodes that came with turns which were purged here.
    purged: set[str] = field(default_factory=set)


def records(past: PastStore, writers: Sequence[str] | None = None) -> Iterator[Record]:
    """The past of these writers, or of all: each episode with its turns and files, then bookmarks and purges.

    Conversation records and vectors are left out.
    """
    if not past.exists():
        return
    with past.read() as tx:
        rows = PastRows(past.database, tx.connection)
        for episode in rows.episodes(writers):
            yield episode
            yield from (replace(turn, seq=0) for turn in tx.episodes.turns(episode.id))
            yield from (File(episode.id, path) for path in tx.episodes.files(episode.id))
        # Purges come last, since a turn that stayed may have the words and the minute of one that was purged.
        yield from (Bookmark(**row) for row in rows.bookmarks(writers))
        yield from (Purge(**row) for row in rows.purged(writers))


def merge(
    past: PastStore,
    given: Iterable[Record],
    writers_with: Callable[[str], Sequence[str]],
    clock: Callable[[], datetime],
    *,
    user_words: bool = True,
) -> Merged:
    """Add what the past lacks and has not purged. It erases nothing, and is safe to repeat.

    The records are in the order of `records`. `writers_with` gives all writers of a writer's project.
    """
    merged = Merged()
    for batch in _batches(given):
        with past.write() as tx:
            for first, *parts in batch:
                if isinstance(first, Episode):
                    _merge_episode(
                        tx, first, parts, Admission(writers_with(first.writer), clock), merged, user_words
                    )
                elif isinstance(first, Bookmark):
                    _merge_bookmark(tx, first, writers_with(first.writer), merged)
                elif isinstance(first, Purge):
                    tx.bookmarks.mark_purged(first.writer, [first.digest])
    return merged


def purged_at(value: str) -> float:
    """When a whole past was purged, by the value of its bookmark."""
    return float(value.split()[-1])


def _batches(given: Iterable[Record]) -> Iterator[list[list[Record]]]:
    """Lists of groups. A group is an episode with its turns and files, or one other record."""
    batch, size = list[list[Record]](), 0
    for record in given:
        if batch and isinstance(record, Turn | File):
            batch[-1].append(record)
        elif size < _AT_ONCE:
            batch.append([record])
        else:
            yield batch
            batch, size = [[record]], 0
        size += 1
    if batch:
        yield batch


def _merge_episode(
    tx: PastTransaction,
    given: Episode,
    parts: Sequence[Record],
    admission: Admission,
    merged: Merged,
    user_words: bool,
) -> None:
    writers, episode = admission.writers, _stored(tx, given, admission.writers)
    turns = [each for each in parts if isinstance(each, Turn)]
    if episode:
        turns = _lacking(tx, episode, turns, is_copy=episode.origin != given.origin)
    # A fork's transcript repeats rows of its parent. They stay in the episode that has them.
    in_rows = tx.episodes.in_rows(writers, {turn.row_id for turn in turns if turn.row_id})
    held = {(turn.row_id, turn.fingerprint) for turn in in_rows}
    turns = [turn for turn in turns if (turn.row_id, turn.fingerprint) not in held]
    new = admission.turns(tx, given.origin, turns) if turns else []
    if len(new) < len(turns):
        merged.purged.add(given.id)
    if not user_words:
        new = replace(admission, user_words=False).turns(tx, given.origin, new)
    if episode is None:
        if not new:
            return
        # A commit counts as reverted only by a revert of the same writer.
        reverted = tx.episodes.by_commit(writers, given.reverts) if given.reverts else []
        key = new_id() if tx.episodes.get([given.id]) else given.id
        episode = replace(given, id=key, writer=reverted[0].writer if reverted else given.writer)
        tx.episodes.add(episode)
        merged.episodes += 1
    if episode.id != given.id:
        merged.renamed[given.id] = episode.id
    # Files have no times, so it is not known which of them belong to the purged turns.
    paths = [each.path for each in parts if isinstance(each, File) and given.id not in merged.purged]
    tx.episodes.add_turns(episode, new, paths if episode.kind == "commit" else ())
    tx.episodes.add_files(episode.id, paths)
    tx.episodes.refresh(episode.id, max(episode.used_at, given.used_at))
    if given.commit_hash and given.reverts is not None:
        is_taken_back = tx.bookmarks.values(writers, TAKEN_BACK + given.commit_hash)
        tx.episodes.set_reverts(given.commit_hash, None if is_taken_back else given.reverts)
    merged.turns += len(new)


def _stored(tx: PastTransaction, given: Episode, writers: Sequence[str]) -> Episode | None:
    """The project's episode of the same conversation or commit."""
    if given.commit_hash and (found := tx.episodes.by_commit(writers, given.commit_hash)):
        return found[0]
    origin = next(iter(tx.bookmarks.values(writers, KEPT_AS + given.origin)), given.origin)
    return tx.episodes.by_origin(writers, [origin]).get(origin)


def _lacking(tx: PastTransaction, episode: Episode, turns: Sequence[Turn], *, is_copy: bool) -> list[Turn]:
    """The turns that the episode lacks. One that only a hook heard here gets the row that the other side read."""
    own = tx.episodes.turns(episode.id)
    own_places, places = ({(t.row_id, t.fingerprint) for t in side if t.row_id} for side in (own, turns))
    unmatched, rows, lacking = defaultdict[str, list[Turn]](list), set(), []
    for turn in own:
        if (turn.row_id, turn.fingerprint) not in places:
            unmatched[turn.fingerprint].append(turn)
            rows.add((turn.row_id, turn.kind))
    for turn in (each for each in turns if (each.row_id, each.fingerprint) not in own_places):
        # A hook gives a turn no row, or a reply one of its own making. Another client's copy has other rows.
        any_row = is_copy or not turn.row_id or turn.kind == "reply"
        if alike := [each for each in unmatched[turn.fingerprint] if any_row or not each.row_id]:
            same = min(alike, key=lambda each: abs(each.at - turn.at))
            unmatched[turn.fingerprint].remove(same)
            if turn.row_id and not same.row_id:
                tx.episodes.confirm(same.seq, turn)
        elif not turn.row_id or (turn.row_id, turn.kind) not in rows:  # Else it was only redacted otherwise.
            lacking.append(turn)
    return lacking


def _merge_bookmark(tx: PastTransaction, given: Bookmark, writers: Sequence[str], merged: Merged) -> None:
    """One that is about an episode goes to that episode's id and writer here."""
    writer, name, value = given.writer, given.name, given.value
    if prefix := next((each for each in (*READ_BY, PROVIDERS) if name.startswith(each)), None):
        key = name.removeprefix(prefix)
        episode = tx.episodes.get([key := merged.renamed.get(key, key)]).get(key)
        if episode is None or episode.writer not in writers:
            return
        writer, name = episode.writer, prefix + key
    elif name.startswith(MUTED):
        name = MUTED + merged.renamed.get(key := name.removeprefix(MUTED), key)
    elif name.startswith(PROMPTED_BY):
        origin = name.removeprefix(PROMPTED_BY)
        writer = next((each.writer for each in tx.episodes.by_origin(writers, [origin]).values()), writer)
    elif name.startswith(TAKEN_BACK) and tx.episodes.by_commit(writers, name.removeprefix(TAKEN_BACK)):
        tx.episodes.set_reverts(name.removeprefix(TAKEN_BACK), None)
    own = next(iter(tx.bookmarks.values([writer], name)), None)
    if name.startswith(READ_BY):
        # The rest of such a bookmark holds only for the past that it was written in.
        saved = json.loads(own or "{}")
        read = Counter(saved.get("read")) | Counter(json.loads(value)["read"])
        value = json.dumps(saved | {"read": read})
    elif own is not None and name == PURGED_UNTIL:
        value = max(own, value, key=purged_at)
    elif own is not None and name.startswith(PROVIDERS):
        value = json.dumps(json.loads(value) | json.loads(own))
    elif own is not None and not (name.startswith(PROMPTED_BY) and value == PERSON):
        value = own
    if value != own:
        tx.bookmarks.set(writer, name, value)
