"""Telling which later command cured a failed one. Hooks and transcripts both come here, so they agree."""

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from memory_server.episode import Fix
from memory_server.guard.shell.parse import Call, calls
from memory_server.guard.shell.purpose import only_reads, plainly_failed
from memory_server.past.turns import error_in
from memory_server.text.escape import one_line
from memory_server.text.excerpt import redacted_start
from memory_server.text.signature import Signature

#: A failure waits for so many commands, and so many failures wait at once.
_PATIENCE, _MAX_WAITING = 5, 4
#: A cure by other commands, after which the same command passes, may have so many steps.
_MAX_STEPS = 2
_COMMAND_CHARS, _COMMAND_WIDTH, _ERROR_WIDTH = 2000, 300, 240
#: A cure changes at most so many words of the command.
_MAX_CHANGED = 5
_IGNORES_FAILURE = re.compile(r"\|\|\s*(?:true|:|echo|exit 0)|;\s*(?:true|exit 0)\s*$")
#: A step that throws work away, or puts it aside, is never offered: it may not be the same work this time.
_DISCARDS_WORK = re.compile(
    r"after (?:rm |git (?:stash$|stash push|reset|clean|restore|checkout (?:--|\.|\S+\.\w+$)))"
)
#: What reruns differ in without doing anything else: the folder that they are in already, and trimmed output.
_TRIMMINGS = re.compile(r"\Acd /\S+ && | 2>&1| ?\| ?(?:tail|head)(?: -n)?(?: -?\d+)?(?= *(?:$|&&|;))")
#: Options with which a command passes because it checks less, or does nothing.
_SKIPS = re.compile(
    r"--(?:no-verify|skip.*|ignore.*|exclude.*|deselect|passWithNoTests|exit-zero|dry-run|help|version|no-check)$|-[hk]$"
)


@dataclass
class Waiting:
    """A failed command for which no cure has been seen yet."""

    command: str
    error: str
    lines: list[str]
    #: The commands that have passed since, and that may have changed something.
    steps: list[str] = field(default_factory=list)
    commands_since: int = 0


def _acting(command: str) -> list[Call]:
    """The calls of a command that do its work: not those that only print, move about or wrap."""
    return [call for call in calls(command) if call.words and not call.wrapped and not only_reads([call])]


def _words(call: Call) -> list[str]:
    """Without the text of messages, which is never the cure."""
    return [word for word in call.words if not re.search(r"\s", word)]


def _reworded(failed: Call, passed: Call) -> list[str] | None:
    """The words that were taken out of a call and put in, if it still does the same job. Otherwise None."""
    old, new, removed, added = _words(failed), _words(passed), list[str](), list[str]()
    for tag, start, stop, new_start, new_stop in SequenceMatcher(
        None, old, new, autojunk=False
    ).get_opcodes():
        gone, come = old[start:stop], new[new_start:new_stop]
        if tag != "equal":
            # The program or its options may change. Another operand or subcommand is another job.
            if start and not all(words[0].startswith("-") for words in (gone, come) if words):
                return None
            if start and stop == len(old) and come and not all(word.startswith("-") for word in gone):
                return None
            removed, added = removed + gone, added + come
    # A call that has lost its program must keep most of the rest.
    most = _MAX_CHANGED if old[:1] == new[:1] else min(_MAX_CHANGED, len(old) - len(removed))
    is_small = len(removed) <= most and len(added) <= _MAX_CHANGED
    if not is_small or any(map(_SKIPS.match, added)):
        return None
    return [*(f"without {word}" for word in removed), *(f"with {word}" for word in added)]


def _change(failed: str, passed: str) -> list[str] | None:
    """How a command was changed, if the one that passed does all that the failed one was to do. Otherwise None."""
    changes, left = [], _acting(passed)
    for call in _acting(failed):
        options = [
            (len(words), n, words)
            for n, other in enumerate(left)
            if (words := _reworded(call, other)) is not None
        ]
        if not options:
            return None
        _, position, words = min(options)
        changes += [f"after {' '.join(_words(before))}" for before in left[:position]] + words
        left = left[position + 1 :]
    return list(dict.fromkeys(changes))


def _shown(command: str) -> str:
    return one_line(_TRIMMINGS.sub("", command), _COMMAND_WIDTH)


class FixFinder:
    """Is told of a conversation's commands and edits in order. `waiting` is all its state."""

    def __init__(self, waiting: list[Waiting]) -> None:
        self.waiting = waiting

    def edited(self) -> None:
        """Once a file has changed, it cannot be told whether a command was the cure."""
        self.waiting.clear()

    def failed(self, command: str, seen: Signature) -> None:
        """A command failed with this error."""
        self._age()
        command = redacted_start(command, _COMMAND_CHARS)
        if seen.lines and _acting(command):
            self.waiting.append(Waiting(command, one_line(seen.headline, _ERROR_WIDTH), list(seen.lines)))
            del self.waiting[:-_MAX_WAITING]

    def passed(self, command: str, output: str) -> Fix | None:
        """A command ended without an error code. Returns the cure that it shows, if any."""
        if not self.waiting:
            return None
        command = redacted_start(command, _COMMAND_CHARS)
        if _IGNORES_FAILURE.search(command) or plainly_failed(output) or not _acting(command):
            self._age()
            return None
        printed = set(error_in(output).everything)
        for failure in reversed(self.waiting):
            change = _change(failure.command, command)
            if change is None or printed.issuperset(failure.lines):
                continue
            self.waiting.remove(failure)
            steps = [] if change else failure.steps
            change = change or [f"after {' '.join(_words(call))}" for step in steps for call in _acting(step)]
            # The same command passing by itself was luck or a wait, and shows no cure.
            if change and len(steps) <= _MAX_STEPS and not any(map(_DISCARDS_WORK.match, change)):
                shown = tuple(map(_shown, [*steps, command]))
                return Fix(
                    _shown(failure.command), failure.error, tuple(failure.lines), shown, ", ".join(change)
                )
            return None
        for failure in self.waiting:
            failure.steps.append(command)
        self._age()
        return None

    def _age(self) -> None:
        for failure in self.waiting:
            failure.commands_since += 1
        self.waiting[:] = [failure for failure in self.waiting if failure.commands_since < _PATIENCE]
