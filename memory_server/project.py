"""What a folder says about the project that it belongs to."""

import os
import re
import socket
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from memory_server.errors import BadFile, InvalidInput
from memory_server.files import replace_file
from memory_server.model import digest

# Inside .git, so `git status` never shows it. It holds the checkout's id and its first commit.
_MARKER = "memory-server"


@dataclass(frozen=True)
class Checkout:
    """A project's folder. Any of its marks identifies the project; the most portable comes first."""

    root: Path
    git_dir: Path | None
    marks: tuple[str, ...]
    email: str | None

    @property
    def place(self) -> str:
        """Tells this folder from every other, on any machine."""
        return f"{socket.gethostname()}:{self.root}"

    @property
    def branch(self) -> str | None:
        if self.git_dir is None:
            return None
        head = _read(self.git_dir / "HEAD")
        if head.endswith("/.invalid"):  # The reftable format keeps HEAD elsewhere.
            return git(self.root, "branch", "--show-current").strip() or None
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else None

    def relative(self, path: str, cwd: Path | None = None) -> str | None:
        """The path from the project's root, with forward slashes; None if it is outside."""
        full = os.path.join(cwd or self.root, os.path.expanduser(path))
        for candidate in (os.path.normpath, os.path.realpath):
            with suppress(ValueError, OSError):
                return Path(candidate(full)).relative_to(self.root).as_posix()
        return None


def git(folder: Path, *arguments: str) -> str:
    """Git's output, or nothing if git is absent or fails."""
    # Under a git hook these would point git at another repository than the folder's.
    environ = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")}
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environ | {"GIT_OPTIONAL_LOCKS": "0"},
            timeout=30,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode("utf-8", "replace") if done.returncode == 0 else ""


def client_folder(environ: Mapping[str, str]) -> str | None:
    """The folder that an MCP client says it works in."""
    named = (environ.get(name, "") for name in ("CURSOR_PROJECT_DIR", "CLAUDE_PROJECT_DIR"))
    candidates = (*named, environ.get("WORKSPACE_FOLDER_PATHS", "").split(",")[0])
    return next((folder for folder in candidates if os.path.isdir(folder)), None)


def find_checkout(folder: str | Path, *, chosen: bool = False) -> Checkout | None:
    """The project around a folder. The home folder and the root are none, unless the user chose them."""
    start = Path(folder).expanduser().resolve()
    if not start.is_dir():
        raise InvalidInput(f"The project folder {folder} does not exist. Correct --project or the setting.")
    home = Path.home().resolve()
    for root in (start, *start.parents):
        # A repository of dotfiles would otherwise pool every folder under the home.
        if root in (home, root.parent) and not (chosen and root == start):
            if root == start:
                return None
            break
        if git_dir := _git_dir(root):
            return _repository(root, git_dir)
    return Checkout(start, None, (), git(start, "config", "user.email").strip() or None)


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace").strip()
    except OSError:
        return ""


def _git_dir(root: Path) -> Path | None:
    entry = root / ".git"
    if os.path.isfile(entry):
        entry = (root / _read(entry).removeprefix("gitdir:").strip()).resolve()
    return entry if os.path.isfile(entry / "HEAD") else None


def _repository(root: Path, git_dir: Path) -> Checkout:
    common = (git_dir / _read(git_dir / "commondir")).resolve()
    own_id, _, first_commit = _read(common / _MARKER).partition(" ")
    if not first_commit:
        # A shallow clone's oldest commit is not the project's first.
        if not (common / "shallow").exists():
            first_commit = git(root, "rev-list", "--max-parents=0", "--first-parent", "HEAD").strip()
        if first_commit or not own_id:
            # Not random, so that servers that start together write the same id.
            config = common / "config"
            own_id = own_id or digest(socket.gethostname(), str(common), _changed(config))
            with suppress(BadFile):
                replace_file(common / _MARKER, f"{own_id} {first_commit}\n".encode())
    listed = git(root, "config", "--get-regexp", r"^(user\.email|remote\..*\.url)$").splitlines()
    values = dict(line.partition(" ")[::2] for line in listed)
    email = values.pop("user.email", None)
    remote = values.get("remote.origin.url") or next(iter(values.values()), None)
    marks = (
        first_commit and f"commit:{first_commit}",
        remote and f"remote:{digest(_address(remote, root))}",
        f"clone:{own_id}",
    )
    return Checkout(root, git_dir, tuple(mark for mark in marks if mark), email)


def _changed(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def _address(url: str, root: Path) -> str:
    """Host and path alone, so that SSH and HTTPS agree and no token counts."""
    url = url.removeprefix("file://")
    if found := re.match(r"(?:\w[\w+]*://)?(?:[^/]*@)?([\w.-]{2,})(?::\d+/|:/?|(?<=\w)/)(.+)", url):
        if ":" in url:
            return f"{found[1]}/{found[2]}".lower().rstrip("/").removesuffix(".git")
    return str((root / url).resolve())


def project_paths(paths: Iterable[str], checkout: Checkout | None) -> list[str]:
    """Relative to the project, with forward slashes. Agents usually hold absolute paths."""
    tidy = []
    for path in paths:
        inside = checkout.relative(path) if checkout and os.path.isabs(path) else None
        tidy.append(inside or path.replace("\\", "/").removeprefix("./") or ".")
    return list(dict.fromkeys(tidy))
