"""The calls by which an agent could end or weaken a rule. Each is put to the user."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from memory_server.guard.shell.parse import Call
from memory_server.guard.shell.writes import Write
from memory_server.text.escape import one_line

_OUR_PROGRAMS = ("memserver", "memory_server", "memory-server")
#: The commands that are always put to the user, each with what it would do.
_ALWAYS = {
    "allow": "let calls through a guard",
    "pause": "pause memory-server, which turns every guard off",
    "uninstall": "take memory-server out of a client, which turns every guard off",
    "undo": "revert a run, which may end or change rules",
    "purge": "erase for good",
    "review": "answer a review question, which may end a rule or enforce a new one",
    "import": "import, which may end or change rules",
}
#: Those that are only with one of these options.
_WITH_OPTIONS = {
    "backup": ({"--restore"}, "go back to a backup, which ends every rule that is newer"),
    "project": ({"--split", "--join", "--take"}, "regroup projects, which changes the rules that hold here"),
    "share": ({"--remove"}, "stop sharing, which ends a rule for everybody else"),
    "install": ({"--no-hooks"}, "install without hooks, which turns every guard off"),
}
#: The options of those commands that take a value, which is then neither an id nor an option.
_VALUED = frozenset(
    "--project --reason --text --kind -k --why -w --salience --tag --tags -t --path --paths -p --rejected --error --fix "  # noqa: SIM905
    "--forbid-command --forbid-commands --forbid-path --forbid-paths --forbid-content --scope --expires --expires-at "
    "--only-on --only-in --replaces --episode --for".split()
)
_ONLY_TELLS = {"--help", "-h", "--dry-run"}
_MAX_WORDS, _PATH_WIDTH = 500, 300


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


def of_tool(tool: str, arguments: Mapping[str, Any]) -> Iterator[Weakening]:
    """What a call of one of our MCP tools would do."""
    if tool == "forget":
        yield Weakening(tool, "forget a standing rule", [str(arguments.get("id", ""))], needs_rule=True)
    if tool != "remember":
        return
    from memory_server.text.lists import split_items

    details = (
        f"{name}: {'; '.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in arguments.items()
        if value and name not in ("text", "replaces", "scope")
    )
    wording = [str(arguments.get("text", "")), *details]
    try:
        replaced = split_items(arguments.get("replaces") or [])
    except ValueError:
        replaced = []  # The tool refuses it too.
    yield from _storing(replaced, str(arguments.get("scope")), wording)


def _storing(replaced: Sequence[str], scope: str, wording: Sequence[str]) -> Iterator[Weakening]:
    if replaced:
        yield Weakening("remember", "replace a standing rule", replaced, needs_rule=True, wording=wording)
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


def of_calls(found: Sequence[Call]) -> Iterator[Weakening]:
    """What the runs of our command line among these calls would do."""
    for call in found:
        if call.program.partition(".")[0].partition("@")[0] in _OUR_PROGRAMS:
            yield from _of_command(call)


def _of_command(call: Call) -> Iterator[Weakening]:
    words = [
        p for word in call.words[1:_MAX_WORDS] for p in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    values: dict[str, list[str]] = {}
    options, operands, rest = set[str](), list[str](), iter(words)
    for word in rest:
        (options.add if word.startswith("-") else operands.append)(word)
        if word in _VALUED:
            values.setdefault(word, []).append(next(rest, ""))
    name, *operands = operands or [""]
    only_lists = name == "review" and not operands and not options.isdisjoint(["--list", "--json"])
    if only_lists or (name == "allow" and "--end" in options) or not options.isdisjoint(_ONLY_TELLS):
        return
    typed = [
        " ".join(
            [
                "memserver",
                *(f'"{word}"' if " " in word or not word else word for word in call.words[1:_MAX_WORDS]),
            ]
        )
    ]
    if name in _ALWAYS:
        # A rule file can end only what came from one. An export can change any memory.
        only_rule_files = name == "import" and all(w == "." or w.endswith((".md", ".mdc")) for w in operands)
        is_narrow = only_rule_files and bool(operands) and "-" not in options
        yield Weakening(name, _ALWAYS[name], operands, is_narrow, typed, is_command=True)
    elif name in _WITH_OPTIONS and not options.isdisjoint(_WITH_OPTIONS[name][0]):
        yield Weakening(name, _WITH_OPTIONS[name][1], wording=typed, is_command=True)
    elif name in ("forget", "edit"):
        # With no id in sight, it comes from a pipe.
        yield Weakening(name, f"{name} a standing rule", operands[:1], bool(operands), typed, is_command=True)
    if name in ("remember", "edit"):
        replaced = [key.strip() for value in values.get("--replaces", []) for key in value.split(",")]
        yield from _storing(replaced, values.get("--scope", [""])[-1], typed)
