"""The episodes of the past, with their turns and files. Every text is redacted here, as it is written."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from memory_server.episode import NO_EPISODE, TURN_SPEAKERS, Episode, EpisodeKind, Turn
from memory_server.store import past_tables
from memory_server.store.queries.base import Queries, among, unindexed
from memory_server.store.queries.documents import DocumentIndex
from memory_server.text.escape import storable
from memory_server.text.secrets.redact import redact
from memory_server.text.terms import terms

_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
#: As git abbreviates one. Fewer digits would be met by chance.
SHORTEST_HASH = 7
#: So many of a commit's paths count among its keywords.
_PATHS_AS_TERMS = 8
#: Enough episodes to show that the start of an id is ambiguous.
_MAX_MATCHES = 6
#: Bookmark prefix, before a conversation's id. The value says who prompted in it.
PROMPTED_BY, SCRIPT, PERSON = "prompted by ", "script", "person"

_episodes, _turns, _files = past_tables.episodes, past_tables.turns, past_tables.files
_reverts = _episodes.alias("reverts")
_REVERTED_BY = sa.select(_reverts.c.id).where(
    _reverts.c.reverts == _episodes.c.commit_hash, unindexed(_reverts.c.writer) == _episodes.c.writer
)
#: Each row has the fields of an `Episode`, or of a `Turn`, in order.
_EPISODES = sa.select(_episodes, _REVERTED_BY.limit(1).scalar_subquery())
_TURNS = sa.select(_turns)
_EPISODES_BY_ID = _EPISODES.where(among(_episodes.c.id, "ids"))
_TURNS_OF_EPISODE = _TURNS.where(_turns.c.episode == sa.bindparam("episode")).order_by(
    _turns.c.at, _turns.c.seq
)
_WRITER_OF_TURN = sa.select(_episodes.c.writer).where(_episodes.c.id == _turns.c.episode).scalar_subquery()
_LATEST_FIRST = _turns.c.at.desc(), _turns.c.seq.desc()


@dataclass(frozen=True, kw_only=True)
class EpisodeFilter:
    """Which episodes a query is about. An episode must meet every condition."""

    writers: Sequence[str]
    #: In a search of several projects, the name of each writer's.
    project_names: Mapping[str, str] = field(default_factory=dict)
    kinds: Sequence[EpisodeKind] = ("conversation", "commit")
    #: In seconds since 1970. The episode has a turn from `since` on and before `until`.
    since: float = -math.inf
    until: float = math.inf
    branch: str | None = None
    #: It changed one of these files. None for no condition.
    paths: Sequence[str] | None = None
    #: One of its turns holds this text.
    mentions: str | None = None
    #: It is a revert, or was reverted.
    failed_attempts: bool = False
    #: It is no conversation that a script or a timer ran.
    attended: bool = False

    def named(self, episode: Episode) -> Episode:
        """The episode with its project's name, if several projects are searched."""
        name = self.project_names.get(episode.writer)
        return replace(episode, project_name=name) if name else episode

    @property
    def narrow(self) -> bool:
        """Whether the filter asks for more than a project and a kind."""
        return self != EpisodeFilter(writers=self.writers, kinds=self.kinds)

    @property
    def spaces(self) -> list[str]:
        """The spaces of the search indexes that hold these episodes' turns."""
        return [space_of(writer, kind) for writer in self.writers for kind in self.kinds]


def space_of(writer: str, kind: EpisodeKind) -> str:
    """Commits have partitions of their own, so that many of them cannot crowd out the conversations."""
    return f"{writer}:{kind}"


def _episode(row: Sequence[Any]) -> Episode:
    """A row has every field but the last, `project_name`."""
    return Episode(**dict(zip(Episode.__slots__[:-1], row, strict=True)))


def _turn(row: Sequence[Any]) -> Turn:
    """Spelt out, since a search reads hundreds."""
    seq, episode, kind, at, branch, row_id, mark, text, fix = row
    return Turn(
        seq=seq,
        episode=episode,
        kind=kind,
        at=at,
        branch=branch,
        row_id=row_id,
        fingerprint=mark,
        text=text,
        fix=fix,
    )


def _row(item: Episode | Turn, table: sa.Table) -> dict[str, Any]:
    """The values to insert. The database chooses a turn's seq."""
    return {column.name: getattr(item, column.name) for column in table.columns if column.name != "seq"}


def _starts_with(column: sa.ColumnElement[str], prefix: str) -> sa.ColumnElement[bool]:
    """Unlike LIKE, a range can use the column's index."""
    return (column >= prefix) & (column < prefix + chr(sys.maxunicode))


