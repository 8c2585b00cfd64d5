"""What a client is, and the one form of its events and our answers. The rest of the package knows only these types."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from memory_server.clients.background import Ending
from memory_server.clients.launcher import Launcher
from memory_server.guard.shell.parse import Call, calls
from memory_server.guard.shell.writes import Write
from memory_server.system import environment
from memory_server.text.json_text import as_object
from memory_server.text.speech.speakers import Passage

Moment = Literal[
    "start",
    "subagent",
    "prompt",
    "before_tool",
    "after_tool",
    "after_batch",
    "reply",
    "before_compact",
    "after_compact",
    "request",
    "summary",
    "loaded",
    "end",
]


@dataclass(frozen=True)
class Rejection:
    """A call whose result may be the user's reason for rejecting it."""

    id: str
    description: str
    reason: Passage


@dataclass(frozen=True, kw_only=True)
class Event:
    """Something that happened in a conversation."""

    client: "Client"
    #: The client's own name for it.
    name: str
    moment: Moment
    conversation: str
    #: A subagent's id. It has a context of its own.
    agent: str = ""
    #: Equal for two deliveries of one event.
    delivery: str = ""
    #: Which of the installed hooks was run. If it is known, only another hook's delivery counts as a second one.
    route: str = ""
    #: The client's id for the turn, where it reports each of the agent's messages. The last one is kept.
    turn: str = ""
    folder: str
    #: The first of the open folders, for a client that may have several. `folder` is the one that the event is in.
    workspace: str = ""
    #: It names no path in any of them, so `folder` is only the first.
    is_unplaced: bool = False
    cwd: Path
    transcript: str = ""
    #: The prompt, the agent's reply, the summary, or the tool's output.
    text: str = ""
    #: What the tool returned, in the client's own form. It is only searched for secrets.
    result: object = None
    failed: bool = False
    #: Why a context starts: startup, resume, clear, compact or fork.
    source: str = ""
    #: The client's id for the tool call.
    call: str = ""
    #: The id of the call that this one is a step of, and which has had an event of its own.
    part_of: str = ""
    command: str = ""
    #: The command's language, and the folder that the tool is told to run it in.
    language: str = "bash"
    command_folder: str = "."
    #: The id of the task that the command goes on as. It has no result yet.
    task: str = ""
    #: A script sent the prompt. It is a prompt in its own conversation, and not the user's words in the past.
    scripted: bool = False
    #: The tasks whose end a prompt announces.
    endings: list[Ending] = field(default_factory=list)
    #: The files that are read, or that the client loaded as instructions.
    reads: list[str] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    #: An MCP tool's bare name.
    tool: str = ""
    #: The tool's full name holds a server's, and not ours.
    names_other_server: bool = False
    #: That tool's arguments; or what a reply must hand back in changed form, such as a subagent's task.
    arguments: dict[str, Any] = field(default_factory=dict)
    #: What a tool's result holds of the conversation: questions and answers, or an accepted plan.
    passages: list[Passage] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    #: A prompt that the call schedules, and whether that outlasts the client's process.
    schedules: str = ""
    durable: bool = False
    #: It starts a subagent.
    delegates: bool = False
    #: The call comes again as another event, at which the user can be asked. This one can only deny it.
    comes_again: bool = False
    #: In this mode, or for this event, the client would put no question to the user.
    unattended: bool = False
    #: The client may drop the answer, so it must not be the only copy of anything.
    may_be_dropped: bool = False

    @property
    def can_ask(self) -> bool:
        """Whether the user would be asked, if the answer said so."""
        return self.client.abilities.can_ask_user and not self.unattended

    @cached_property
    def calls(self) -> list[Call]:
        """The programs that the event's shell command runs."""
        return calls(self.command, self.command_folder, self.language) if self.command else []

    @property
    def is_about_tool(self) -> bool:
        """Whether a tool is about to run, or has run."""
        return self.moment in ("before_tool", "after_tool")

    @property
    def is_frequent(self) -> bool:
        """Whether it comes at each of the agent's steps."""
        return self.is_about_tool or self.moment in ("request", "reply")

    @property
    def occasion(self) -> str:
        """The moment, as a record names it."""
        return self.moment.replace("_", " ") + (" (subagent)" if self.agent else "")


@dataclass(frozen=True)
class Answer:
    """What we say to an event. The client's module puts it in the client's format."""

    #: For the agent: context, or the reason for the decision.
    text: str = ""
    #: Never "allow", which would skip the user's own permission check.
    decision: Literal["deny", "ask"] | None = None
    #: For the user alone.
    notice: str = ""
    #: The text was given before, and is not recorded again.
    is_on_record: bool = False


