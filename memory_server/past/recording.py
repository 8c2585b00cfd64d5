"""Recording a conversation as it goes on: its state, its records, and the turns for its episode.

A hook locks only its own conversation, collects its changes, and writes them in one short transaction. If the past is
busy, damaged or out of reach, the changes wait in a file instead. The conversation's next hook goes on from that file, so nothing
is lost or held up, and whoever can next write to the past takes the file in.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from memory_server.core import Core
from memory_server.episode import Turn
from memory_server.errors import BadFile, Locked, StoreError
from memory_server.memory import digest, new_id, parse_time, stamp
from memory_server.past.admission import WITHOUT_USER_WORDS, Admission
from memory_server.past.keeping import ConversationPart, Keeper
from memory_server.projects.writers import writers_of
from memory_server.store.conversations import BEFORE_FORK, Record, StoredConversation, schedule_entry
from memory_server.store.database import LOCK_SECONDS
from memory_server.store.past import PastStore, PastTransaction
from memory_server.system.clock import has_leapt
from memory_server.system.files import private_folder, save_json
from memory_server.system.home import CONVERSATION_LOCKS_FOLDER, WAITING_FOLDER
from memory_server.text.escape import storable
from memory_server.text.secrets.redact import redact
from memory_server.text.speech.speakers import SPEAKERS

T = TypeVar("T")
Clock = Callable[[], datetime]
#: How long a hook waits for another writer of the past, and how often it tries the lock of its conversation.
_WRITE_SECONDS, _RETRY_SECONDS = 0.1, 0.005
#: A hook and a transcript date the same turn at most so far apart.
_SAME_TURN_SECONDS = 30


@dataclass(frozen=True)
class _HeardPart:
    """What one event adds to an episode, with the clone that it was heard in and all those of its project."""

    writer: str
    #: Empty where they are to be looked up when it is written, since the store may be out of reach until then.
    writers: list[str]
    part: ConversationPart

    def unread(self, tx: PastTransaction, writers: Sequence[str], matched: set[int]) -> ConversationPart:
        """The part without what the hook could not know to be stored: turns that another machine has read in the
        transcript, and commands that had run before. `matched` gains the seqs of the former,
        so that each stands for one turn only.
        """
        episodes = tx.episodes.by_origin(writers, [self.part.origin]).values()
        stored = [turn for episode in episodes for turn in tx.episodes.turns(episode.id)]
        read = [turn for turn in stored if turn.row_id]
        ran = {turn.fingerprint for turn in stored if turn.kind == "ran"}
        left = []
        for turn in self.part.turns:
            alike = (
                each for each in read if each.fingerprint == turn.fingerprint and each.seq not in matched
            )
            if same := next((each for each in alike if abs(each.at - turn.at) <= _SAME_TURN_SECONDS), None):
                matched.add(same.seq)
            elif turn.fingerprint not in ran:
                left.append(turn)
        return replace(self.part, turns=left)


@dataclass
class _Changes:
    """What has yet to be written of one conversation. Every text in it is redacted."""

    conversation: StoredConversation
    id: str = field(default_factory=new_id)
    added: list[Record] = field(default_factory=list)
    #: The time, kind and occasion of each record that goes.
    removed: list[list[str]] = field(default_factory=list)
    parts: list[_HeardPart] = field(default_factory=list)
    #: No stored conversation was found, which may only be because the past could not be read.
    is_new: bool = False
    #: They have been in a file, so some of them may be written already: a commit's answer can get lost.
    has_waited: bool = False

    @property
    def _mark(self) -> str:
        return f"{self.id} {len(self.added)} {len(self.removed)} {len(self.parts)}"

    def are_in(self, stored: StoredConversation | None) -> bool:
        """Whether they were written already. Their file outlasts the commit by a moment, or by a crash."""
        return stored is not None and stored.last_write == self._mark

    def write(self, past: PastStore, tx: PastTransaction, clock: Clock) -> None:
        """Write those that are not written yet."""
        conversation = replace(self.conversation, last_write=self._mark)
        stored = tx.conversations.get(conversation.id) if self.is_new or self.has_waited else None
        added = removed = parts = 0
        if stored and stored.last_write.startswith(f"{self.id} "):
            added, removed, parts = map(int, stored.last_write.split()[1:])
        elif stored and self.is_new:
            conversation.state = stored.state
            conversation.schedules = sorted({*conversation.schedules, *stored.schedules})
        tx.conversations.save(conversation)
        tx.conversations.add(self.added[added:])
        for record in self.removed[removed:]:
            tx.conversations.remove(self.conversation.id, *record)
        matched = set[int]()
        for heard in self.parts[parts:]:
            writers = heard.writers or past.writers_with(heard.writer)
            part = heard.unread(tx, writers, matched) if self.has_waited and not heard.writers else heard.part
            # Hooks record nothing during a pause, so no pauses are applied here. A wrong clock may have misdated them.
            Keeper(heard.writer, Admission(writers, clock)).keep_conversation(tx, part)


_WAITING_FILE = TypeAdapter(_Changes)


def _waiting_in(path: Path) -> _Changes | None:
    """The changes in a file. None if it is missing, or if a power cut has left it unreadable."""
    try:
        return _WAITING_FILE.validate_python(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return None
    except OSError as error:
        raise StoreError(f"{path} cannot be read ({error.strerror}). Check its permissions.") from error


def waiting_turns(past: PastStore, conversation: str) -> list[Turn]:
    """The turns of a conversation that wait on this machine."""
    waiting = _waiting_in(past.home / WAITING_FOLDER / digest(conversation))
    return [turn for heard in waiting.parts for turn in heard.part.turns] if waiting else []


class Recording:
    """One conversation as it is stored, with the changes that are not written yet. `recording` writes them."""

    def __init__(self, past: PastStore, conversation: str) -> None:
        self.past, self.id = past, conversation
        self._file = past.home / WAITING_FOLDER / digest(conversation)
        waiting = _waiting_in(self._file)
        stored = self._read(lambda tx: tx.conversations.get(conversation))
        self._was_waiting = bool(waiting and not waiting.are_in(stored))
        fresh = _Changes(stored or StoredConversation(id=conversation), is_new=stored is None)
        self._changes = waiting if waiting and self._was_waiting else fresh
        self._conversation = self._changes.conversation

    def _read(self, query: Callable[[PastTransaction], T]) -> T | None:
        """A damaged past counts as empty, so that rules are still shown and repeated. Each start tells of the damage."""
        try:
            with self.past.read() as tx:
                return query(tx)
        except Locked:
            raise
        except StoreError:
            return None

    @property
    def state(self) -> dict[str, Any]:
        """A copy of what the hooks have saved about the conversation. Empty for a new one."""
        return dict(json.loads(json.dumps(self._conversation.state)))

    def save(self, state: dict[str, Any]) -> None:
        """Replace the state."""
        self._conversation.state = _redacted_state(state, self._conversation.state)

    def mark_active(self, at: str, client: str, writer: str | None = None) -> None:
        """Count the conversation as active at this time, and if it is known, in this clone."""
        known = self._conversation
        known.at, known.client, known.writer = at, known.client or client, writer or known.writer

    def records(self) -> list[Record]:
        """The records in order. What a fork took over comes first."""
        stored = self._read(lambda tx: tx.conversations.records(self.id)) or []
        return sorted([*stored, *self._changes.added], key=lambda record: record.occasion != BEFORE_FORK)

    def add(self, at: str, kind: str, occasion: str, text: str, size: int = 0, **about: Any) -> None:
        """Append a record. `size` is by default that of the text."""
        record = Record(self.id, at, kind, occasion, _redacted(text), SPEAKERS[kind], size, about)
        self._changes.added.append(record)

    def remove(self, at: str, kind: str, occasion: str) -> None:
        """Delete the latest record of this time, kind and occasion."""
        self._changes.removed.append([at, kind, occasion])

    def add_to_episode(
        self, core: Core, turns: Sequence[Turn], files: Sequence[str], *, scripted: bool
    ) -> None:
        """Keep these turns and edited files in the past of the caller's project."""
        now, checkout = core.clock().timestamp(), core.require_project()[1]
        kept = [
            replace(turn, branch=turn.branch and _redacted(turn.branch))
            for turn in turns
            if core.settings.user_words or turn.kind in WITHOUT_USER_WORDS
        ]
        edits = {_redacted(path): [now] for path in files}
        part = ConversationPart(
            self.id,
            self._conversation.client,
            turns=kept,
            edits={path: [*times] for path, times in edits.items()},
            scripted=scripted,
        )
        writers = [] if core.settings.past_in_database else writers_of(core)
        self._changes.parts.append(_HeardPart(checkout.writer, writers, part))

    def add_schedule(self, prompt: str, folder: str, *, durable: bool) -> None:
        """Note that the agent has scheduled a prompt."""
        entry = schedule_entry(_prompt_digest(prompt), digest(folder), durable=durable)
        self._conversation.schedules = sorted({*self._conversation.schedules, entry})

    def is_scheduled(self, prompt: str, folder: str, *, continues_another: bool) -> bool:
        """Whether an agent scheduled this prompt.

        Outside its own conversation a job fires only in its folder: if it is durable, or after `/clear` or a fork.
        """
        key = _prompt_digest(prompt)
        if any(entry.startswith(key) for entry in self._conversation.schedules):
            return True
        entry = schedule_entry(key, digest(folder), durable=not continues_another)
        return bool(self._read(lambda tx: tx.conversations.is_scheduled(entry)))

    def write(self, clock: Clock) -> None:
        """Write the changes to the past, or else to the waiting file."""
        self._conversation.at = self._conversation.at or stamp(clock())
        if not self._was_waiting:
            # A file that was written already must go before `last_write` changes, or it would be written again.
            _delete(self._file)
        try:
            # If the last hook could not write, parallel ones must not each wait for the past in turn.
            with self.past.write(wait=0 if self._was_waiting else _WRITE_SECONDS) as tx:
                self._changes.write(self.past, tx, clock)
        except StoreError:
            try:
                save_json(self._file, asdict(replace(self._changes, has_waited=True)))
            except (BadFile, OSError) as error:
                raise StoreError(f"The conversation cannot be recorded. {error}") from error
        else:
            _delete(self._file)


