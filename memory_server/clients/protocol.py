"""What a client is. The rest of the package knows a client only through these types."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from memory_server.clients.events import Answer, Event
from memory_server.clients.usage import Usage

if TYPE_CHECKING:
    from memory_server.text.speakers import Passage

#: The name that the server is registered under.
SERVER_NAME = "memory-server"
HOOK_TIMEOUT_SECONDS = 5
#: How a rule that `install` writes begins. `import` knows it by these words, so they must not change.
STANDING_RULE_OPENING = "Call the memory-server tool `briefing` before you start a task"

JsonObject = dict[str, Any]
ToolKind = Literal["shell", "read", "write", "search", "other"]


@dataclass(frozen=True, kw_only=True)
class Abilities:
    """What a client can do. Code asks for one of these, and never for a client's name."""

    #: How many bytes of text a hook may give the agent at once.
    size_cap: int
    #: A hook may answer that the user must confirm a call. Otherwise such a call is denied.
    can_ask_user: bool = False
    #: It sends an event after compaction. Otherwise the context is restored at the next prompt or result.
    speaks_after_compaction: bool = False
    #: What a hook says before compaction reaches the model that writes the summary.
    instructs_summariser: bool = False
    #: What a hook says when a subagent starts reaches that subagent.
    briefs_subagents: bool = False
    #: It shows the user a hook's notice.
    shows_notices: bool = False


@dataclass(frozen=True, kw_only=True)
class SettingsFiles:
    """The files that `install` changes. The first two hold JSON, possibly with comments."""

    mcp: Path
    hooks: Path
    #: Where `Client.standing_rule` goes, if there is one.
    rule: Path | None = None
    #: The MCP file also holds credentials, so only its owner may read it.
    mcp_is_private: bool = False


@dataclass(frozen=True, kw_only=True)
class RuleFiles:
    """The rule files that a client loads by itself. Paths count from the folder that the rules apply to."""

    #: A regular expression for their paths.
    pattern: str
    #: Files and folders to look for even if git ignores them.
    files: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    #: Names that count in a subfolder only in exactly this case.
    exact_names: tuple[str, ...] = ()
    #: Whether the client also loads this rule file of another client.
    also_loads: Callable[[Path], bool] = lambda path: False


@dataclass(frozen=True)
class ToolCall:
    """A call, as a transcript shows it."""

    tool: str = ""
    kind: ToolKind = "other"
    #: The command, file or other thing that it acts on.
    target: str = ""
    #: Equal for two reads of the same part of a file.
    part: str = ""


@dataclass(frozen=True, kw_only=True)
class Row:
    """Where a transcript's row stands."""

    #: The same in a fork's copy of the row.
    id: str
    conversation: str = ""
    #: In seconds since 1970.
    at: float | None = None
    branch: str | None = None
    #: The agent's working folder.
    folder: str = ""
    #: A subagent has a context of its own.
    of_subagent: bool = False


class TranscriptListener:
    """Is told what a transcript shows, in order. A subclass overrides what concerns it."""

    def __init__(self) -> None:
        self.usage = Usage()

    def entered(self, row: Row) -> None:
        """What follows is in this row."""

    def said(self, text: str) -> None:
        """The main agent wrote this to the user."""

    def turn_ended(self) -> None:
        """The main agent has stopped, and is about to be prompted again."""

    def skipped_row(self) -> None:
        """A row could not be read."""

    def heard(self, passages: list["Passage"]) -> None:
        """These were said in one turn of the user."""

    def took_turn(self) -> None:
        """The main agent took a turn, which `usage` has counted."""

    def called(self, key: str, call: ToolCall) -> None:
        """The agent called a tool."""

    def returned(self, key: str, text: str, *, failed: bool, rejected: bool) -> None:
        """The call with this key ended. One that the user or the client did not let run is `rejected`, and failed too.

        A command in the background ends when a notification gives its result, with no text, or else never.
        """

    def compacted(self, trigger: str) -> None:
        """The context was compacted."""

    def summarised(self, summary: str) -> None:
        """This summary replaced the context."""

    def injected(self, text: str) -> None:
        """A hook added this to the context."""


class Transcripts(Protocol):
    """Reads a client's transcripts. A module with these names will do."""

    #: Where the user finds them, for messages.
    LOCATION: str

    def find(self, root: Path) -> list[Path]:
        """The transcripts of the project at `root`. Each file's stem is the id of its conversation."""

    def folder_of(self, path: Path) -> str:
        """The folder that the conversation began in, or nothing if the transcript does not say."""

    def beside(self, path: Path) -> list[Path]:
        """The other transcripts of the same project, the latest first."""

    def replay(self, path: Path, listener: TranscriptListener) -> None:
        """Tell the listener all that happened. Raises `BadFile` if this is not the client's transcript."""

    def passages(self, path: Path) -> Iterator["Passage"]:
        """What was said in the user's turns, each passage with its speaker."""

    def row_ids(self, path: Path) -> set[bytes]:
        """The ids of a transcript's rows, which a fork keeps."""

    def catch_up(self, path: str, usage: Usage) -> None:
        """Count the tokens of the rows that were added since the last call."""

    def rejections_since(
        self, path: str, offset: int, doubtful: Collection[str]
    ) -> tuple[list[tuple[str, str, str]], int]:
        """The id, description and user's reason of each call rejected after `offset`; and the next offset.

        The `doubtful` calls are listed if their result is there, with no reason if they were not rejected.
        """


class Client(ABC):
    """A program that runs an agent. Subclass this in a module of its own, and list it in registry.py."""

    #: As the user types it, and as records and tags store it.
    name: str
    #: As a sentence names it.
    title: str
    abilities: Abilities
    rule_files: RuleFiles
    #: The environment variable that names the project's folder. Hooks pass on those ending in _PROJECT_DIR.
    project_variable: str = ""
    #: A variable that lists the open folders with commas, for when no client names the project's.
    workspace_variable: str = ""
    #: The clients whose installed hooks it runs too. Those hooks name the wrong client.
    runs_hooks_of: tuple[str, ...] = ()
    #: A field that only its events have.
    marker_field: str = ""
    #: What a hook prints when it has nothing to say, or has failed.
    empty_reply: bytes = b""
    #: The text of a rule file that `install` writes.
    standing_rule: str = ""
    #: What to tell the user after an install for all projects.
    user_install_note: str = ""
    #: How the user hands off and starts with an empty context, as the subject of a sentence.
    clean_start: str = "A handoff and then a new conversation"

    @property
    def transcripts(self) -> Transcripts | None:
        """None if its transcripts cannot be read. Import the reader here, since the guard does without it."""
        return None

    @abstractmethod
    def settings_files(self, root: Path | None) -> SettingsFiles:
        """Its files in the project at `root`, or without one for the user."""

    def server_arguments(self, *, in_project: bool) -> list[str]:
        """The arguments that it starts `memserver` with."""
        return ["serve"]

    @abstractmethod
    def hook_settings(self, command: str) -> JsonObject:
        """The content of a hooks file that runs `command` for every event that we use."""

    def recognises(self, payload: JsonObject) -> bool:
        """Whether the payload shows that this client sent it."""
        return bool(self.marker_field) and self.marker_field in payload

    @abstractmethod
    def read_event(self, payload: JsonObject, cwd: str, project_folder: str | None) -> Event | None:
        """The payload as an event, or None if it needs no answer. `cwd` is the hook's working folder."""

    @abstractmethod
    def format_reply(self, event: Event, answer: Answer) -> bytes:
        """What the hook prints to give this answer."""