#: The name that the server is registered under.
SERVER_NAME = "memory-server"
HOOK_TIMEOUT_SECONDS = 5
#: How a rule that `install` writes begins. `import` knows it by these words, so they must not change.
STANDING_RULE_OPENING = "Call the memory-server tool `briefing` before you start a task"
#: What a headless call puts in place of the client's own system prompt.
HEADLESS_SYSTEM_PROMPT = "Answer the request in one message. You have no tools."

JsonObject = dict[str, Any]
#: Runs a command and gives what it printed. It gives nothing when a call is only planned, and will not be made.
OutputOf = Callable[[list[str]], str]


@dataclass(frozen=True, kw_only=True)
class Abilities:
    """What a client can do. Code asks for one of these, and never for a client's name."""

    #: How many bytes of text a hook may give the agent at once. Most clients cut or drop what is over 10,000.
    size_cap: int = 9_600
    #: A hook may answer that the user must confirm a call. Otherwise such a call is denied.
    can_ask_user: bool = False
    #: The user can move a conversation to another folder, and its `project_variable` does not follow.
    can_move: bool = False
    #: When a compacted context is restored: at an event that says so, at the next prompt or tool result, or
    #: in each request to the model from then on.
    restores_at: Literal["event", "next_step", "request"] = "next_step"
    #: The briefing is given at the start. Otherwise it comes with the first prompt.
    briefs_at_start: bool = True
    #: An agent may begin, or turn to another open folder, with no event for that. It is briefed at its next one.
    may_skip_start: bool = False
    #: A subagent's events come as those of a conversation of its own, and do not name its parent.
    hides_parent: bool = False
    #: A hook that cannot be started blocks the prompt or the call.
    failed_hook_blocks: bool = False
    #: What a hook says before compaction reaches the model that writes the summary.
    instructs_summariser: bool = False
    #: What a hook says when a subagent starts reaches that subagent.
    briefs_subagents: bool = False
    #: It shows the user a hook's notice.
    shows_notices: bool = False
    #: What a hook says before a tool call reaches the agent, even if it does not deny the call.
    takes_context_before_tool: bool = False


@dataclass(frozen=True, kw_only=True)
class SettingsFiles:
    """The files that `install` changes. They hold TOML, or JSON with comments. The first two may be one."""

    mcp: Path
    #: For a client with a `hook_script`, the file that holds it.
    hooks: Path
    #: Where `Client.standing_rule` goes, if there is one.
    rule: Path | None = None
    #: The MCP file also holds credentials, so only its owner may read it.
    mcp_is_private: bool = False
    #: The hooks file is named after us, so it goes when its last hook does.
    hooks_are_ours: bool = False
    #: The folder that the client creates while it rewrites one of these files.
    lock: Path | None = None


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
    #: It loads a subfolder's files too, once the agent works there.
    in_subfolders: bool = True
    #: Whether it loads the files that this one names with `@path`.
    follows_imports: Callable[[Path], bool] = lambda path: False
    #: Whether the client also loads this rule file of another client.
    also_loads: Callable[[Path], bool] = lambda path: False
    #: Whether it loads this file of its own only if the agent asks for it.
    on_request: Callable[[Path], bool] = lambda path: False
    #: A regular expression for the paths, from the user's home, of the files that it loads in every project.
    user_pattern: str = ""
    #: It reads no more of a file than so many bytes.
    byte_limit: int | None = None

    def lines_read(self, path: Path) -> float:
        """How many whole lines of a file that it loads the client reads. Infinite if it reads them all."""
        with suppress(OSError):
            if self.byte_limit and path.stat().st_size > self.byte_limit:
                with path.open("rb") as stream:
                    return stream.read(self.byte_limit).count(b"\n")
        return math.inf

    def loads_from_home(self, path: Path) -> bool:
        """Whether this is one of the user's own files, which the client loads in every project."""
        home = environment.user_home().resolve()
        return path.is_relative_to(home) and bool(
            re.fullmatch(self.user_pattern, path.relative_to(home).as_posix())
        )

    def match(self, name: str) -> re.Match[str] | None:
        """Match a path from the project's root. Group 1 is the folder that the rules apply to."""
        return re.fullmatch(rf"(?:(.*?)/)??(?:{self.pattern})", name, re.IGNORECASE)

    def loads(self, path: Path, name: str) -> bool:
        """Whether the client gives the agent this file unasked. `name` is its path from the project's root."""
        found = self.match(name)
        is_below_top = bool(found[1]) if found else "/" in name
        if is_below_top and not self.in_subfolders:
            return False
        return not self.on_request(path) if found else self.also_loads(path)


@dataclass(frozen=True)
class Provider:
    """Who answered in a conversation, as its transcript names them."""

    name: str
    #: Empty where the client can choose a model of this provider by itself.
    model: str = ""


