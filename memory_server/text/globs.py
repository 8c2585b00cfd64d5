"""Matching project paths against the `paths` and `forbid_paths` of a memory.

A list of globs reads as in .gitignore, so an item that starts with `!` is an exception. Braces give
alternatives, and square brackets also match themselves, as in the folder app/[id].
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice, product, takewhile

from pathspec import PathSpec

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_BRACKETS = re.compile(r"(\[\[?[^\[\]/]+\]\]?)")
_MAX_ALTERNATIVES = 64
_MAX_WILDCARDS = 6


def is_glob(path: str) -> bool:
    """Whether the path has a wildcard, a bracket or a brace."""
    return any(mark in path for mark in "*?[{")


def is_exception(pattern: str) -> bool:
    """Whether the pattern starts with `!`, and so takes paths out of a list."""
    return pattern.startswith("!")


def exceptions(patterns: Iterable[str]) -> set[str]:
    """The patterns that start with `!`."""
    return set(filter(is_exception, patterns))


def inclusions(patterns: Iterable[str]) -> list[str]:
    """The patterns that do not start with `!`, in order."""
    return [pattern for pattern in patterns if not is_exception(pattern)]


def split_exception(pattern: str) -> tuple[str, str]:
    """The mark of an exception, or nothing; and the glob after it."""
    return ("!", pattern[1:]) if is_exception(pattern) else ("", pattern)


def alternatives(pattern: str) -> list[str]:
    """The patterns that its braces stand for."""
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


def _bracket_readings(pattern: str) -> Iterable[str]:
    """The pattern with each pair of brackets read as part of a name, and as a class of characters."""
    pieces = _BRACKETS.split(pattern)
    readings = [
        (re.sub(r"[\[\]]", r"\\\g<0>", piece), *[piece] * (not piece.startswith("[["))) if n % 2 else (piece,)
        for n, piece in enumerate(pieces)
    ]
    return map("".join, islice(product(*readings), _MAX_ALTERNATIVES))


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> tuple[PathSpec, ...]:  # type: ignore[type-arg]
    # Matching backtracks once per wildcard, so a pattern with very many only matches itself.
    if len(re.findall(r"\*+", pattern)) > _MAX_WILDCARDS:
        return ()
    specs = []
    for reading in _bracket_readings(pattern):
        try:
            specs.append(PathSpec.from_lines("gitignore", alternatives(reading), backend="simple"))
        except (ValueError, re.error):
            continue  # [user-id] is a fine name, but no range of characters.
    return tuple(specs)


def _matches(pattern: str, path: str) -> bool:
    if pattern == "." or f"{path}/".startswith(pattern.rstrip("/") + "/"):
        return True
    return any(spec.match_file(path) for spec in _compiled(pattern))


def covers(patterns: Sequence[str], path: str, *, ignore_case: bool = False) -> bool:
    """Whether the list covers the path or a folder above it. The last item that matches decides."""
    # Exceptions that open the list have nothing before them, so they can only be meant for what follows.
    leading = list(takewhile(is_exception, patterns))
    for pattern in reversed([*patterns[len(leading) :], *leading]):
        mark, glob = split_exception(pattern)
        if _matches(glob.lower(), path.lower()) if ignore_case else _matches(glob, path):
            return not mark
    return False


def overlaps(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether either list covers something that the other names."""
    return any(covers(first, path) for path in inclusions(second)) or any(
        covers(second, path) for path in inclusions(first)
    )