def _cleaned(text: str | None) -> str | None:
    return text and redact(storable(text))


def _terms_of(turn: Turn, paths: Sequence[str]) -> list[str]:
    """With its month and year, which questions often name."""
    day = datetime.fromtimestamp(turn.at)
    return terms(" ".join([turn.text, *paths[:_PATHS_AS_TERMS], _MONTHS[day.month - 1], str(day.year)]))


class Episodes(Queries):
    # Reading.

    def _episodes(self, query: sa.Executable, **values: Any) -> list[Episode]:
        return [_episode(row) for row in self._execute(query, values).all()]

    def _turns(self, query: sa.Executable, **values: Any) -> list[Turn]:
        return [_turn(row) for row in self._execute(query, values).all()]

    def _of_writers(self, writers: Sequence[str]) -> sa.ColumnElement[bool]:
        """For a query that has a better index than that of the writers."""
        return self._among(unindexed(_episodes.c.writer), writers)

    def get(self, ids: Iterable[str]) -> dict[str, Episode]:
        """Those of these episodes that exist, by id."""
        return {each.id: each for each in self._episodes(_EPISODES_BY_ID, ids=list(ids))}

    def by_origin(self, writers: Sequence[str], origins: Iterable[str]) -> dict[str, Episode]:
        """The episodes that were made from these conversations or commits, by origin."""
        query = _EPISODES.where(self._among(_episodes.c.origin, origins), self._of_writers(writers))
        return {episode.origin: episode for episode in self._episodes(query)}

    def opening_with(self, writers: Sequence[str], fingerprint: str, not_of_client: str) -> list[Episode]:
        """The conversations of other clients whose first turn has this fingerprint."""
        c, turn = _episodes.c, _turns.c
        opens = sa.exists().where(
            turn.episode == c.id, turn.at == c.started_at, turn.fingerprint == fingerprint
        )
        is_others = self._among(c.writer, writers), c.kind == "conversation", c.client != not_of_client
        return self._episodes(_EPISODES.where(*is_others, opens))

    def by_commit(self, writers: Sequence[str], commit_hash: str) -> list[Episode]:
        """The episode of this commit, if there is one."""
        query = _EPISODES.where(_episodes.c.commit_hash == commit_hash, self._of_writers(writers))
        return self._episodes(query.limit(1))

    def commits_of(self, writer: str) -> list[tuple[str, str, str | None]]:
        """The hash, the id and the branch of each commit that was read in this clone."""
        c = _episodes.c
        query = sa.select(c.commit_hash, c.id, c.branch).filter_by(writer=writer, kind="commit")
        return [(row.commit_hash, row.id, row.branch) for row in self._execute(query)]

    def starting_with(self, writers: Sequence[str], prefix: str) -> list[Episode]:
        """A few episodes whose id, conversation's id or commit's hash starts with the prefix."""
        c = _episodes.c
        by_origin = _starts_with(c.origin, prefix) & (unindexed(c.kind) == "conversation")
        by_hash = _starts_with(c.commit_hash, prefix.lower()) if len(prefix) >= SHORTEST_HASH else sa.false()
        query = _EPISODES.where(_starts_with(c.id, prefix) | by_origin | by_hash, self._of_writers(writers))
        return self._episodes(query.limit(_MAX_MATCHES))

    def _passing(self, wanted: EpisodeFilter) -> sa.ColumnElement[bool]:
        """The filter as one condition on episodes."""
        c, since, until = _episodes.c, wanted.since, wanted.until
        # A list of files or of reverts is short, and is a better start than all of a project's episodes.
        writer = unindexed(c.writer) if wanted.paths is not None or wanted.failed_attempts else c.writer
        conditions = [self._among(writer, wanted.writers), self._among(c.kind, wanted.kinds)]
        if (since, until) != (-math.inf, math.inf):
            turn = _turns.alias().c
            has_turn = sa.exists().where(turn.episode == c.id, turn.at >= since, turn.at < until)
            conditions += [c.ended_at >= since, c.started_at < until]
            conditions.append((c.started_at >= since) | (c.ended_at < until) | has_turn)
        if wanted.attended:
            mark = past_tables.bookmarks.c
            is_scripts = mark.writer == c.writer, mark.name == PROMPTED_BY + c.origin, mark.value == SCRIPT
            conditions.append(~sa.exists().where(*is_scripts))
        if wanted.branch:
            conditions.append(c.branch == wanted.branch)
        if wanted.paths is not None:
            conditions.append(
                c.id.in_(sa.select(_files.c.episode).where(self._among(_files.c.path, wanted.paths)))
            )
        if wanted.mentions:
            holding = _turns.alias().c
            has_text = holding.text.contains(wanted.mentions, autoescape=True)
            conditions.append(c.id.in_(sa.select(holding.episode).where(has_text)))
        if wanted.failed_attempts:
            is_revert, other = _reverts.c.reverts.is_not(None), _episodes.alias().c
            reverted = sa.select(other.id).where(
                other.commit_hash.in_(sa.select(_reverts.c.reverts).where(is_revert))
            )
            conditions.append(c.id.in_(sa.union(sa.select(_reverts.c.id).where(is_revert), reverted)))
        return sa.and_(*conditions)

    def find(self, wanted: EpisodeFilter, limit: int | None = None, offset: int = 0) -> list[Episode]:
        """The episodes that pass the filter, the latest first."""
        latest = sa.select(_episodes.c.id).where(self._passing(wanted))
        latest = latest.order_by(_episodes.c.ended_at.desc(), sa.column("rowid"))
        ids = self._column(latest.limit(limit or None).offset(offset))
        found = self.get(ids)
        return [found[key] for key in ids]

    def count(self, wanted: EpisodeFilter) -> int:
        """How many episodes pass the filter."""
        return self._count(_episodes, self._passing(wanted))

    def seqs(self, wanted: EpisodeFilter) -> list[int]:
        """The seqs of the turns that pass the filter."""
        c, passing = _turns.c, sa.select(_episodes.c.id).where(self._passing(wanted))
        return self._column(
            sa.select(c.seq).where(c.episode.in_(passing), c.at >= wanted.since, c.at < wanted.until)
        )

    def turns(self, episode: str) -> list[Turn]:
        """An episode's turns, in order."""
        return self._turns(_TURNS_OF_EPISODE, episode=episode)

    def last_turns(self, episode: str, count: int) -> list[Turn]:
        """The end of an episode, in order."""
        return self._turns(_TURNS.where(_turns.c.episode == episode).order_by(*_LATEST_FIRST).limit(count))[
            ::-1
        ]

    def at(self, seqs: Iterable[int]) -> dict[int, Turn]:
        """Those of these turns that exist, by seq."""
        return {turn.seq: turn for turn in self._turns(_TURNS.where(self._among(_turns.c.seq, seqs)))}

    def places(self, seqs: Iterable[int]) -> dict[int, tuple[str, float]]:
        """By seq, the episode and the time of each of these turns. That is quicker to read than their texts."""
        c = _turns.c
        rows = self._execute(sa.select(c.seq, c.episode, c.at).where(self._among(c.seq, seqs))).all()
        return {seq: (key, at) for seq, key, at in rows}

    def in_rows(self, writers: Sequence[str], row_ids: Iterable[str]) -> list[Turn]:
        """The turns that were read from these rows of a transcript, in whichever episode."""
        return self._turns(
            _TURNS.where(self._among(_turns.c.row_id, row_ids), self._among(_WRITER_OF_TURN, writers))
        )

    def _latest_turns(self, writers: Sequence[str], kinds: Sequence[str], limit: int) -> list[Turn]:
        c = _episodes.c
        latest = sa.select(c.id).where(self._among(c.writer, writers), c.kind == "conversation")
        latest = latest.order_by(c.ended_at.desc()).limit(limit)
        query = _TURNS.where(_turns.c.episode.in_(latest), self._among(unindexed(_turns.c.kind), kinds))
        return self._turns(query.order_by(*_LATEST_FIRST).limit(limit))

    def users_turns(self, writers: Sequence[str], limit: int) -> list[Turn]:
        """What the user said, the latest first."""
        kinds = [kind for kind, speaker in TURN_SPEAKERS.items() if speaker == "user"]
        return self._latest_turns(writers, kinds, limit)

    def failures(self, writers: Sequence[str], limit: int) -> list[Turn]:
        """The commands that failed, the latest first."""
        return self._latest_turns(writers, ["failure"], limit)

    def versions(self, writers: Sequence[str]) -> dict[str, str]:
        """By the id of each conversation, a text that changes whenever its turns do."""
        turns, episodes = past_tables.turns.c, past_tables.episodes.c
        query = sa.select(turns.episode, sa.func.count(), sa.func.max(turns.seq)).group_by(turns.episode)
        own = sa.select(episodes.id).where(
            self._among(episodes.writer, writers), episodes.kind == "conversation"
        )
        return {
            key: f"{count} {last}" for key, count, last in self._execute(query.where(turns.episode.in_(own)))
        }

    def with_fix(self, writers: Sequence[str], limit: int) -> list[Turn]:
        """The turns that cured a failure, the latest first."""
        c = _turns.c
        query = _TURNS.where(c.fix.is_not(None), c.fix != "", self._among(_WRITER_OF_TURN, writers))
        return self._turns(query.order_by(c.at.desc()).limit(limit))

    def count_failing(self, writers: Sequence[str]) -> int:
        """In how many conversations a command failed."""
        failing = sa.select(unindexed(_turns.c.episode)).where(
            _turns.c.kind == "failure", self._among(_WRITER_OF_TURN, writers)
        )
        return self._count(failing.distinct().subquery())

    def files(self, episode: str) -> tuple[str, ...]:
        """The files that an episode changed, in the order in which it first did."""
        return tuple(
            self._column(
                sa.select(_files.c.path).where(_files.c.episode == episode).order_by(sa.column("rowid"))
            )
        )

    def paths(self, prefix: str = "") -> list[str]:
        """Every changed file's path that starts with the prefix, in any project."""
        return self._column(sa.select(_files.c.path).where(_starts_with(_files.c.path, prefix)).distinct())

    def paths_named(self, names: Iterable[str]) -> list[str]:
        """The changed files that have one of these names in lower case, in any project."""
        return self._column(sa.select(_files.c.path).where(self._among(_files.c.name, names)).distinct())

    def writers(self) -> list[str]:
        """Every clone that has an episode."""
        return list(self._execute(sa.select(past_tables.episodes.c.writer).distinct()).scalars())

    def times_of_use(self) -> list[float]:
        """When each episode was learned or last recalled."""
        return list(self._execute(sa.select(past_tables.episodes.c.used_at).distinct()).scalars())

    def unused_since(self, moment: float) -> list[str]:
        """The ids of the episodes that were neither learned nor recalled since then."""
        c = past_tables.episodes.c
        return list(self._execute(sa.select(c.id).where(c.used_at < moment)).scalars())

    # Writing.

    @property
    def _index(self) -> DocumentIndex:
        return DocumentIndex(self._database, self._connection)

    def add(self, episode: Episode) -> None:
        """Store an episode, as yet without turns."""
        cleaned = replace(episode, branch=_cleaned(episode.branch), author=_cleaned(episode.author))
        self._insert(_episodes, [_row(cleaned, _episodes)])

    def add_turns(self, episode: Episode, turns: Sequence[Turn], paths: Sequence[str] = ()) -> None:
        """Store and index turns. The `paths` count among their keywords."""
        documents, place = {}, (space_of(episode.writer, episode.kind), False)
        for given in turns:
            turn = replace(
                given, episode=episode.id, text=redact(storable(given.text)), branch=_cleaned(given.branch)
            )
            seq = self._execute(_turns.insert(), _row(turn, _turns)).inserted_primary_key[0]  # type: ignore[index]
            documents[seq] = place, _terms_of(turn, paths)
        self._index.add_documents(documents)

    def add_files(self, episode: str, paths: Iterable[str]) -> None:
        """Note files that the episode changed."""
        cleaned = (redact(storable(path)) for path in paths)
        rows = [
            {"episode": episode, "path": path, "name": path.rpartition("/")[2].lower()} for path in cleaned
        ]
        self._insert_or_skip(_files, rows)

    def remove_files(self, episode: str, paths: Iterable[str]) -> None:
        """The reverse of `add_files`."""
        cleaned = [redact(storable(path)) for path in paths]
        self._execute(_files.delete().where(_files.c.episode == episode, self._among(_files.c.path, cleaned)))

    def confirm(self, seq: int, read: Turn) -> None:
        """Give a turn that a hook recorded the row and the time that the transcript has for it."""
        fix = sa.func.coalesce(_turns.c.fix, read.fix)
        self._execute(
            _turns.update().where(_turns.c.seq == seq).values(row_id=read.row_id, at=read.at, fix=fix)
        )

    def refresh(self, episode: str, now: float) -> None:
        """After a change to its turns, bring an episode's times and branch up to date. An empty one goes."""
        if last := self.last_turns(episode, 1):
            start = sa.select(sa.func.min(_turns.c.at)).where(_turns.c.episode == episode).scalar_subquery()
            values = {"used_at": now, "started_at": start, "ended_at": last[0].at, "branch": last[0].branch}
            self._execute(_episodes.update().where(_episodes.c.id == episode).values(values))
        else:
            self.erase([episode])

    def set_branch(self, episode: str, branch: str | None) -> None:
        """Change the branch of an episode and of all its turns."""
        self._execute(_episodes.update().filter_by(id=episode).values(branch=branch and redact(branch)))
        self._execute(_turns.update().filter_by(episode=episode).values(branch=branch and redact(branch)))

    def set_reverts(self, commit_hash: str, reverts: str | None) -> None:
        """Change what this commit counts as a revert of."""
        self._execute(
            _episodes.update().where(_episodes.c.commit_hash == commit_hash).values(reverts=reverts)
        )

    def touch(self, ids: Iterable[str], now: float) -> None:
        """Note that these episodes were recalled."""
        self._execute(_episodes.update().where(self._among(_episodes.c.id, ids)).values(used_at=now))

    def remove_turns(self, seqs: Sequence[int]) -> None:
        """Take turns out of their episodes and the indexes. One that has a record stays as long as that does."""
        if seqs:
            self._index.remove(seqs)
            chosen, has_record = (
                self._among(_turns.c.seq, seqs),
                sa.exists().where(past_tables.records.c.turn == _turns.c.seq),
            )
            self._execute(_turns.delete().where(chosen, ~has_record))
            self._execute(_turns.update().where(chosen).values(episode=NO_EPISODE, row_id=None, branch=None))

    def rewrite(self, turn: Turn, text: str) -> None:
        """Replace a turn's text, and index it again."""
        episode = self.get([turn.episode])[turn.episode]
        self._index.remove([turn.seq])
        turns = past_tables.turns
        self._execute(turns.update().where(turns.c.seq == turn.seq).values(text=text, fix=""))
        paths = self.files(episode.id) if episode.kind == "commit" else ()
        place = space_of(episode.writer, episode.kind), False
        self._index.add_documents({turn.seq: (place, _terms_of(replace(turn, text=text), paths))})

    def erase(self, ids: Sequence[str]) -> None:
        """Delete episodes with all that belongs to them."""
        self.remove_turns(self._column(sa.select(_turns.c.seq).where(self._among(_turns.c.episode, ids))))
        self._execute(_files.delete().where(self._among(_files.c.episode, ids)))
        self._execute(_episodes.delete().where(self._among(_episodes.c.id, ids)))


