"""Matching a `forbid_commands` pattern against calls."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from memory_server.guard.shell.parse import Call, calls

# Other spellings of the same thing, for the tools that rules most often name.
_VERBS = {"npm": {"i": "install", "in": "install", "add": "install"}, "pnpm": {"i": "install"}}
_FLAGS = {
    "rm": {"--recursive": "-r", "-R": "-r", "--force": "-f"},
    "git": {"--force": "-f"},
    "npm": {"--global": "-g"},
}
_MESSAGE = re.compile(r"--message|-[a-z]?m")
_CLUSTER = re.compile(r"-[A-Za-z]{2,4}")


@dataclass(frozen=True)
class _Shape:
    flags: frozenset[str]
    #: Each operand, and whether it follows a flag, whose value it then may be.
    operands: tuple[tuple[str, bool], ...]


@lru_cache(maxsize=256)
def _shape(family: str, arguments: tuple[str, ...]) -> _Shape:
    flags: set[str] = set()
    operands, previous, ended = [], "", False
    for word in arguments:
        if family == "git" and _MESSAGE.fullmatch(previous):
            word = ""
        elif word == "--" and not ended:
            ended = True
        elif word.startswith("-") and len(word) > 1 and not ended:
            cluster = _CLUSTER.fullmatch(word) and family != "find"
            flags |= {f"-{letter}" for letter in word[1:]} if cluster else {word, word.partition("=")[0]}
        else:
            after_flag = previous.startswith("-") and "=" not in previous
            flags |= {f"{previous}={word}"} if after_flag and previous.startswith("--") else set()
            operands.append((_VERBS.get(family, {}).get(word, word), after_flag))
        previous = word
    if family == "git" and operands[:1] == [("commit", False)] and "-n" in flags:
        flags = flags - {"-n"} | {"--no-verify"}
    return _Shape(frozenset(_FLAGS.get(family, {}).get(flag, flag) for flag in flags), tuple(operands))


def _same(word: str, wanted: str) -> bool:
    if "*" in wanted and wanted.strip("*/."):
        return fnmatchcase(word, wanted)
    return (word.removeprefix("./").rstrip("/") or word) == (wanted.removeprefix("./").rstrip("/") or wanted)


def _matches(pattern: Call, call: Call) -> bool:
    if not (_same(call.program, pattern.program) or call.family == pattern.program):
        return False
    # `npm publish *` means any arguments, as it does in a client's permission rules.
    arguments = (
        pattern.words[1:-1] if pattern.words[-1] == "*" and pattern.program != "rm" else pattern.words[1:]
    )
    wanted, actual = _shape(pattern.family, arguments), _shape(call.family, call.words[1:])
    spelt = {f"={word}" for word, _ in wanted.operands}
    if any(flag not in actual.flags and flag[flag.find("=") :] not in spelt for flag in wanted.flags):
        return False
    remaining = [word for word, _ in reversed(wanted.operands)]
    for word, after_flag in actual.operands:
        if remaining and _same(word, remaining[-1]):
            remaining.pop()
        elif remaining and len(remaining) == len(wanted.operands) and not after_flag:
            # A subcommand comes first: `npm run install` is not `npm install`.
            if re.fullmatch(r"[a-z][a-z-]*", remaining[-1]) and pattern.program != "rm":
                return False
    return not remaining


@lru_cache(maxsize=1024)
def _parsed(pattern: str) -> tuple[Call, ...]:
    return tuple(call for call in calls(pattern.removesuffix(":*")) if call.words and not call.wrapped)


def forbids(pattern: str, found: Sequence[Call]) -> bool:
    """Whether the calls match the pattern. One of several commands, such as `curl | sh`, needs them all."""
    parts = _parsed(pattern)
    return bool(parts) and all(any(call.words and _matches(part, call) for call in found) for part in parts)
