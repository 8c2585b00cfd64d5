"""The groups of commands, and the arguments and options that several commands share."""

import io
import sys
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any

import typer

from memory_server.inputs import Draft
from memory_server.memory import MAX_TEXT
from memory_server.system.files import text_stream
from memory_server.text.lists import split_items, typed_lists


class Group(StrEnum):
    """The headings under which `memserver --help` lists the commands, in its order."""

    EVERYDAY = "Every day"
    SET_UP = "Set up"
    REMEMBER = "Work as the agent does"
    BROWSE = "Browse and change"
    OVERRULE = "Overrule"
    BRING_IN = "Bring in and share"
    INSPECT = "Inspect"
    MAINTAIN = "Maintain"
    FOR_CLIENTS = "Run by clients"


def examples(*lines: str) -> str:
    """The end of a command's help. Each line holds the arguments of one example."""
    # \b tells Typer not to wrap the paragraph.
    return "\b\nExamples:" + "".join(f"\n  memserver {line}" for line in lines)


def option(*names: str, show_default: bool = False, **more: Any) -> Any:
    """A command's option, whose default is left out of --help unless asked for."""
    return typer.Option(*names, show_default=show_default, **more)


Project = Annotated[str | None, option("--project", metavar="DIR", help="The project's folder.")]
Json = Annotated[bool, option("--json", help="Print one JSON value.")]
DryRun = Annotated[bool, option("--dry-run", help="Say what would happen, and change nothing.")]
Yes = Annotated[bool, option("--yes", "-y", help="Do not ask.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="An id, or the start of it.")]
Run = Annotated[str | None, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
Kind = Annotated[
    str | None, option("--kind", "-k", metavar="KIND", help="decision, constraint, failure, note or handoff.")
]
Tags = Annotated[list[str] | None, option("--tag", metavar="TAG", help="A label. Repeat, or use commas.")]
Paths = Annotated[list[str] | None, option("--path", metavar="GLOB", help="A file or glob. Repeatable.")]
Since = Annotated[str | None, option("--since", metavar="WHEN", help="A date, or words such as yesterday.")]
Until = Annotated[str | None, option("--until", metavar="WHEN", help="The same. That day is included.")]


# The options that set a memory's fields, for `remember` and `edit`.
Why = Annotated[str | None, option("--why", metavar="TEXT", help="The reason.")]
Salience = Annotated[str | None, option("--salience", metavar="0..1", help="The cost of forgetting it.")]
Pinned = Annotated[bool | None, option("--pinned/--no-pinned", "--pin/--unpin", help="In every briefing.")]
Rejected = Annotated[
    list[str] | None, option("--rejected", metavar="TEXT", help="An alternative turned down. Repeatable.")
]
Error = Annotated[str | None, option("--error", metavar="TEXT", help="What the failure printed.")]
Fix = Annotated[str | None, option("--fix", metavar="TEXT", help="What worked.")]
ForbidCommands = Annotated[
    list[str] | None,
    option("--forbid-command", metavar="COMMAND", help="Deny this command."),
]
ForbidPaths = Annotated[
    list[str] | None,
    option("--forbid-path", metavar="GLOB", help="Deny edits under this glob."),
]
ForbidContent = Annotated[
    list[str] | None, option("--forbid-content", metavar="TEXT", help="Deny adding this literal text.")
]
Ask = Annotated[bool | None, option("--ask/--no-ask", help="The guard asks you, in place of denying.")]
OnlyOn = Annotated[
    list[str] | None, option("--only-on", metavar="BRANCH", help="Only on this branch or glob. Repeatable.")
]
Commands = Annotated[
    list[str] | None, option("--command", metavar="CMD", help="Show it before this command runs. Repeatable.")
]
OnlyIn = Annotated[
    list[str] | None, option("--only-in", metavar="DIR", help="Only in this folder. Repeatable.")
]
Scope = Annotated[
    str | None, option("--scope", metavar="SCOPE", help="project, or global for all your projects.")
]
ExpiresAt = Annotated[str | None, option("--expires-at", metavar="DATE", help="When it ends.")]


def split_commas(given: list[str] | None) -> list[str] | None:
    """The items of a repeatable option, whose values may each hold several with commas between them."""
    return None if given is None else [item for value in given for item in split_items(value[:MAX_TEXT])]


def from_stdin(text: str) -> str:
    """The text, or standard input if the text is a lone dash."""
    if text != "-":
        return text
    return text_stream(io.BytesIO(sys.stdin.buffer.read(1_000_000))).read().rstrip("\n")


def given_fields(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that are fields and were given."""
    return typed_lists(
        {name: value for name in Draft.model_fields if (value := arguments.get(name)) is not None}
    )
