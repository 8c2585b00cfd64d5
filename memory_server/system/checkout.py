"""What a folder says about the project that it belongs to."""

import os
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from memory_server.errors import GitFailed, InvalidInput
from memory_server.memory import digest
from memory_server.system.clone import Clone, current_clone, recorded_clone
from memory_server.system.git import git as git
from memory_server.system.repository import (
    branch_of,
    common_dir_of,
    git_dir_of,
    project_root,
    relative_to,
    revision_of,
)


@dataclass(frozen=True)
class Checkout:
    """A project's folder. Its marks identify the project; the most portable comes first."""

    root: Path
    git_dir: Path | None
    marks: tuple[str, ...]
    email: str | None
    clone: Clone | None = None
    #: The .git folder that all worktrees of the clone share.
    common_dir: Path | None = None
    #: Git's message if it cannot read the repository. The marks are then those last recorded.
    git_failure: str | None = None
    #: The root of the repository that has this one as a submodule.
    superproject: Path | None = None

    @property
    def writer(self) -> str:
        """Tells this clone, with its worktrees, from every other, even from a copy. It survives a move."""
        return self.clone.writer if self.clone else digest(self.place)

    def revision(self) -> tuple[int, ...]:
        """Changes when the remote or the clone's id may have, and costs no git call."""
        return revision_of(self.common_dir or self.root / ".git")

    @property
    def place(self) -> str:
        """Tells this folder from every other, on any machine."""
        return f"{socket.gethostname()}:{self.root}"

    @property
    def branch(self) -> str | None:
        """The branch that is checked out now, if any."""
        return branch_of(self.root, self.git_dir)

    def relative(self, path: str, cwd: Path | None = None) -> str | None:
        """The path from the project's root, with forward slashes; None if it is outside."""
        return relative_to(self.root, os.path.join(cwd or self.root, os.path.expanduser(path)))


def find_checkout(folder: str | Path, *, chosen: bool = False) -> Checkout | None:
    """The project around a folder. The home folder and the root are none, unless the user chose them."""
    start = Path(folder).expanduser().resolve()
    if not start.is_dir():
        raise InvalidInput(f"The project folder {folder} does not exist. Correct --project or the setting.")
    if (root := project_root(start, chosen=chosen)) is None:
        return None
    if git_dir := git_dir_of(root):
        return _repository(root, git_dir)
    return Checkout(root, None, (), git(root, "config", "user.email").strip() or None)


def _repository(root: Path, git_dir: Path) -> Checkout:
    common = common_dir_of(git_dir)
    listed = git(root, "config", "--get-regexp", r"^(user\.email|remote\..*\.url)$").splitlines()
    values = dict(line.partition(" ")[::2] for line in listed)
    email = values.pop("user.email", None)
    url = values.get("remote.origin.url") or next(iter(values.values()), None)
    remote = digest(_address(url, root)) if url else ""
    try:
        clone, failure = (
            current_clone(root, common, remote, linked_worktree=common != git_dir.resolve()),
            None,
        )
    except GitFailed as error:
        clone, failure = recorded_clone(common), error.cause
    named = {"commit": clone.first_commit, "remote": remote, "clone": clone.id}
    marks = tuple(f"{kind}:{value}" for kind, value in named.items() if value)
    return Checkout(root, git_dir, marks, email, clone, common, failure, _superproject(root))


def _superproject(root: Path) -> Path | None:
    if not any(os.path.isfile(folder / ".gitmodules") for folder in root.parents):
        return None
    found = git(root, "rev-parse", "--show-superproject-working-tree").strip()
    return Path(found) if found else None


def _address(url: str, root: Path) -> str:
    """Host and path alone, so that SSH and HTTPS agree and no token counts."""
    url = url.removeprefix("file://")
    if found := re.match(r"(?:\w[\w+]*://)?(?:[^/]*@)?([\w.-]{2,})(?::\d+/|:/?|(?<=\w)/)(.+)", url):
        if ":" in url:
            return f"{found[1]}/{found[2]}".lower().rstrip("/").removesuffix(".git")
    return str((root / url).resolve())


def place_of(path: str, checkout: Checkout | None, cwd: Path | None = None) -> Path:
    """Where a path is: below the checkout's root if it is in it, and otherwise at its real path."""
    path = path.replace("\x00", "")
    if checkout and (inside := checkout.relative(path, cwd)):
        return checkout.root / inside
    base = cwd or (checkout.root if checkout else Path.home())
    return Path(os.path.realpath(base / os.path.expanduser(path)))


def project_paths(paths: Iterable[str], checkout: Checkout | None) -> list[str]:
    """Relative to the project, with forward slashes. Agents usually hold absolute paths."""
    tidy = []
    for given in paths:
        mark, path = ("!", given[1:]) if given.startswith("!") else ("", given)
        inside = checkout.relative(path) if checkout and os.path.isabs(path) else None
        tidy.append(mark + (inside or path.replace("\\", "/").removeprefix("./") or "."))
    return list(dict.fromkeys(tidy))
