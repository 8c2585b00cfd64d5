"""Running git."""

import os
import subprocess
from pathlib import Path

from memory_server.errors import GitFailed

_TIMEOUT_SECONDS = 30
# Under a git hook these would point git at another repository than the folder's.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def git(folder: Path, *arguments: str) -> str:
    """Git's output, or nothing if git is absent or fails."""
    try:
        done = _run(folder, arguments)
    except GitFailed:
        return ""
    return done.stdout.decode("utf-8", "replace") if done.returncode == 0 else ""


def ask_git(root: Path, *arguments: str) -> str:
    """Git's answer about the repository at `root`. A failure raises, with git's own message."""
    # Without the ceiling, git would pass over a damaged repository and answer for one around it.
    done = _run(root, arguments, GIT_CEILING_DIRECTORIES=str(root.parent))
    complaint = " ".join(done.stderr.decode("utf-8", "replace").split())
    found_nothing = done.returncode == 1 and not complaint
    if done.returncode and not found_nothing:
        raise GitFailed(root, complaint or f"git exited with {done.returncode}")
    return done.stdout.decode("utf-8", "replace").strip()


def _run(folder: Path, arguments: tuple[str, ...], **variables: str) -> subprocess.CompletedProcess[bytes]:
    environ = {name: value for name, value in os.environ.items() if name not in _REDIRECTING}
    try:
        return subprocess.run(
            ["git", "-C", str(folder), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environ | {"GIT_OPTIONAL_LOCKS": "0"} | variables,
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        cause = f"git did not answer within {_TIMEOUT_SECONDS} seconds. Check that `git log` works there."
    except (OSError, ValueError) as error:
        cause = f"git cannot be run ({error}). Install git, or put it on the PATH."
    raise GitFailed(folder, cause)
