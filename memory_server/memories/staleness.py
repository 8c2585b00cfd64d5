"""Noticing that the code which a memory names has moved on."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from memory_server.errors import BadFile
from memory_server.memory import Memory
from memory_server.system.checkout import Checkout, git
from memory_server.system.files import read_source
from memory_server.text.globs import covers, is_glob

_IDENTIFIER = re.compile(r"`(?:\w+ )?(?:[A-Za-z_]\w*(?:\.|::|#))*([A-Za-z_$-][\w$-]+)(?:\([^`\n]{0,200}\))?`")
_MAX_FILES, _MAX_BYTES, _MAX_RENAMES = 200, 2_000_000, 10
#: In `refers_to`, this and a path lists the names that the file had before.
_FORMERLY = "<"


class WorkingTree:
    """A checkout's files, each read once."""

    def __init__(self, checkout: Checkout) -> None:
        self._root, self._is_repository = checkout.root, checkout.git_dir is not None
        self._words: dict[str, frozenset[str] | None] = {}
        self._renames: dict[str, str | None] = {}
        self._matches: dict[str, list[str]] = {}

    @cached_property
    def _listing(self) -> list[str]:
        if self._is_repository:
            return git(self._root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(
                "\0"
            )[:-1]
        return [path.relative_to(self._root).as_posix() for path in islice(self._root.rglob("*"), 20_000)]

    def files(self, path: str) -> list[str]:
        """The files that a path, folder or glob stands for."""
        if os.path.isabs(path) or ".." in Path(path).parts:
            return []
        if os.path.isfile(self._root / path):
            return [path]
        if path not in self._matches and (is_glob(path) or os.path.isdir(self._root / path)):
            covered = (
                name for name in self._listing if covers([path], name) and os.path.isfile(self._root / name)
            )
            self._matches[path] = list(islice(covered, _MAX_FILES))
        return self._matches.get(path, [])

    def holds(self, path: str, word: str) -> bool | None:
        """None where that cannot be told."""
        for name in (files := self.files(path)):
            if name not in self._words:
                self._words[name] = None
                with suppress(BadFile):
                    text = read_source(self._root / name, _MAX_BYTES)
                    self._words[name] = frozenset(re.findall(r"[\w$]+", text) + re.findall(r"[\w$-]+", text))
            if word in (self._words[name] or ()):
                return True
        return None if len(files) == _MAX_FILES or any(self._words[name] is None for name in files) else False

    def renamed(self, path: str) -> str | None:
        """Where git says that a missing file went."""
        if path not in self._renames:
            name: str | None = path
            for _ in range(_MAX_RENAMES):
                if name is None or self.files(name):
                    break
                name = self._next_name(name) if self._is_repository else None
            self._renames[path] = name if name and self.files(name) else None
        return self._renames[path]

    def _next_name(self, path: str) -> str | None:
        """For a file; or for a folder or glob, by where the files under its fixed part went."""
        fixed = "/".join(takewhile(lambda part: not is_glob(part), path.rstrip("/").split("/"))) or "."
        options = ("-M", "--name-status", "--diff-filter=R", "-z")
        listing = git(self._root, "diff", *options, "HEAD")
        if commit := git(self._root, "log", "-1", "--format=%H", "--diff-filter=D", "--", fixed).strip():
            listing += git(self._root, "show", "--format=", *options, commit)
        fields = listing.split("\0")
        for old, new in zip(fields[1::3], fields[2::3], strict=False):
            below = old.removeprefix(fixed)
            if old == path or (old.startswith(f"{fixed}/") and new.endswith(below)):
                return new if old == path else new.removesuffix(below) + path.removeprefix(fixed)
        return None


def with_references(memory: Memory, tree: WorkingTree | None) -> Memory:
    """With the present state of its paths: which exist, and which of its backticked names each holds.

    An imported memory is measured against its own file instead.
    """
    if tree is None or memory.scope == "global" or memory.rule_file:
        return memory
    names = list(dict.fromkeys(_IDENTIFIER.findall(memory.body)))[:30]
    state = {
        path: [name for name in names if tree.holds(path, name)] for path in memory.paths if tree.files(path)
    }
    return replace(memory, refers_to=state or None, stale=None)


def with_staleness(memory: Memory, tree: WorkingTree | None) -> Memory:
    """Marked stale or not, as the files are now, and with renamed paths followed."""
    if tree is None or not memory.refers_to or memory.status != "active" or memory.rule_file:
        return memory
    state, paths, faults = dict(memory.refers_to), list(memory.paths), []
    for path in [path for path in state if not path.startswith(_FORMERLY) and not tree.files(path)]:
        # A branch from before the rename has the file under its former name.
        former = state.get(_FORMERLY + path, [])
        if moved := next(filter(tree.files, former), None) or tree.renamed(path):
            state.pop(_FORMERLY + path, None)
            state |= {
                moved: state.pop(path),
                _FORMERLY + moved: [name for name in (*former, path) if name != moved],
            }
            if path in memory.forbid_paths and moved not in memory.forbid_paths:
                memory = replace(memory, forbid_paths=[*memory.forbid_paths, moved])
            paths = list(dict.fromkeys(moved if each == path else each for each in paths))
        else:
            faults.append(f"{path} is gone")
    present = [path for path in state if not path.startswith(_FORMERLY) and tree.files(path)]
    for path in present:
        gone = (name for name in state[path] if all(tree.holds(other, name) is False for other in present))
        faults += [f"`{name}` is no longer in {path}" for name in gone]
    return replace(memory, refers_to=state, paths=paths, stale="; ".join(faults[:3]) or None)


def what_changed(old: Memory, new: Memory) -> str:
    """The history's word for what `with_staleness` found."""
    return "stale" if new.stale else "renamed" if new.paths != old.paths else "current"
