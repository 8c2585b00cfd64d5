"""An episode of the past, and its turns. docs/privacy.md says what is kept of each."""

import json
import re
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

from memory_server.memory import stamp

EpisodeKind = Literal["conversation", "commit"]

#: The speaker of each kind of turn.
TURN_SPEAKERS = {
    "prompt": "user",
    "answer": "user",
    "rejection": "user",  # The reason for rejecting a call or a plan
    "asked": "agent",  # The question or the call that the user then answered or rejected
    "plan": "agent",  # A plan that the user accepted
    "reply": "agent",  # The closing message of a turn
    "failure": "agent",  # A command that failed, with its error
    "retry": "agent",  # The command that was run next and passed, or a later one that was the cure
    "ran": "agent",  # Any other command that did some work and passed, once for each conversation
    "commit": "commit",
}
#: For each kind of passage that an episode keeps, the kind of turn that it becomes.
TURN_KINDS = {"command": "prompt"} | {
    kind: kind for kind in ("prompt", "answer", "rejection", "asked", "plan")
}
#: Stands for the episode of a turn that only a conversation's records hold.
NO_EPISODE = ""
#: Stands where `purge` has taken a text out.
PURGED = "(purged)"

_LINKS = re.compile(r"(?:^learned from|, from episode) ((?:\w{10}(?:, |$))+)")


def linked(source: str, episode: str | None) -> str:
    """A memory's `source` with a link to the episode that it was taken from, if there is one."""
    return f"{source}, from episode {episode}" if episode else source


def links_in(source: str | None) -> list[str]:
    """The ids of the episodes that a memory's `source` names."""
    found = _LINKS.search(source or "")
    return found[1].split(", ") if found else []


def iso_time(seconds: float) -> str:
    """A time of the past in the form that memories' times have."""
    return stamp(datetime.fromtimestamp(seconds, UTC))


@dataclass(frozen=True)
class Fix:
    """A command that failed, and what was run then that passed."""

    command: str
    #: The line that states the error, as it was printed; and the lines of its signature.
    error: str
    lines: tuple[str, ...]
    #: In order. The last one does the failed command's job.
    steps: tuple[str, ...]
    #: What differs from the failed command. Two commands that were fixed in the same way have the same value.
    change: str

    def to_json(self) -> str:
        """The form in which a turn holds it."""
        return json.dumps(astuple(self), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """The reverse of `to_json`."""
        command, error, lines, steps, change = json.loads(text)
        return cls(command, error, tuple(lines), tuple(steps), change)


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """One thing that was said or done, word for word."""

    #: Its number in the search indexes. 0 until it is stored.
    seq: int = 0
    episode: str = ""
    kind: str
    #: In seconds since 1970.
    at: float
    branch: str | None = None
    #: The client's id for its row in the transcript. None while it is known only from a hook's event.
    row_id: str | None = None
    #: A digest by which it is recognised when it arrives again. It stays if `purge` changes the text.
    fingerprint: str
    text: str
    #: If it is a command that cured an earlier failure, that `Fix` as JSON. Empty once `purge` has changed it.
    fix: str | None = None

    @property
    def speaker(self) -> str:
        """The user, the agent or a commit."""
        return TURN_SPEAKERS[self.kind]

    def to_json(self) -> dict[str, Any]:
        """The fields that --json shows."""
        shown = {name: getattr(self, name) for name in ("speaker", "kind", "branch", "text")}
        return {"at": iso_time(self.at), **shown}


@dataclass(frozen=True, slots=True, kw_only=True)
class Episode:
    """An earlier conversation, or a commit."""

    id: str
    #: The clone that it was learned in. It belongs to whichever project that clone is in.
    writer: str
    kind: EpisodeKind
    #: The client's id for the conversation. For a commit, a digest that a rebase does not change.
    origin: str
    started_at: float
    ended_at: float
    #: When it was learned or last recalled.
    used_at: float
    client: str | None = None
    #: The branch of its last turn.
    branch: str | None = None
    author: str | None = None
    commit_hash: str | None = None
    #: In a revert, the hash of the commit that it takes back, or "" if it names none.
    reverts: str | None = None
    #: The id of the episode that reverts this commit. It is looked up, not stored.
    reverted_by: str | None = None
    #: In a search of several projects, the name of its own.
    project_name: str | None = None

    @property
    def failed_attempt(self) -> bool:
        """Whether it is a revert, or a commit that was reverted."""
        return self.reverts is not None or self.reverted_by is not None

    @property
    def is_lone_prompt(self) -> bool:
        """Whether it is a conversation that ended with its first prompt."""
        return self.kind == "conversation" and self.started_at == self.ended_at

    def to_json(self) -> dict[str, Any]:
        """The fields that --json shows."""
        shown = {name: getattr(self, name) for name in ("id", "kind", "client", "branch", "author")}
        return shown | {
            "conversation": self.origin if self.kind == "conversation" else None,
            "commit": self.commit_hash,
            "started_at": iso_time(self.started_at),
            "ended_at": iso_time(self.ended_at),
            "failed_attempt": self.failed_attempt,
            **({"project_name": self.project_name} if self.project_name else {}),
        }


@dataclass(frozen=True)
class Excerpt:
    """An episode with some or all of its turns, in order. A turn that was cut has … at the cut."""

    episode: Episode
    turns: list[Turn]
    #: The files that it changed, where they are asked for.
    files: tuple[str, ...] = ()
    #: How many bytes its text may spend on naming them. None for no limit.
    files_room: int | None = None

    def to_json(self) -> dict[str, Any]:
        """The fields that --json shows."""
        return self.episode.to_json() | {
            "turns": [turn.to_json() for turn in self.turns],
            "files": self.files,
        }
