"""Which constraints a step would break."""

import glob
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from memory_server.core import Core
from memory_server.errors import BadFile
from memory_server.guard.shell.parse import Call
from memory_server.guard.shell.patterns import forbids
from memory_server.guard.shell.writes import Write, writes
from memory_server.memory import Memory
from memory_server.render.entries import rule
from memory_server.system.checkout import Checkout
from memory_server.system.files import read_source
from memory_server.text.escape import one_line
from memory_server.text.globs import alternatives, covers, inclusions, split_exception

_MAX_WRITES = 500
_MAX_PATH_CHARS = 4000
_MAX_OPERAND_CHARS = 1000
#: A glob in a command is expanded if it has no more stars than this, and to no more files than that.
_MAX_STARS, _MAX_EXPANDED = 3, 50
_MAX_FILE_BYTES = 5_000_000
#: How much of a pattern, and of a path, a denial quotes.
_PATTERN_WIDTH, _PATH_WIDTH = 100, 200


@dataclass(frozen=True)
class Violation:
    rule: Memory
    what: str

    def __str__(self) -> str:
        return f"This rule forbids {self.what}:\n{rule(self.rule)}"


def locate(changes: Iterable[Write], cwd: Path, checkout: Checkout | None) -> list[Write]:
    """The changes with paths from the project's root, or absolute paths where they are outside it."""
    located = []
    for change in islice(changes, _MAX_WRITES):
        path = change.path.replace("\x00", "")[:_MAX_PATH_CHARS]
        for variable, value in (("$PWD", str(cwd)), ("${PWD}", str(cwd)), ("$HOME", "~"), ("${HOME}", "~")):
            path = path.replace(variable, value)
        full = os.path.normpath(os.path.join(cwd, os.path.expanduser(path)))
        expanded = list(islice(glob.iglob(full), _MAX_EXPANDED)) if 0 < full.count("*") <= _MAX_STARS else []
        # A symlink is another name for the same file.
        for name in dict.fromkeys([full, os.path.realpath(full), *expanded]):
            inside = checkout.relative(name) if checkout else None
            located.append(replace(change, path=inside or Path(name).as_posix()))
    return list(dict.fromkeys(located))


def shell_writes(found: Sequence[Call], cwd: Path, checkout: Checkout | None) -> list[Write]:
    """The changes to files that these calls would make, with their paths resolved by `locate`."""

    def placed(call: Call, change: Write) -> Write:
        rooted = change.path.startswith(("~", "$"))
        return change if rooted else replace(change, path=os.path.join(call.folder, change.path))

    spelt = ((call, change) for call in found for change in writes(call))
    changes = (
        placed(call, replace(c, path=path))
        for call, c in spelt
        for path in alternatives(c.path[:_MAX_OPERAND_CHARS])
    )
    return locate((change for change in changes if not change.path.startswith("/dev/")), cwd, checkout)


def _outside_project(patterns: Sequence[str]) -> list[str]:
    """Those of the patterns that are absolute, as seen from the root of the file system."""
    expanded = (
        (mark, Path(os.path.expanduser(path)).as_posix()) for mark, path in map(split_exception, patterns)
    )
    # An exception that names no folder holds anywhere.
    return [
        mark + path.lstrip("/")
        for mark, path in expanded
        if os.path.isabs(path) or (mark and "/" not in path)
    ]


def _reaches(patterns: Sequence[str], change: Write, root: Path | None) -> bool:
    if os.path.isabs(change.path):
        return covers(_outside_project(patterns), change.path.lstrip("/"))
    if covers(patterns, change.path):
        return True
    if not change.deletes:
        return False
    # Removing a folder removes what the patterns protect inside it.
    for pattern in inclusions(patterns):
        if change.path == "." or pattern.lstrip("/").startswith(change.path + "/"):
            return True
    is_folder = root is not None and os.path.isdir(root / change.path)
    return is_folder and covers(patterns, change.path + "/\x01")


def _removed(change: Write, root: Path | None) -> str:
    if change.removed is not None:
        return change.removed
    try:
        return (
            read_source(root / change.path, _MAX_FILE_BYTES)
            if root and os.path.isfile(root / change.path)
            else ""
        )
    except BadFile:
        return ""


def violations(
    rules: Iterable[Memory], found: Sequence[Call], changes: Sequence[Write], root: Path | None
) -> list[Violation]:
    """The rules that the calls or changes would break, each with one reason. `changes` come from `locate`."""
    broken = []
    for memory in rules:
        reasons = [
            f"the command `{one_line(p, _PATTERN_WIDTH)}`"
            for p in memory.forbid_commands
            if forbids(p, found)
        ]
        for change in changes if memory.forbid_paths or memory.forbid_content else ():
            name = one_line(change.path, _PATH_WIDTH)
            if _reaches(memory.forbid_paths, change, root):
                reasons.append(f"changing {name}")
            if not os.path.isabs(change.path) or memory.scope == "global":
                reasons += [
                    f"adding `{one_line(text, _PATTERN_WIDTH)}` to {name}"
                    for text in memory.forbid_content
                    if text in change.added
                    and (not memory.paths or covers(memory.paths, change.path))
                    and change.added.count(text) > _removed(change, root).count(text)
                ]
        if reasons:
            broken.append(Violation(memory, reasons[0]))
    return broken


def violations_here(
    core: Core, rules: Sequence[Memory], found: Sequence[Call], changes: Sequence[Write]
) -> list[Violation]:
    """As `violations`, for rules that may be inherited: a parent's paths count from the parent's root."""
    root = core.checkout.root if core.checkout else None
    if not (core.parent and root):
        return violations(rules, found, changes, root)
    own = [memory for memory in rules if memory.project in (None, core.project)]
    inherited = [memory for memory in rules if memory.project not in (None, core.project)]
    from_parent = locate(changes, root, core.parent.checkout)
    return violations(own, found, changes, root) + violations_here(core.parent, inherited, found, from_parent)
