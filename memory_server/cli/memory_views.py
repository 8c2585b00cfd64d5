"""How memories are printed: many in a table, or one whole."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from memory_server.cli import output, terminal
from memory_server.episode import Excerpt
from memory_server.memory import TIME_FIELDS, Memory
from memory_server.render.compact import compact
from memory_server.render.entries import HEADINGS, age, gist, limits, pointer, quotation, states
from memory_server.render.past import excerpts_text
from memory_server.text.escape import indented, one_line, visible
from memory_server.text.times import day_or_minute

if TYPE_CHECKING:
    from memory_server.memories.browse import Shown

_HEADING_WIDTH = 16
#: Bold words, but not the stars of a glob. Code is matched so that it is passed over.
_BOLD = re.compile(r"`[^`]{1,500}`|(?<![\w*/\\])\*\*(?P<words>[\w`\[][^*]{0,300})(?<![\s/])\*\*(?![\w*/])")
#: On a terminal a state takes one character, which a line under the table explains.
_MARKS = {
    "pinned": "p",
    "guard": "g",
    "asks": "a",
    "limited": "l",
    "muted": "m",
    "global": "G",
    "shared": "s",
    "repository": "r",
    "stale": "?",
    "conflict": "!",
    "damaged": "d",
    "expired": "e",
    "superseded": ">",
    "archived": "x",
}
#: The fields that only `show --json` prints.
_INTERNAL = ("handoff", "refers_to", "origin", "status_code")
#: On a terminal these are in the heading or the body, or say nothing to a person.
_NOT_LISTED = (
    "muted",
    "id",
    "kind",
    "text",
    "why",
    "error",
    "fix",
    "status",
    "scope",
    "pinned",
    "shared",
    "project",
    "created_at",
    "fades_from",
    "effective_salience",
)
#: The fields whose changes a memory's history does not spell out.
_ROUTINE_CHANGES = (
    "updated_at",
    "last_used_at",
    "fades_from",
    "status",
    "status_code",
    "status_reason",
    "replaced_by",
    "refers_to",
    "shared",
)
_LABEL_WIDTH = 19


def memory_table(
    memories: Sequence[Memory], now: datetime, wanted: Collection[str] = (), projects: Mapping[str, str] = {}
) -> None:
    """Print one line for each memory. With `wanted` terms, the line is the part of it that has them.

    `projects` gives, by id, the names for a further column.
    """
    if not output.on_terminal():
        output.table(["ID", "KIND", "SAL.", "AGE", "STATE", "TEXT"], [_piped_row(m, now) for m in memories])
        return
    rows, used = [], set()
    for memory in memories:
        words = [*states(memory, now), "limited"] if limits(memory) else states(memory, now)
        used.update(words)
        marks = "".join(_MARKS[word] for word in words)
        rows.append(
            [
                memory.id,
                *([projects[memory.id]] if projects else []),
                memory.kind,
                output.ago(memory.created_at, now),
                marks,
                line_of(memory, whole=bool(wanted)),
            ]
        )
    output.table(
        ["ID", *(["PROJECT"] if projects else []), "KIND", "AGE", "", "TEXT"],
        rows,
        optional=["AGE"],
        wanted=wanted,
    )
    if used:
        output.prose(
            "\n" + "  ".join(f"{mark} {word}" for word, mark in _MARKS.items() if word in used), "dim"
        )


def line_of(memory: Memory, *, whole: bool = False) -> str:
    """The text for a memory's line on a terminal. With `whole`, its other parts follow."""
    text = gist(memory)
    # The headings that open an imported rule would fill the line, and be the same on many.
    if memory.rule_file and memory.kind != "decision" and (headings := HEADINGS.match(text)):
        nearest = headings[0].rstrip().removesuffix(":").rpartition(" > ")[2]
        text = f"{one_line(nearest, _HEADING_WIDTH)}: {text[headings.end() :]}"
    others = [f"{name}: {compact(value)}" for name, value in memory.parts[1:] if whole]
    return _BOLD.sub(lambda found: found["words"] or found[0], " · ".join([text, *others]))


