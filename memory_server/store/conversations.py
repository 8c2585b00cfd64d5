"""The conversations that hooks have followed, with their state and their records.

A record says when a hook heard a turn or gave an answer. Its text is a row of `turns`, which the record shares with
the conversation's episode and with the records of its forks. A turn that is in no episode is not indexed, so no search
finds it, and it is deleted with its last record.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from memory_server.episode import NO_EPISODE, TURN_KINDS
from memory_server.memory import parse_time, size
from memory_server.store.database import ROWS_PER_FETCH
from memory_server.store.past_tables import conversations, episodes, records, turns
from memory_server.store.queries.base import Queries, unindexed
from memory_server.text.speech.speakers import SPEAKERS, Speaker

#: The occasion of a record that a fork took over from its parent.
BEFORE_FORK = "before fork"
_RECORDS_WITH_TEXT = records.join(turns, turns.c.seq == records.c.turn)
_CONVERSATION = sa.select(conversations).where(conversations.c.id == sa.bindparam("id"))
_IS_SCHEDULED = sa.select(
    sa.exists().where(sa.cast(conversations.c.schedules, sa.Text).contains(sa.bindparam("entry")))
)
_ADD = conversations.insert()
_CHANGE = conversations.update().where(conversations.c.id == sa.bindparam("key"))
_in_episode = turns.alias("in_episode")
#: For a conversation, each turn that only its records hold, with the turn of its episode that has the same text.
_DUPLICATES = (
    sa.select(turns.c.seq, sa.func.max(_in_episode.c.seq))
    .select_from(_RECORDS_WITH_TEXT.join(_in_episode, _in_episode.c.text == turns.c.text))
    .where(records.c.conversation == sa.bindparam("id"), records.c.kind.in_(TURN_KINDS))
    .where(unindexed(turns.c.episode) == NO_EPISODE)
    .where(_in_episode.c.episode.in_(sa.select(episodes.c.id).where(episodes.c.origin == sa.bindparam("id"))))
    .group_by(turns.c.seq)
)


@dataclass(kw_only=True)
class StoredConversation:
    """What hooks keep of a conversation between its events."""

    id: str
    #: The clone that it was held in. Empty if it was held in no project.
    writer: str = ""
    client: str = ""
    #: When it was last active.
    at: str = ""
    #: The id of the changes that were last written, so that none are written twice.
    last_write: str = ""
    #: An entry from `schedule_entry` for each prompt that the agent has scheduled.
    schedules: list[str] = field(default_factory=list)
    #: See conversation/state.py.
    state: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Record:
    """One thing that a hook heard or said."""

    conversation: str
    at: str
    #: One of the kinds in `text.speakers`.
    kind: str
    occasion: str
    text: str
    speaker: Speaker
    #: The bytes of the text as it was said. A purge may shorten the text later, and leaves this. 0 until it is stored.
    size: int = 0
    #: Under `restored`, `fixes`, `quoted` and `brought`, the ids that the text gives in that role. Under `moment`, a key
    #: that a denial or a fix shares with the records of its commands. Under `rules`, those that stopped a command.
    about: dict[str, Any] = field(default_factory=dict)
    #: 0 until it is stored.
    seq: int = 0


@dataclass(frozen=True)
class Overview:
    """A conversation as a list shows it: its first prompt, and how much the hooks added."""

    id: str
    client: str
    at: str
    opening: str
    injections: int
    denials: int
    summaries: int
    #: Of all that the hooks told the agent.
    bytes: int
    writer: str


class StoredText(NamedTuple):
    """A turn as `purge` needs it, whether an episode holds it, or records, or both."""

    seq: int
    episode: str
    kind: str
    text: str
    fix: str | None
    #: The clones of its episode and of its records, if it has them.
    episode_writer: str | None
    records_writer: str | None
    records: int


def schedule_entry(prompt: str, folder: str, *, durable: bool) -> str:
    """What stands for a scheduled prompt, given the digests of its text and of its folder."""
    return f"{prompt} {folder}{' durable' * durable}"


def _select_records(text: sa.ColumnElement[str]) -> sa.Select[Any, Any, Any, Any, Any, Any, Any, Any]:
    c = records.c
    return sa.select(c.conversation, c.at, c.kind, c.occasion, text, c.size, c.about, c.seq)


def _record(conversation: str, at: str, kind: str, occasion: str, text: str, *rest: Any) -> Record:
    return Record(conversation, at, kind, occasion, text, SPEAKERS[kind], *rest)


class Conversations(Queries):
    """The caller redacts what it writes here."""

    # Reading.

    def get(self, conversation: str) -> StoredConversation | None:
        """The conversation with this id, if it is recorded."""
        row = self._execute(_CONVERSATION, {"id": conversation}).mappings().first()
        return StoredConversation(**row) if row else None

    def of(self, writers: Sequence[str] | None) -> list[StoredConversation]:
        """The conversations of these writers, or with None of all."""
        wanted = sa.true() if writers is None else self._among(conversations.c.writer, writers)
        return [
            StoredConversation(**row)
            for row in self._execute(sa.select(conversations).where(wanted)).mappings()
        ]

    def is_scheduled(self, entry: str) -> bool:
        """Whether any conversation has a schedule that starts with this entry."""
        return bool(self._execute(_IS_SCHEDULED, {"entry": entry}).scalar())

    def records(self, conversation: str) -> list[Record]:
        """A conversation's records in order. What a fork took over comes first."""
        c = records.c
        query = (
            _select_records(turns.c.text)
            .select_from(_RECORDS_WITH_TEXT)
            .where(c.conversation == conversation)
            .order_by(c.occasion != BEFORE_FORK, c.seq)
        )
        return [_record(*row) for row in self._execute(query)]

    def records_since(self, writers: Sequence[str], since: str, kinds: Sequence[str]) -> list[Record]:
        """These writers' records of these kinds from this time on, in order of time and without their texts."""
        c = records.c
        query = (
            _select_records(sa.literal(""))
            .select_from(records.join(conversations, conversations.c.id == c.conversation))
            .where(c.at >= since, c.kind.in_(kinds), self._among(conversations.c.writer, writers))
            .order_by(c.at, c.seq)
        )
        return [_record(*row) for row in self._execute(query)]

    def count(self, writers: Sequence[str], since: str) -> int:
        """How many of these writers' conversations were active from this time on."""
        wanted = self._among(conversations.c.writer, writers), conversations.c.at >= since
        return int(self._execute(sa.select(sa.func.count()).where(*wanted)).scalar_one())

    def writers(self) -> list[str]:
        """Every clone that has a recorded conversation."""
        return self._column(sa.select(conversations.c.writer).distinct())

    def overviews(
        self, writers: Sequence[str], limit: int | None = None, offset: int = 0, starting: str = ""
    ) -> list[Overview]:
        """The conversations of these writers whose ids start so, the most recently active first."""
        c, kind = conversations.c, records.c.kind

        def of_its_records(value: sa.ColumnElement[Any], *kinds: str) -> sa.Select[Any]:
            query = sa.select(value).select_from(_RECORDS_WITH_TEXT)
            return query.where(records.c.conversation == c.id, kind.in_(kinds))

        first = of_its_records(turns.c.text, "prompt").order_by(records.c.seq).limit(1)
        opening = sa.func.coalesce(first.scalar_subquery(), "")
        counts = [of_its_records(sa.func.count(), name) for name in ("injection", "denial", "summary")]
        told = sa.cast(sa.func.coalesce(sa.func.sum(records.c.size), 0), sa.BigInteger)
        counts.append(of_its_records(told, "injection", "denial"))
        query = (
            sa.select(c.id, c.client, c.at, opening, *(each.scalar_subquery() for each in counts), c.writer)
            .where(self._among(c.writer, writers), c.id.startswith(starting, autoescape=True))
            .order_by(c.at.desc(), c.id)
            .limit(limit)
            .offset(offset)
        )
        return [Overview(*row) for row in self._execute(query)]

    def times(self) -> list[str]:
        """When each conversation was last active."""
        return self._column(sa.select(conversations.c.at))

    def texts(self, after_seq: int = 0, also: Collection[int] = ()) -> Iterator[StoredText]:
        """Every project's turns after this seq, and `also` those with these seqs."""
        c, own = turns.c, records.c.turn == turns.c.seq
        recorded_by = sa.select(conversations.c.writer).where(
            own, conversations.c.id == records.c.conversation
        )
        writers = episodes.c.writer, recorded_by.limit(1).scalar_subquery()
        count = sa.select(sa.func.count()).select_from(records).where(own).scalar_subquery()
        query = (
            sa.select(c.seq, c.episode, c.kind, c.text, c.fix, *writers, count)
            .select_from(turns.outerjoin(episodes, episodes.c.id == c.episode))
            .where((c.seq > after_seq) | self._among(c.seq, also))
        )
        return map(StoredText._make, self._execute(query.execution_options(yield_per=ROWS_PER_FETCH)))

    # Writing.

    def save(self, conversation: StoredConversation) -> None:
        """Add a conversation, or replace what is kept of it."""
        if not self._execute(_CHANGE, vars(conversation) | {"key": conversation.id}).rowcount:
            self._execute(_ADD, vars(conversation))

    def add(self, new: Sequence[Record]) -> None:
        """Append records. Each gets a turn of its own, unless it is a fork's copy of a record that is stored."""
        if not new:
            return
        last_seq = self._execute(sa.select(sa.func.max(turns.c.seq))).scalar() or 0
        turn_rows, record_rows = list[dict[str, Any]](), []
        for record in new:
            seq = self._turn_of_original(record) if record.occasion == BEFORE_FORK else None
            if seq is None:
                seq = last_seq + len(turn_rows) + 1
                said = {"kind": record.kind, "at": parse_time(record.at).timestamp(), "text": record.text}
                turn_rows.append({"seq": seq, "episode": NO_EPISODE, "fingerprint": "", **said})
            row = {
                name: getattr(record, name) for name in ("conversation", "at", "kind", "occasion", "about")
            }
            record_rows.append(row | {"turn": seq, "size": record.size or size(record.text)})
        self._insert(turns, turn_rows)
        self._insert(records, record_rows)

    def _turn_of_original(self, copy: Record) -> int | None:
        query = sa.select(turns.c.seq).select_from(_RECORDS_WITH_TEXT).limit(1)
        return self._execute(query.where(records.c.at == copy.at, turns.c.text == copy.text)).scalar()

    def share_turns(self, conversation: str) -> None:
        """Where the conversation's episode has the text of one of its records, keep only the episode's turn."""
        for duplicate, kept in self._execute(_DUPLICATES, {"id": conversation}).all():
            self._execute(records.update().where(records.c.turn == duplicate).values(turn=kept))
            self._execute(turns.delete().where(turns.c.seq == duplicate))

    def rewrite(self, seq: int, text: str) -> None:
        """Replace the text of a turn that is in no episode."""
        self._execute(turns.update().where(turns.c.seq == seq).values(text=text))

    def remove(self, conversation: str, at: str, kind: str, occasion: str) -> None:
        """Delete the latest record of this time, kind and occasion."""
        latest = sa.select(sa.func.max(records.c.seq)).filter_by(
            conversation=conversation, at=at, kind=kind, occasion=occasion
        )
        self._delete_records(records.c.seq == self._execute(latest).scalar())

    def take_back(self, conversation: str, seqs: Collection[int]) -> None:
        """Delete a conversation's records of these turns."""
        self._delete_records((records.c.conversation == conversation) & self._among(records.c.turn, seqs))

    def erase_records(self, conversation: str) -> None:
        """Delete a conversation's records, and its forks' records of what was said in it."""
        other = records.alias().c
        said_in_it = sa.select(other.turn).where(
            other.conversation == conversation, other.occasion != BEFORE_FORK
        )
        self._delete_records((records.c.conversation == conversation) | records.c.turn.in_(said_in_it))

    def erase_calls_stopped_by(self, rules: set[str]) -> None:
        """Delete the records of the commands that one of these rules stopped, since they spell out its pattern."""
        calls = self._execute(sa.select(records.c.seq, records.c.about).where(records.c.kind == "call"))
        seqs = [seq for seq, about in calls if rules.intersection(about.get("rules", ()))]
        self._delete_records(self._among(records.c.seq, seqs))

    def erase_idle(self, since: str) -> int:
        """Delete the conversations that were last active before this time, with their records. Returns how many."""
        is_idle = conversations.c.at < since
        self._delete_records(records.c.conversation.in_(sa.select(conversations.c.id).where(is_idle)))
        return self._execute(conversations.delete().where(is_idle)).rowcount

    def _delete_records(self, condition: sa.ColumnElement[bool]) -> None:
        seqs = self._column(records.delete().where(condition).returning(records.c.turn))
        is_unused = (unindexed(turns.c.episode) == NO_EPISODE) & ~sa.exists().where(
            records.c.turn == turns.c.seq
        )
        self._execute(turns.delete().where(self._among(turns.c.seq, seqs), is_unused))