@dataclass(frozen=True, kw_only=True)
class HeadlessCall:
    """How a client answers one prompt with no tools, hooks or MCP servers. The prompt is on stdin, the reply on stdout."""

    words: list[str]
    #: Environment variables to add.
    variables: dict[str, str] = field(default_factory=dict)
    #: Files that must be in its working folder, each with its text.
    files: dict[str, str] = field(default_factory=dict)
    #: For a client that waits out a limit, however long: what it prints on stderr after each failed request.
    retry_mark: str = ""
    #: Folders in which it saves this one conversation. They are deleted afterwards.
    leftovers: tuple[Path, ...] = ()
    #: The command that deletes the conversation, if it is saved among the user's own.
    clean_up: list[str] = field(default_factory=list)


def grouped_hooks(events: Iterable[str], handler: JsonObject) -> JsonObject:
    """Hook settings in the form that Claude Code set: for each event, one group with this handler."""
    return {"hooks": {event: [{"hooks": [handler]}] for event in events}}


class Client(ABC):
    """A program that runs an agent. Subclass this in a module of its own, and list it in registry.py."""

    #: As the user types it, and as records and tags store it.
    name: str
    #: As a sentence names it.
    title: str
    abilities: Abilities
    rule_files: RuleFiles
    #: The commands that start it. `install` finds it by one of these, or by the folder of its settings.
    programs: tuple[str, ...] = ()
    #: The environment variable that names the project's folder. Hooks pass on those ending in _PROJECT_DIR.
    project_variable: str = ""
    #: A variable that lists the open folders with commas, for when no client names the project's.
    workspace_variable: str = ""
    #: The clients whose installed hooks it runs too. Those hooks name the wrong client.
    runs_hooks_of: tuple[str, ...] = ()
    #: On Windows its payloads pass through PowerShell, which may put them in the ANSI code page.
    pipes_through_shell = False
    #: A field that only its events have.
    marker_field: str = ""
    #: Its names for the events at a conversation's start and before a tool call.
    start_event, guard_event = "SessionStart", "PreToolUse"
    #: Its name for the event at a conversation's end. An install may lack it, since idleness shows an end too.
    end_event = "SessionEnd"
    #: What a hook prints when it has nothing to say, or has failed.
    empty_reply: bytes = b""
    #: In its settings, the table of the MCP servers; and in a server's entry, that of the variables.
    servers_key, variables_key = "mcpServers", "env"
    #: The settings that turn our hooks or our server off, each as a dotted path with the value that does so.
    off_switches: tuple[tuple[str, bool], ...] = ()
    #: The text of a rule file that `install` writes.
    standing_rule: str = ""
    #: What the user must approve after an install with hooks: for all projects, and for one.
    user_install_note, project_install_note = "", ""
    #: How the user hands off and starts with an empty context, as the subject of a sentence.
    clean_start: str = "A handoff and then a new conversation"

    def inherits_provider(self) -> bool:
        """Whether this process's environment points it at another server than the user's own settings do."""
        return False

    def headless_call(
        self, folder: Path, output_of: OutputOf, provider: Provider | None
    ) -> HeadlessCall | None:
        """The call that makes it the judge of its own conversations, in this empty folder.

        None if it has no such call, or if the call would not go to `provider`. Without one, it uses its default.
        """
        return None

    @abstractmethod
    def settings_files(self, root: Path | None) -> SettingsFiles:
        """Its files in the project at `root`, or without one for the user."""

    def settings_folder(self) -> Path:
        """The folder that shows that the user has run it."""
        return self.settings_files(None).hooks.parent

    def has_been_run(self) -> bool:
        """Whether its files show that the user has run it."""
        return self.settings_folder().is_dir()

    def plugin_settings(self) -> Path | None:
        """The file in which the user has enabled us as a plugin, if the client has plugins and they have."""
        return None

    def server_arguments(self, *, in_project: bool) -> list[str]:
        """The arguments that it starts `memserver` with."""
        return ["serve"]

    def servers_in(self, config: JsonObject) -> JsonObject:
        """The table of these settings in which our server belongs."""
        return as_object(config.get(self.servers_key))

    def server_entry(self, words: list[str], old: JsonObject) -> JsonObject:
        """The server's entry, without its variables. What the user has added to the `old` one stays."""
        return old | {"type": "stdio", "command": words[0], "args": words[1:]}

    def hook_settings(self, hook: Launcher) -> JsonObject:
        """The content of a hooks file that runs the hook for every event that we use."""
        return {"hooks": {}}

    def hook_script(self, hook: Launcher) -> str:
        """For a client that takes code in place of hook settings: the whole file."""
        return ""

    def recognises(self, payload: JsonObject) -> bool:
        """Whether the payload shows that this client sent it."""
        return bool(self.marker_field) and self.marker_field in payload

    @abstractmethod
    def read_event(self, payload: JsonObject, cwd: str, project_folder: str | None) -> Event | None:
        """The payload as an event, or None if it needs no answer. `cwd` is the hook's working folder."""

    @abstractmethod
    def format_reply(self, event: Event, answer: Answer) -> bytes:
        """What the hook prints to give this answer."""