def _piped_row(memory: Memory, now: datetime) -> list[str]:
    text = memory.text + (f" ({', '.join(where)})" if (where := limits(memory)) else "")
    salience, age = f"{memory.effective_salience:.2f}", output.ago(memory.created_at, now)
    return [memory.id, memory.kind, salience, age, ",".join(states(memory, now)), text]


def print_memory(shown: "Shown", sources: Sequence[Excerpt], now: datetime) -> None:
    """Print a memory with the episodes that it was taken from, its replacements and its history."""
    memory = shown.memory
    values = memory.to_json() | {
        "conflicts": list(memory.conflicts),
        "from_repository": memory.from_repository,
        "muted": memory.muted,
        "quote": quotation(memory),
    }
    values = {name: value for name, value in values.items() if value and name not in _INTERNAL}
    if output.on_terminal():
        _lay_out(memory, values, now)
    else:
        for name, value in values.items():
            text = "yes" if name == "shared" else _as_text(name, value)
            output.say(f"{name:<{_LABEL_WIDTH}}" + indented(text).replace("\n  ", "\n" + " " * _LABEL_WIDTH))
    if sources:
        output.prose(excerpts_text("\nTaken from (`memserver show ID` gives the whole episode)", sources))
    if shown.chain:
        output.prose("\nChain of replacements", "bold")
        output.prose("\n".join(pointer(other, now) for other in shown.chain))
    output.prose("\nHistory", "bold")
    rows = [
        (output.when(c.at, now), c.run, c.author or "", c.action, _describe_change(c.reason, c.changes))
        for c in shown.history
    ]
    output.table(
        [output.when_header(), "RUN", "WHO", "WHAT", ""], rows, optional=["WHO"], whole=range(len(rows))
    )


def _as_text(name: str, value: object) -> str:
    if name in TIME_FIELDS:
        return day_or_minute(str(value))
    if value is True:
        return "yes"
    return ", ".join(value) if isinstance(value, list) else str(value)


def _lay_out(memory: Memory, values: dict[str, Any], now: datetime) -> None:
    about = " · ".join([memory.kind, *states(memory, now), age(memory.created_at, now)])
    heading = terminal.styled("").append(visible(memory.id), "bold blue").append(f"  {about}\n")
    terminal.show(heading, terminal.UserMarkdown(memory.text))
    for name in ("why", "error", "fix"):
        if text := values.get(name):
            output.prose(f"\n{name.capitalize()}", "bold")
            terminal.show(terminal.Prose(text) if name == "error" else terminal.UserMarkdown(text))
    faded = memory.effective_salience
    if faded is not None and round(faded, 2) != round(memory.salience, 2):
        values["salience"] = f"{memory.salience:g}, now {faded:.2f}"
    if memory.updated_at == memory.created_at:
        values.pop("updated_at", None)
    rows = []
    for name, value in values.items():
        if name in ("updated_at", "last_used_at"):
            rows.append((name.removesuffix("_at").replace("_", " "), age(value, now)))
        elif name not in _NOT_LISTED:
            # These may hold commas themselves, so each has a line.
            listed = value if name == "rejected" or name.startswith("forbid_") else [_as_text(name, value)]
            rows += [("" if n else name.replace("_", " "), item) for n, item in enumerate(listed)]
    output.say()
    output.labelled(rows)


def _describe_change(reason: str | None, changes: dict[str, list[Any]]) -> str:
    """One line of a memory's history: the reason, and each field that a person would care about."""
    edits = [
        f"{name}: {_brief(name, old)} → {_brief(name, new)}"
        for name, (old, new) in changes.items()
        if name not in _ROUTINE_CHANGES
    ]
    return "; ".join([one_line(reason, 200), *edits] if reason else edits)


def _brief(name: str, value: object) -> str:
    if value is False:
        return "no"
    return "none" if value in (None, []) else one_line(_as_text(name, value), 120)
