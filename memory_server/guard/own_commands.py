"""The calls by which an agent could end or weaken a rule, or start a recording that the user stopped. The user is asked about each."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from memory_server.guard.shell.parse import Call
from memory_server.guard.shell.writes import Write
from memory_server.memory import GUARD_FIELDS
from memory_server.text.escape import one_line
from memory_server.text.lists import split_items, typed_lists, whole_items

_OUR_PROGRAMS = ("memserver", "memory_server", "memory-server")
#: The commands that the user is always asked about, each with what it would do.
_ALWAYS = {
    "allow": "let calls through a guard",
    "mute": "mute a memory or an episode, so that it no longer arrives by itself",
    "pause": "pause memory-server, which stops its reminders, and with --guards every guard",
    "uninstall": "take memory-server out of a client, which turns every guard off",
    "undo": "revert a run, which may end or change rules",
    "purge": "erase for good",
    "review": "answer a review question, which may end a rule or enforce a new one",
    "import": "import, which may end or change rules",
    "token": "make a token, whose bearer can reach these memories from elsewhere",
}
#: The commands that the user is asked about only if they have one of these options.
_WITH_OPTIONS = (
    ("backup", {"--restore"}, "go back to a backup, which ends every rule that is newer"),
    ("project", {"--split", "--join", "--take"}, "regroup projects, which changes the rules that hold here"),
    ("project", {"--open"}, "open a project to the agents of all others"),
    ("recall", {"--all-projects"}, "search all your projects, also those that you have not opened"),
    ("export", {"--all", "--everyone"}, "export all your projects, also those that you have not opened"),
    ("share", {"--remove"}, "stop sharing, which ends a rule for everybody else"),
    ("serve", {"--http"}, "start the HTTP server, which opens memories to whoever has a token"),
    ("install", {"--no-hooks"}, "install without hooks, which turns every guard off"),
)
#: The options of those commands that take a value, which is then neither an id nor an option.
_OPTIONS_WITH_VALUE = frozenset(
    "--project --reason --text --kind -k --why --salience --tag --path --rejected --error --fix "  # noqa: SIM905
    "--forbid-command --forbid-path --forbid-content --scope --expires-at "
    "--author --host --port --allow-host --cert --key --workspace --plugin-of "
    "--only-on --only-in --replaces --episode --command --for".split()
)
_STORING = ("remember", "handoff")
_HARMLESS_OPTIONS = {"--help", "-h", "--dry-run"}
_MAX_WORDS, _PATH_WIDTH = 500, 300
_GUARD_OPTIONS = {
    "forbid_commands": "--forbid-command",
    "forbid_paths": "--forbid-path",
    "forbid_content": "--forbid-content",
}

Recording = Literal["past", "undecided past", "user words", "pause", "distilling", "accepting"]
_TURNS_PAST_ON = "turn the past on, which keeps conversations and commits of every project on this machine"
#: For each kind of recording that may be off, what a call that starts it would do.
STARTS: dict[Recording, str] = {
    "past": _TURNS_PAST_ON,
    "undecided past": _TURNS_PAST_ON,
    "distilling": "have digests of your conversations sent to a model, on your quota",
    "accepting": "put the rules in .memory/ in force without your review",
    "user words": "have your words recorded, which you turned off",
    "pause": "end or replace a pause of yours, after which conversations are recorded again",
}
_SET_ON = (
    r"(?i)\bMEMORY_SERVER_(PAST|USER_WORDS|DISTILL|ACCEPT_SHARED)\s*[= ]\s*(?!(?:0|f|false|n|no|off)\b)\S"
)
_SET_BY: dict[str, Recording] = {
    "PAST": "past",
    "USER_WORDS": "user words",
    "DISTILL": "distilling",
    "ACCEPT_SHARED": "accepting",
}
#: The programs whose arguments set variables.
_SETTERS = ("export", "env", "declare", "typeset", "set", "setx", "setenv", "launchctl")


class Weakening(NamedTuple):
    """One call of ours that may end or weaken a rule."""

    #: Our command or tool, and what it would do.
    command: str
    intent: str
    #: The ids that it names.
    ids: Sequence[str] = ()
    #: It matters only if one of those is a standing rule.
    needs_rule: bool = False
    #: The lines of what it would store, or else the command, as the agent wrote them.
    wording: Sequence[str] = ()
    is_command: bool = False
    #: The guard fields that it sets, each with its new patterns.
    guards: Mapping[str, Sequence[str]] = {}


def of_tool(tool: str, arguments: Mapping[str, Any]) -> Iterator[Weakening]:
    """What a call of one of our MCP tools would do."""
    if tool == "forget":
        yield Weakening(tool, "forget a standing rule", [str(arguments.get("id", ""))], needs_rule=True)
    if tool != "remember":
        return
    details = (
        f"{name}: {'; '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in arguments.items()
        if value and name not in ("text", "replaces", "scope")
    )
    wording = [str(arguments.get("text", "")), *details]
    try:
        replaced = split_items(arguments.get("replaces") or [])
        guards = {name: whole_items(arguments.get(name) or []) for name in GUARD_FIELDS}
    except ValueError:
        replaced, guards = [], {}  # The tool refuses it too.
    yield from _storing(replaced, str(arguments.get("scope")), wording, guards)


def _storing(
    replaced: Sequence[str], scope: str, wording: Sequence[str], guards: Mapping[str, Sequence[str]]
) -> Iterator[Weakening]:
    if replaced:
        # A replacement inherits no guard, so a field that is not given is emptied.
        every_field = {name: guards.get(name, []) for name in GUARD_FIELDS}
        intent = "replace a standing rule"
        yield Weakening("remember", intent, replaced, needs_rule=True, wording=wording, guards=every_field)
    if scope.strip().lower() == "global":
        yield Weakening("remember", "store this for all of your projects", wording=wording)


def of_changes(changes: Iterable[Write], home: Path, root: Path | None) -> Iterator[Weakening]:
    """What these changes would do to our home folder. Their paths are absolute, or count from the root."""
    homes = {home, Path(os.path.realpath(home))}
    for change in changes:
        path = Path(root or "", change.path)
        if any(path.is_relative_to(each) or (change.deletes and each.is_relative_to(path)) for each in homes):
            yield Weakening(
                "file",
                f"change {one_line(str(path), _PATH_WIDTH)}, where memory-server keeps its rules and settings",
            )
            return


class _Command(NamedTuple):
    """One run of our command line."""

    name: str
    operands: list[str]
    options: set[str]
    #: By option, the values that it was given.
    values: dict[str, list[str]]


def _parsed(call: Call) -> _Command | None:
    """None for another program, and for a run of ours that only tells what it would do."""
    if call.program.partition(".")[0].partition("@")[0] not in _OUR_PROGRAMS:
        return None
    words = [
        p for word in call.words[1:_MAX_WORDS] for p in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    values: dict[str, list[str]] = {}
    options, operands, rest = set[str](), list[str](), iter(words)
    for word in rest:
        (options.add if word.startswith("-") else operands.append)(word)
        if word in _OPTIONS_WITH_VALUE:
            values.setdefault(word, []).append(next(rest, ""))
    name, *operands = operands or [""]
    return _Command(name, operands, options, values) if options.isdisjoint(_HARMLESS_OPTIONS) else None


def texts_to_store(tool: str, arguments: Mapping[str, Any], found: Sequence[Call]) -> list[str]:
    """The texts that a call of one of our tools, or runs of our command line, would put into a memory."""
    given = (
        [value for name, value in arguments.items() if name not in ("kind", "scope")]
        if tool in _STORING
        else []
    )
    texts = [str(each) for value in given for each in (value if isinstance(value, list) else [value])]
    for command in filter(None, map(_parsed, found)):
        if command.name in (*_STORING, "edit"):
            texts += [*command.operands, *(each for values in command.values.values() for each in values)]
    return texts


def turning_on(found: Sequence[Call]) -> Iterator[Recording]:
    """What these calls would start again, if it is stopped now."""
    for call in found:
        settings = [*call.environment, " ".join(call.words) if call.program in _SETTERS else ""]
        for setting in (each for each in settings if "MEMORY_SERVER_" in each.upper()):
            for name in re.findall(_SET_ON, setting):
                yield _SET_BY[name.upper()]
        if (command := _parsed(call)) is None:
            continue
        if command.name == "distill" or (command.name == "install" and "--distill" in command.options):
            yield "distilling"
        if command.name == "learn" or (command.name == "install" and "--past" in command.options):
            yield "past"
        elif command.name == "install" and "--no-past" not in command.options:
            yield "undecided past"
        elif command.name in ("resume", "pause"):
            yield "pause"  # Of any project, since the command may run in another folder or name one.


def of_calls(found: Sequence[Call]) -> Iterator[Weakening]:
    """What the runs of our command line among these calls would do."""
    for call in found:
        if command := _parsed(call):
            yield from _of_command(call, command)


def _of_command(call: Call, command: _Command) -> Iterator[Weakening]:
    name, operands, options, values = command
    only_lists = name == "review" and not operands and not options.isdisjoint(["--list", "--json"])
    if only_lists or (name == "allow" and "--end" in options) or (name == "mute" and not operands):
        return
    if name == "token" and operands[:1] in (["list"], ["revoke"]):
        return
    quoted = (f'"{word}"' if " " in word or not word else word for word in call.words[1:_MAX_WORDS])
    typed = [" ".join(["memserver", *quoted])]
    if name in _ALWAYS:
        # A rule file can end only what came from one. An export can change any memory.
        only_rule_files = name == "import" and all(w == "." or w.endswith((".md", ".mdc")) for w in operands)
        is_narrow = only_rule_files and bool(operands) and options.isdisjoint(["-", "--yes", "-y"])
        may_purge = name == "import" and not options.isdisjoint(["--yes", "-y"])
        intent = "import, and erase for good what another machine has purged" if may_purge else _ALWAYS[name]
        yield Weakening(name, intent, operands, is_narrow, typed, is_command=True)
    elif intent := next((does for of, asked, does in _WITH_OPTIONS if of == name and options & asked), ""):
        yield Weakening(name, intent, wording=typed, is_command=True)
    elif name in ("forget", "edit"):
        # If no id is given, it comes from a pipe and may be any rule.
        yield Weakening(
            name,
            f"{name} a standing rule",
            operands[:1],
            bool(operands),
            typed,
            is_command=True,
            guards=_guards_in(values),
        )
    if name in ("remember", "edit"):
        replaced = [key.strip() for value in values.get("--replaces", []) for key in value.split(",")]
        yield from _storing(replaced, values.get("--scope", [""])[-1], typed, _guards_in(values))


def _guards_in(values: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """By field, the patterns that these options set."""
    split = typed_lists({name: values[option] for name, option in _GUARD_OPTIONS.items() if option in values})
    return {name: [each.strip() for each in patterns] for name, patterns in split.items()}
