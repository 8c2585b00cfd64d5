"""Matching project paths against the `paths` and `forbid_paths` of a memory."""

import re
from collections.abc import Iterable
from functools import lru_cache

from pathspec import PathSpec

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MAX_ALTERNATIVES = 64
_MAX_WILDCARDS = 6


def is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[{")


def alternatives(pattern: str) -> list[str]:
    done: list[str] = []
    waiting = [pattern]
    while waiting and len(done) < _MAX_ALTERNATIVES:
        current = waiting.pop()
        if found := _BRACES.search(current):
            before, after = current[: found.start()], current[found.end() :]
            waiting += [before + option.strip() + after for option in found[1].split(",")]
        else:
            done.append(current)
    return done


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> PathSpec | None:  # type: ignore[type-arg]
    # Matching backtracks once per wildcard, so a pattern with very many only matches itself.
    if len(re.findall(r"\*+", pattern)) > _MAX_WILDCARDS:
        return None
    try:
        return PathSpec.from_lines("gitignore", alternatives(pattern), backend="simple")
    except (ValueError, re.error):
        return None


def covers(patterns: Iterable[str], path: str) -> bool:
    """Whether a pattern, read as in .gitignore with {a,b} added, matches the path or a folder above it."""
    for pattern in patterns:
        # Literal first: app/[id]/page.tsx is a file name, not a character class.
        if pattern == "." or f"{path}/".startswith(pattern.rstrip("/") + "/"):
            return True
        if (spec := _compiled(pattern)) and spec.match_file(path):
            return True
    return False


def overlaps(first: Iterable[str], second: list[str]) -> bool:
    """Whether either side covers something of the other."""
    return any(covers([one], other) or covers([other], one) for one in first for other in second)
