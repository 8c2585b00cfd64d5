"""Telling which later command cured a failed one. Hooks and transcripts both come here, so they agree."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from memory_server.episode import Fix
from memory_server.guard.shell.parse import Call
from memory_server.guard.shell.parse import steps as typed_calls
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
#: Comparing longer commands would take a hook too long.
_MAX_WORDS, _MAX_CALLS = 60, 12
_IGNORES_FAILURE = re.compile(r"\|\|\s*(?:true|:|echo|exit 0)|;\s*(?:true|exit 0)\s*$")
#: What throws work away or overrides a safeguard is never offered: it may not be the same work this time.
_DESTROYS = re.compile(
    r"(?:^|[ :/])(?:rm|rmdir|reset|clean|git restore|stash(?! pop)|prune|drop\w*|delete|destroy|purge|down|p?kill\w*"
    r"|truncate|--force\S*|--hard|--discard\S*|--accept-data-loss|-D|(?<!add )-f|checkout (?:--|\.|\S+\.\w+))(?=[ :]|$)"
)
#: Only a command that prepares something counts as a step of a cure. No list could name all that does harm.
_PREPARES = re.compile(
    r"(?:^|[ :/-])(?:install|i|ci|sync|tidy|download|dotnet restore|generate|gen|codegen|build|compile|fixtures|setup|init"
    r"|create|up|start|migrate|fmt|format|fix|write|pull|fetch|login|chmod|source|activate"
    r"|nvm use|(?:pnpm|yarn|uv|cargo) add)(?=[ :]|$)"
)
#: Such an error passes by itself, whatever is run meanwhile.
_PASSING_FAULT = re.compile(
    r"(?i)ECONNRESET|ETIMEDOUT|EAI_AGAIN|\btimed out\b|\bnetwork (?:error|is unreachable|aborted)|rate.?limit|\b(?:429|50[234])\b"
)
#: Such an error is about how the command was called, so other options may cure it.
_WRONG_CALL = re.compile(
    r"(?i)usage:|un(?:known|recogni[sz]ed|expected) (?:flag|option|argument)|invalid (?:flag|option)"
    r"|-\w+\W{0,2} is required|no upstream"
)
_OPTION = re.compile(r"(?<![\w-])--?[a-z][\w-]{0,40}")
_VARIABLE = re.compile(r"(?:^|&& |; )(?:(?:export|env) )?([A-Z][A-Z0-9_]{2,60})=")
_MAX_OPTIONS = 20
#: What reruns differ in without doing anything else: the folder that they are in already, and trimmed output.
_TRIMMINGS = re.compile(r"\Acd /\S+ && | 2>&1| ?\| ?(?:tail|head)(?: -n)?(?: -?\d+)?(?= *(?:$|&&|;))")
#: Options and variables with which a command passes because it checks less, or does nothing.
_SKIPS = re.compile(
    r"--(?:no-verify|skip.*|ignore.*|exclude.*|deselect|passWithNoTests|exit-zero|dry-run|help|version|(?:no-)?check)$"
    r"|--co(?:llect-only)?$|-(?:[hkn]|run)$|\w*(?:SKIP|HUSKY|VERIFY|DISABLE|REJECT_UNAUTHORIZED)"
)


@dataclass
class Waiting:
    """A failed command for which no cure has been seen yet."""

    command: str
    error: str
    lines: list[str]
    #: The options that its output names. None if it says that the call was wrong, so that any may be the cure.
    options: list[str] | None = None
    #: The commands that have passed since, and that may have changed something.
    steps: list[str] = field(default_factory=list)
    commands_since: int = 0


def _acting(command: str) -> list[Call]:
    """The calls of a command that do its work: not those that only print, move about or wrap."""
    return [
        call for call in typed_calls(command) if call.words and not call.wrapped and not only_reads([call])
    ][:_MAX_CALLS]


def _edits_a_file(call: Call) -> bool:
    in_place = call.program in ("sed", "perl") and any(
        re.match(r"-\w*i|--in-place", word) for word in call.words
    )
    written = [path for path in call.outputs if not path.startswith(("/dev/", "/tmp/"))]
    return in_place or (call.program in ("cat", "echo", "printf") and bool(written))


def _words(call: Call) -> list[str]:
    """Without the text of messages, which is never the cure."""
    return [word for word in call.words if not re.search(r"\s", word)]


def _reworded(failed: Call, passed: Call, failure: Waiting) -> list[str] | None:
    """The words that were taken out of a call and put in, if it still does the same job. Otherwise None."""
    old, new, removed, added = _words(failed), _words(passed), list[str](), list[str]()
    if max(len(old), len(new)) > _MAX_WORDS or not (old and new):
        return None
    # Another program does the same job if it wraps the old one or was its wrapper, or if the old one was the fault.
    is_related = (
        old[0] in new or new[0] in old or failed.family == passed.family or failed.program == passed.program
    )
    if not (
        is_related
        or re.search(rf"(?<![\w/.-]){re.escape(failed.program)}['`]?:? (?:command )?not found", failure.error)
    ):
        return None
    options = failure.options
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
            # Where a check has failed, other options are likelier to narrow it than to cure anything.
            if (
                start
                and options is not None
                and not any(word.partition("=")[0] in options for word in (*gone, *come))
            ):
                return None
            removed, added = removed + gone, added + come
    # A call that has lost its program must keep most of the rest.
    most = _MAX_CHANGED if old[:1] == new[:1] else min(_MAX_CHANGED, len(old) - len(removed))
    is_small = len(removed) <= most and len(added) <= _MAX_CHANGED
    if (
        not is_small
        or any(map(_SKIPS.match, added))
        or (options is not None and old[0] == new[0] and any(word.startswith("-") for word in removed))
    ):
        return None
    return [*(f"without {word}" for word in removed), *(f"with {word}" for word in added)]


def _change(failure: Waiting, passed: str) -> list[str] | None:
    """How a command was changed, if the one that passed does all that the failed one was to do. Otherwise None."""
    variables = sorted(set(_VARIABLE.findall(passed)) - set(_VARIABLE.findall(failure.command)))
    changes, left = [f"with {name}" for name in variables], _acting(passed)
    for call in _acting(failure.command):
        reworded = [(n, _reworded(call, other, failure)) for n, other in enumerate(left)]
        alike = [(len(words), n, words) for n, words in reworded if words is not None]
        if not alike:
            return None
        _, position, words = min(alike)
        if (
            (folder := left[position].folder) != call.folder
            and not posixpath.isabs(folder)
            and call.folder == "."
        ):
            changes.append(f"in {folder}")
        if not all(map(_prepares, left[:position])):
            return None
        changes += [f"after {' '.join(_words(before))}" for before in left[:position]] + words
        left = left[position + 1 :]
    return None if any(map(_SKIPS.match, variables)) else list(dict.fromkeys(changes))


def _prepares(call: Call) -> bool:
    return bool(_PREPARES.search(" ".join(_words(call))))


def _destroys(commands: Iterable[str]) -> set[str]:
    """The words in these commands that throw work away."""
    return {
        found for c in commands for call in _acting(c) for found in _DESTROYS.findall(" ".join(_words(call)))
    }


def _shown(command: str) -> str:
    return one_line(_TRIMMINGS.sub("", command), _COMMAND_WIDTH)


class FixFinder:
    """Is told of a conversation's commands and edits in order. `waiting` is all its state."""

    def __init__(self, waiting: list[Waiting]) -> None:
        self.waiting = waiting

    def give_up(self) -> None:
        """Once a file has changed or the user has acted, it cannot be told whether a command was the cure."""
        self.waiting.clear()

    def failed(self, command: str, seen: Signature) -> None:
        """A command failed with this error."""
        self._age()
        command = redacted_start(command, _COMMAND_CHARS)
        if seen.states_error and _acting(command) and not _PASSING_FAULT.search(seen.headline):
            printed = "\n".join(seen.everything)
            options = (
                None if _WRONG_CALL.search(printed) else sorted(set(_OPTION.findall(printed)))[:_MAX_OPTIONS]
            )
            self.waiting.append(
                Waiting(command, one_line(seen.headline, _ERROR_WIDTH), list(seen.lines), options)
            )
            del self.waiting[:-_MAX_WAITING]

    def passed(self, command: str, output: str, seen: Callable[[], Signature] | None = None) -> Fix | None:
        """A command ended without an error code. Returns the cure that it shows, if any.

        `seen` gives the signature of the output, for a caller that keeps it.
        """
        if not self.waiting:
            return None
        command = redacted_start(command, _COMMAND_CHARS)
        if any(map(_edits_a_file, typed_calls(command))):
            self.give_up()
        if _IGNORES_FAILURE.search(command) or plainly_failed(output) or not _acting(command):
            self._age()
            return None
        printed = set((seen() if seen else error_in(output)).everything)
        for failure in reversed(self.waiting):
            change = _change(failure, command)
            if change is None or printed.issuperset(failure.lines):
                continue
            self.waiting.remove(failure)
            steps = [] if change else [step for step in failure.steps if all(map(_prepares, _acting(step)))]
            change = change or [f"after {' '.join(_words(call))}" for step in steps for call in _acting(step)]
            is_safe = not _destroys(failure.steps if steps else []) and _destroys([command]) <= _destroys(
                [failure.command]
            )
            # The same command passing by itself was luck or a wait, and shows no cure.
            if change and len(steps) <= _MAX_STEPS and is_safe:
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