def _prompt_digest(prompt: str) -> str:
    return digest("scheduled", prompt.split())


def _redacted(text: str) -> str:
    return redact(storable(text))


def _strings_in(value: Any) -> Iterator[str]:
    """Every string in a JSON-like value, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _strings_in(item)


def _redacted_state(state: dict[str, Any], saved: dict[str, Any]) -> Any:
    """A redacted copy. Each hook changes little, so only the strings that are not in the `saved` state are searched."""
    known = set(_strings_in(saved))

    def redacted(value: Any) -> Any:
        if isinstance(value, dict):
            return {redacted(key): redacted(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(redacted, value))
        return _redacted(value) if isinstance(value, str) and value not in known else value

    return redacted(state)


def _delete(file: Path) -> None:
    with suppress(OSError):
        file.unlink()


def _lock(past: PastStore, name: str, wait: float) -> AbstractContextManager[object]:
    """Take the lock of the conversation whose id has this digest."""
    folder = past.home / CONVERSATION_LOCKS_FOLDER
    try:
        return FileLock(private_folder(folder) / name, mode=0o600).acquire(wait, poll_interval=_RETRY_SECONDS)
    except Timeout as error:
        raise Locked("Another hook is still recording this conversation. Try again.") from error
    except OSError as error:
        raise StoreError(
            f"{folder} cannot be written ({error.strerror}). Check permissions and space."
        ) from error


@contextmanager
def recording(past: PastStore, clock: Clock, conversation: str, wait: float) -> Iterator[Recording]:
    """Open a conversation, after waiting up to `wait` seconds for its other hooks. The changes are kept at the end."""
    past.open()  # This can take longer than the other hooks wait for the lock.
    with _lock(past, digest(conversation), wait):
        opened = Recording(past, conversation)
        yield opened
        opened.write(clock)


@contextmanager
def _writing(core: Core, name: str, wait: float, *, durable: bool) -> Iterator[PastTransaction]:
    file = core.past.home / WAITING_FOLDER / name
    with ExitStack() as held:
        # The past is locked first, so that the conversation's hooks are not kept out during the wait for it.
        with core.past.write(wait=wait, durable=durable) as tx:
            held.enter_context(_lock(core.past, name, wait))
            waiting = _waiting_in(file)
            if waiting and not waiting.are_in(tx.conversations.get(waiting.conversation.id)):
                waiting.write(core.past, tx, core.clock)
            yield tx
        _delete(file)


def between_hooks(core: Core, conversation: str) -> AbstractContextManager[PastTransaction]:
    """A write transaction in which the conversation is up to date, and which none of its hooks can undo."""
    return _writing(core, digest(conversation), LOCK_SECONDS, durable=True)


def take_in_waiting(core: Core, wait: float = _WRITE_SECONDS) -> None:
    """Write what waits in files. Raises `StoreError` if the past is still busy or damaged."""
    for file in () if core.dry_run else (core.past.home / WAITING_FOLDER).glob("[!.]*"):
        with _writing(core, file.name, wait, durable=False):
            pass


def expire(past: PastStore, now: datetime, lifetime: timedelta, wait: float = _WRITE_SECONDS) -> int:
    """Delete the conversations that have lain idle for so long, with their records. Returns how many."""
    if not past.exists():
        return 0
    since = stamp(now - lifetime)
    with past.read() as tx:
        times = tx.conversations.times()
    has_idle_ones = any(at < since for at in times)
    if not has_idle_ones or has_leapt((parse_time(at).timestamp() for at in times), now.timestamp()):
        return 0
    with past.write(wait=wait) as tx:
        return tx.conversations.erase_idle(since)


def recorded_under(core: Core) -> list[str]:
    """The writers under which the conversations of the caller's project are recorded, or else those of no project."""
    return list(projects_by_recorder(core))


def projects_by_recorder(core: Core) -> dict[str, str | None]:
    """The same writers, or in a search of all projects those of all, each with its project.

    The first release recorded no writer, so there the key that the project had at the time stands for it.
    """
    found: dict[str, str | None] = {"": None} if core.searched or core.project is None else {}
    if not core.projects:
        return found
    with core.store.read() as tx:
        members = tx.projects.members()
        present = {member.project for member in members}
        for project in core.projects:
            former = (key for key in tx.projects.former_keys(project) if key not in present)
            keys = [key for key in former if present.intersection(tx.projects.successors(key)) == {project}]
            found |= dict.fromkeys([project, *keys], project)
    found |= {member.writer: member.project for member in members if member.project in core.projects}
    return found | ({core.checkout.writer: core.project} if core.checkout and core.project else {})