class Bookmarks(Queries):
    """For each clone, how far its transcripts and commits have been read, and what must not be read again."""

    def of(self, writers: Sequence[str], names: Iterable[str]) -> list[tuple[str, str]]:
        """The name and the value of each such bookmark that any of these clones has."""
        c = past_tables.bookmarks.c
        query = sa.select(c.name, c.value).where(self._among(c.writer, writers), self._among(c.name, names))
        return [(name, value) for name, value in self._execute(query)]

    def values(self, writers: Sequence[str], name: str) -> list[str]:
        """The values that these clones have under one name."""
        return [value for _, value in self.of(writers, [name])]

    def starting(self, start: str) -> dict[str, str]:
        """By name, the values of all clones' bookmarks whose names start so."""
        c = past_tables.bookmarks.c
        return dict(self._execute(sa.select(c.name, c.value).where(_starts_with(c.name, start))).all())

    def drop(self, name: str) -> None:
        """Delete every clone's bookmark of this name."""
        self._execute(past_tables.bookmarks.delete().where(past_tables.bookmarks.c.name == name))

    def drop_starting(self, writers: Sequence[str], start: str) -> None:
        """Delete these clones' bookmarks whose names start so."""
        c = past_tables.bookmarks.c
        self._execute(
            past_tables.bookmarks.delete().where(self._among(c.writer, writers), _starts_with(c.name, start))
        )

    def set(self, writer: str, name: str, value: str) -> None:
        """Store a bookmark, in place of an earlier one of that name."""
        self._insert_or_replace(past_tables.bookmarks, {"writer": writer, "name": name, "value": value})

    def purged(self, writers: Sequence[str], digests: Iterable[str]) -> frozenset[str]:
        """Those of the digests that stand for something purged."""
        c = past_tables.purged.c
        query = sa.select(c.digest).where(self._among(c.writer, writers), self._among(c.digest, digests))
        return frozenset(self._column(query))

    def mark_purged(self, writer: str, digests: Iterable[str]) -> None:
        """Keep what these digests stand for from being learned again."""
        self._insert_or_skip(past_tables.purged, [{"writer": writer, "digest": each} for each in digests])

    def clear(self, but: str) -> None:
        """Delete all bookmarks but those of one name."""
        self._execute(past_tables.bookmarks.delete().where(past_tables.bookmarks.c.name != but))

    def take_over(self, other: Bookmarks) -> None:
        """Add the bookmarks and the purges of another past, where this one has none of its own."""
        for table in (past_tables.bookmarks, past_tables.purged):
            self._insert_or_skip(table, [dict(row) for row in other._execute(sa.select(table)).mappings()])
