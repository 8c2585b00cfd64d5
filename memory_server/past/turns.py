"""Making turns of what happens in a conversation, and telling whether a text has a subject.

Hooks and transcripts both come here, so they agree.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from memory_server.episode import TURN_KINDS, Fix, Turn
from memory_server.guard.shell.grammar import BASH, tree
from memory_server.guard.shell.parse import MAX_COMMAND, steps
from memory_server.guard.shell.purpose import HEAD, TAIL, only_reads, plainly_failed
from memory_server.memory import BANNER, digest
from memory_server.text.escape import one_line
from memory_server.text.secrets.redact import redacted_ends, redacted_start
from memory_server.text.secrets.values import MARKER, Looks, looks
from memory_server.text.signature import Signature, signature
from memory_server.text.speech.prompts import PASTED
from memory_server.text.speech.speakers import Passage
from memory_server.text.terms import identifiers, terms

#: In characters, how much is kept from the start and from the end of a long text.
_START, _END = 16_000, 4_000
_COMMAND_WIDTH, _ERROR_WIDTH = 300, 240
#: A hook is given a slash command with its name, and a transcript has only the words after it.
_SLASH_COMMAND = re.compile(r"\A/[\w:.-]+(?:\s+|\Z)")
#: An argument of a command, or the value of an option or a variable.
_ARGUMENT = re.compile(r"""[^\s"'`=]{1,300}(?<![;|&)])""")
_EXIT_CODE = re.compile(r"\AExit code \d+\s*")
#: The words of questions such as "where did we stop?". They are in few turns, so a search would take them for a rare subject.
_ABOUT_THE_WORK = frozenset(
    terms(
        "yesterday today last time week month day ago earlier previous previously recent recently lately session "
        "conversation chat happen happened remind discuss talk decide leave left history morning night far get got "
        "progress standup summary summarize recap work done change stop next remain still open todo unfinished status "
        "monday tuesday wednesday thursday friday saturday sunday"
    )
)
#: A text with a subject has at least so many terms. "Yes" and "commit and push" have fewer.
_LEAST_TERMS = 3
_READ_CHARS = 2000


def make_turn(kind: str, text: str, at: float, branch: str | None, known_by: str | None = None) -> Turn:
    """A turn with this text, redacted. It is recognised again by its words, or by those of `known_by`."""
    text = redacted_ends(text.strip(), _START, _END)
    return Turn(
        kind=kind, text=text, at=at, branch=branch, fingerprint=digest(kind, (known_by or text).split())
    )


def said(passages: Iterable[Passage], at: float, branch: str | None) -> list[Turn]:
    """The user's own words, what they reply to, and accepted plans. The passages have passed `worth_keeping`."""
    return [
        make_turn(TURN_KINDS[passage.kind], passage.text, at, branch, words)
        for passage in passages
        if passage.kind in TURN_KINDS and (words := _SLASH_COMMAND.sub("", passage.text))
    ]


def _opening(statement: str) -> str:
    """A statement up to where a here-document or a text of several lines begins, which may be any file's content."""
    opening, *rest = statement.splitlines() or [""]
    while rest and opening.rstrip().endswith(("&&", "|")) and "<<" not in opening:
        opening += f" {rest.pop(0).strip()}"
    return f"{opening} …" if rest else opening


@lru_cache(maxsize=16)
def _working_lines(command: str) -> str:
    """A command on one line, without its comments and the lines that only print."""
    script = command[:MAX_COMMAND].strip().replace("\\\n", " ")
    if "\n" not in script:
        return script
    root, is_cut = tree(BASH, script.encode("utf-8", "replace"))
    if root.has_error or is_cut:
        return _opening(script)
    nodes = [node for node in root.named_children if node.type != "comment"]
    lines = [_opening((node.text or b"").decode("utf-8", "replace")) for node in nodes]

    def only_prints(line: str) -> bool:
        """A change of folder or of a variable bears on the lines after it."""
        calls = steps(line)
        return bool(calls) and only_reads(calls) and all(call.program != "cd" for call in calls)

    return "; ".join([line for line in lines if not only_prints(line)] or lines)


def kept_command(command: str) -> str:
    """What the past keeps of a command."""
    return one_line(without_random_arguments(_working_lines(command)), _COMMAND_WIDTH)


def without_random_arguments(command: str) -> str:
    """A password may stand where no name shows it to be one. Hashes, ids and paths do not count as random."""
    start = redacted_start(command, 4 * _COMMAND_WIDTH)
    return _ARGUMENT.sub(lambda word: MARKER if _looks_random(word[0]) else word[0], start)


@lru_cache(maxsize=5000)
def _looks_random(argument: str) -> bool:
    return looks(argument) is Looks.RANDOM


def ends_of(output: str) -> str:
    """A command's output without the middle that nothing reads, with room for a secret that lies across a cut."""
    return output if len(output) <= 2 * (HEAD + TAIL) else f"{output[: 2 * HEAD]}\n{output[-2 * TAIL :]}"


def error_in(output: str) -> Signature:
    """The signature of a command's redacted output, which is the form that remembered errors have."""
    return signature(redacted_ends(_EXIT_CODE.sub("", output), HEAD, TAIL))


def failure(command: str, output: str, seen: Signature, at: float, branch: str | None) -> Turn | None:
    """A failed command with the line that states its error. None if it was our own denial that stopped it."""
    if BANNER in output[: _ERROR_WIDTH // 2]:
        return None
    return make_turn("failure", failure_text(command, seen), at, branch, kept_command(command))


def failure_text(command: str, seen: Signature) -> str:
    """What is kept of a command that failed."""
    # Output without a line that states an error may be any file's content, so none of it is kept.
    error = f": {one_line(seen.headline, _ERROR_WIDTH)}" if seen.states_error else "."
    return f"`{kept_command(command)}` failed{error}"


def without_output(command: str, how: str) -> Signature:
    """What stands for the error of a command whose output is empty or unknown."""
    return signature(f"`{kept_command(command)}` failed {how}")


def passed(
    command: str, output: str, at: float, branch: str | None, *, after_failure: bool, fix: Fix | None
) -> list[Turn]:
    """The turn of a command that passed. One that only reads is kept only right after a failure."""
    if not (after_failure or fix):
        if only_reads(steps(_working_lines(command))) or plainly_failed(output):
            return []
        return [make_turn("ran", f"`{kept_command(command)}` passed.", at, branch)]
    text = f"`{kept_command(command)}` ran {'next' if after_failure else 'later'}, and passed."
    return [replace(make_turn("retry", text, at, branch), fix=fix.to_json() if fix else None)]


def has_substance(text: str) -> bool:
    """Whether the text is long enough to have a subject."""
    start = text[:_READ_CHARS].replace(PASTED, "")
    return len(set(terms(start))) >= _LEAST_TERMS or bool(identifiers(start))


def is_about_the_work(text: str) -> bool:
    """Whether the text asks what was done or what is left, and names no subject."""
    return all(term in _ABOUT_THE_WORK or term.isdigit() for term in terms(text[:_READ_CHARS]))
