"""One form of event and of answer, whatever the client."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from memory_server.shell.writes import Write

Moment = Literal[
    "start",
    "subagent",
    "prompt",
    "before_tool",
    "after_tool",
    "before_compact",
    "after_compact",
    "summary",
    "loaded",
]


@dataclass(frozen=True, kw_only=True)
class Event:
    client: Literal["claude-code", "cursor"]
    #: The client's own name for it.
    name: str
    moment: Moment
    conversation: str
    #: A subagent's id. It has a context of its own.
    agent: str = ""
    #: Equal for two deliveries of one event, where the client may deliver twice.
    delivery: str = ""
    folder: str
    cwd: Path
    transcript: str = ""
    #: The prompt, the summary, or the tool's output.
    text: str = ""
    failed: bool = False
    #: The context is the one that the conversation had before.
    resumed: bool = False
    command: str = ""
    #: The file that is read, or that the client loaded as instructions.
    read: str = ""
    writes: list[Write] = field(default_factory=list)
    #: An MCP tool's bare name, and its arguments.
    tool: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    #: For the agent: context, or the reason for the decision.
    text: str = ""
    #: Never "allow", which would skip the user's own permission check.
    decision: Literal["deny", "ask"] | None = None
    #: For the user alone.
    notice: str = ""
