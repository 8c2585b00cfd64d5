"""What a checkout's files hold now, and where git says that they went."""

import os
import re
from contextlib import suppress
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from memory_server.errors import BadFile
from memory_server.system.checkout import Checkout, git
from memory_server.system.files import read_source
from memory_server.text.globs import covers, is_glob

_MAX_FILES, _MAX_BYTES, _MAX_RENAMES = 200, 2_000_000, 10
#: A folder without git is listed up to so many entries.
_MAX_ENTRIES = 20_000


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
        return [
            path.relative_to(self._root).as_posix() for path in islice(self._root.rglob("*"), _MAX_ENTRIES)
        ]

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
