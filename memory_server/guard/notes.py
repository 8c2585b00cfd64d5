"""What the guard notes between calls. It is in small files, so that no decision waits for a database."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from memory_server.errors import BadFile
from memory_server.memory import digest
from memory_server.system.files import save_json
from memory_server.system.home import GUARD_FOLDER, GUARD_NOTES_FOLDER, HIDDEN_FOLDER
from memory_server.system.repository import common_dir_of, git_dir_of, read_small

_MAX_TOLD = 200
#: Among the hashes of private words, this line says that the transcript has been read for earlier ones.
TRANSCRIPT_READ = "read"


def read_note(path: Path) -> dict[str, Any]:
    """The file's object, which is empty if the file is missing or damaged."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def write_note(path: Path, values: dict[str, Any]) -> None:
    """Write the note if possible. Losing one at worst repeats a denial or a message."""
    with suppress(OSError, BadFile):
        save_json(path, values, durable=False)


class ConversationNotes:
    """Where one conversation works, which rules have denied a call in it, and which messages the user has had."""

    def __init__(self, home: Path, conversation: str) -> None:
        self._path = home / GUARD_NOTES_FOLDER / digest(conversation)
        self._is_kept = bool(conversation)

    def _list(self, name: str) -> list[str]:
        return list(read_note(self._path).get(name, []))

    def _set(self, **lists: Iterable[str]) -> None:
        noted = read_note(self._path)
        changed = noted | {name: list(dict.fromkeys(items)) for name, items in lists.items()}
        if self._is_kept and changed != noted:
            write_note(self._path, changed)

    def roots(self) -> list[Path]:
        """The root of the conversation's project when a hook last looked, and then that of its main worktree."""
        return list(map(Path, self._list("roots")))

    def works_in(self, root: Path) -> None:
        """Note the root, so that its rules can be found if it is deleted."""
        if self.roots()[:1] != [root]:
            git_dir = git_dir_of(root)
            self._set(roots=[str(root), str(common_dir_of(git_dir).parent if git_dir else root)])

    def whereabouts(self) -> tuple[str, str]:
        """The root that the user has moved the conversation to, and another that its agent is in. Either may be empty."""
        return "".join(self._list("moved")), "".join(self._list("visiting"))

    def note_whereabouts(self, moved_to: str, visiting: str) -> None:
        """Note what `whereabouts` gives."""
        if (moved_to, visiting) != self.whereabouts():
            self._set(moved=[moved_to], visiting=[visiting])

    def stopped(self, ids: list[str]) -> None:
        """Note that these rules have just stopped a call, and that the user has typed nothing since."""
        self._set(
            stopped=[*self._list("stopped"), *ids], heard=[k for k in self._list("heard") if k not in ids]
        )

    def user_spoke(self) -> None:
        """Note that the user has typed something. The words themselves are never taken as consent."""
        if stopped := self._list("stopped"):
            self._set(stopped=[], heard=[*self._list("heard"), *stopped])

    def heard(self) -> set[str]:
        """The ids of the rules since whose last denial the user has typed."""
        return set(self._list("heard"))

    def untold(self, messages: Iterable[str]) -> list[str]:
        """The messages that the user has not yet seen in this conversation. This marks them as seen."""
        told = self._list("told") if (messages := list(dict.fromkeys(messages))) else []
        if new := [message for message in messages if digest(message) not in told]:
            self._set(told=[*told, *map(digest, new)][-_MAX_TOLD:])
        return new


class Decision(NamedTuple):
    """A denial or a question of the guard that is not yet in the conversation's records."""

    conversation: str
    client: str
    agent: str
    project: str | None
    writer: str | None
    at: str
    #: The next three are the fields of its record.
    kind: str
    occasion: str
    text: str
    #: Equal for two deliveries of one event.
    delivery: str
    rules: list[str]
    route: str = ""
    #: The command that was stopped, as the past would keep it.
    command: str = ""


def hidden_file(home: Path, conversation: str) -> Path:
    """The file with the hashes of a conversation's private words. See conversation/hiding.py."""
    return home / HIDDEN_FOLDER / digest(conversation)


def may_hide_words(home: Path, conversation: str, *, has_transcript: bool) -> bool:
    """Whether the conversation has private words or secrets, or a transcript that was not yet searched for them."""
    lines = read_small(hidden_file(home, conversation)).splitlines()
    return any(":" in line for line in lines) or (has_transcript and TRANSCRIPT_READ not in lines)


def _unrecorded(home: Path) -> Path:
    return home / GUARD_FOLDER / "unrecorded"


def leave_for_the_records(home: Path, decision: Decision) -> None:
    """Keep the decision for the next process that opens the store."""
    write_note(_unrecorded(home) / digest(decision, os.getpid()), decision._asdict())


def unrecorded_files(home: Path) -> list[Path]:
    """The files of the decisions that are waiting."""
    try:
        return [
            _unrecorded(home) / name for name in os.listdir(_unrecorded(home)) if not name.startswith(".")
        ]
    except OSError:
        return []
