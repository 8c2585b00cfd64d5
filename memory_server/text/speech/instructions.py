"""The instructions in what a user typed, and finding those that they typed in several conversations."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from memory_server.memory import digest
from memory_server.text.speech.prompts import is_lasting_rule, statements
from memory_server.text.terms import terms

#: The kinds of turn that can hold an instruction. An answer is mostly an option that the agent worded.
OWN_WORDS = ("prompt", "rejection")

#: What a clause may open with before it says anything.
_FILLER = (
    r"(?:(?:yes|yeah|yep|ok(?:ay)?|oh|hm+|well|so|now|and|also|but|then|plus|please|pls|just|sorry|btw|again"
    r"|i think|let['’]?s|(?:can|could|would|will) (?:you|we)|i (?:want|need|['’]d like|would like) you to)\b\W{0,8}+){0,6}"
)
#: Wording that limits an instruction to the task at hand.
_FOR_NOW = re.compile(
    r"(?i)\b(?:yet|for now|right now|this time|this once|today|tonight|for the (?:moment|time being)|at (?:the moment|this "
    r"(?:point|stage))|until (?:i|we)|(?:in|for|on) this (?:pr|task|session|conversation|case|one|branch|commit|change|step))\b"
    r"|\b(?:do not|don['’]?t) \w+(?: (?:it|this|that|them|these|those|anything|any (?:\w+ )?(?:changes?|code|files?|edits?)))?\W*$"
)
_VERBS = (
    "add address ask audit avoid branch build bump call check clean commit create delete deploy do document ensure "
    "explain fix follow format generate give include install keep leave lint log make mark mention merge move name open "
    "prefer prefix publish pull push put read rebase release remove rename reply respond review run save show sign skip "
    "sort squash start stick stop store tag test update use validate verify wait wrap write answer be speak talk "
    "always never only don't dont no remember"
)
_INSTRUCTS = re.compile(
    rf"(?i)(?:{'|'.join(_VERBS.split())})\b|.*\b(?:should|must|needs? to|ha(?:s|ve) to|prefer|we use)\b|.*(?:请|不要|必须|ください)"
)
_CLAUSE_END = re.compile(
    rf"(?i)\.\.+\s*|;\s+|\s[-–—]+\s|(?:,|,? and|,? but|,? then)\s+(?={_FILLER}(?:{'|'.join(_VERBS.split())})\b)"
)
_OPENING = re.compile(rf"(?i)(?:\d+[.)]\s+|[-*•]\s+)?{_FILLER}")
_NEGATED = re.compile(
    r"(?i)\W*(?:never|do not|don['’]?t(?! forget)|avoid|stop|not?|skip)\b"
    r"|.*\b(?:should|must)(?: not|n['’]?t| never)\b|.*(?:不要|ないで)"
)
#: Words that leave an instruction the same.
_LIGHT = frozenset(
    terms(
        "always never ensure make sure use follow run create add need must want like also well proper properly remember "
        "forget dont avoid stop prefer instead rather let lets new latest recent thing anything everything one get go "
        "ahead put keep necessary required accordingly yes ok okay think"
    )
)
#: Words of everyday steering. An instruction of these alone asks for the next step, however often it comes.
_STEPS = frozenset(
    terms(
        "commit push pull pr merge open fix issue problem error bug change code file check look test build continue "
        "implement implementation plan start review comment address finding work task step phase next first try update "
        "show explain give tell read verify done fail failure ci main master branch status see wait delete remove "
        "message local good item suggestion feedback option recommendation applicable back repo"
    )
)
_REQUEST = re.compile(r"(?i)\b(?:can|could|would|will) (?:you|we)\b")
_EXCEPTION = re.compile(r"(?i)\b(?:unless|except)\b")
_FORBIDS = re.compile(r"(?i)(?:do not|don['’]?t|avoid) (?!know|think|see|understand|worry)")
_MARKUP = re.compile(r"(?m)^(?:#{1,4} |\|.*\|$)|\*\*\w[^*\n]*\*\*[^\0]*\*\*\w")
_MAX_TYPED_CHARS, _MAX_CLAUSE_CHARS, _MAX_GIST = 1500, 300, 12
#: Two instructions are the same if they share these parts of the shorter and of the longer one's terms.
_OF_SHORTER, _OF_LONGER = 0.66, 0.5
#: A memory says what an instruction says if it holds this share of its terms.
_HELD_SHARE = 0.7


@dataclass(frozen=True)
class Instruction:
    """One clause that tells the agent what to do or not to do."""

    clause: str
    #: The sentence around it, with whatever qualifies that.
    statement: str
    #: The terms that say what it asks for.
    gist: frozenset[str]
    negated: bool

    @property
    def key(self) -> str:
        """A digest that is equal for instructions with one gist."""
        return digest(sorted(self.gist), self.negated)

    @property
    def subject(self) -> frozenset[str]:
        """The terms of its gist that are not those of everyday steering."""
        return self.gist - _STEPS

    @property
    def wording(self) -> str:
        """How it reads as a rule. One that is worded as a rule stays whole, so that it keeps its exceptions."""
        return (
            _without_opening(self.statement)
            if is_worded_as_a_rule(self.clause) or _EXCEPTION.search(self.statement)
            else self.clause
        )


@dataclass(frozen=True)
class Typed:
    """One time that an instruction was typed."""

    instruction: Instruction
    #: The client's id for the conversation.
    conversation: str
    #: Empty where it is not known from the past.
    episode: str = ""
    #: In seconds since 1970.
    at: float = 0


@dataclass(frozen=True)
class Repeat:
    """An instruction, with each time that it was typed."""

    #: The time that it was typed in its most usual words.
    example: Typed
    times: list[Typed]

    @property
    def conversations(self) -> int:
        """In how many conversations it was typed."""
        return len({each.conversation for each in self.times})

    @property
    def episode(self) -> str | None:
        """An episode in which it was typed, if the past has one."""
        return next((each.episode for each in (self.example, *self.times) if each.episode), None)

    @property
    def wording(self) -> str:
        """The user's words for it."""
        return self.example.instruction.wording


def _without_opening(text: str) -> str:
    """The text without a first "yes, please" or the like."""
    return _OPENING.sub("", text, count=1).strip()


def is_held_in(gist: frozenset[str], text: str) -> bool:
    """Whether a memory's text has most of these terms."""
    return len(gist.intersection(terms(text))) >= _HELD_SHARE * len(gist)


def is_worded_as_a_rule(clause: str) -> bool:
    """Whether the clause says that it is to last, or forbids something."""
    return is_lasting_rule(clause) or bool(_FORBIDS.match(clause))


@lru_cache(maxsize=5000)
def instructions(text: str) -> tuple[Instruction, ...]:
    """The instructions in a user's text, apart from those for the task at hand and those for the next step."""
    # A long text, or one with headings, tables or bold words, was most likely pasted or sent by a script.
    if len(text) > _MAX_TYPED_CHARS or _MARKUP.search(text):
        return ()
    return tuple(each for statement in statements(text) for each in _clauses(statement))


def _clauses(statement: str) -> Iterator[Instruction]:
    is_question = statement.endswith(("?", "？")) and not _REQUEST.search(statement)
    is_log_line = statement.startswith("[")
    if is_question or is_log_line or _FOR_NOW.search(statement):
        return
    for part in _CLAUSE_END.split(statement):
        clause = _without_opening(part).rstrip(",")
        if len(clause) > _MAX_CLAUSE_CHARS or _FOR_NOW.search(clause):
            continue
        gist = frozenset(terms(clause)) - _LIGHT
        has_subject = len(terms(clause)) > 1 and any(not term[-1].isdigit() for term in gist - _STEPS)
        instructs = is_worded_as_a_rule(clause) or (has_subject and _INSTRUCTS.match(clause))
        if instructs and 0 < len(gist) <= _MAX_GIST:
            yield Instruction(clause, statement, gist, bool(_NEGATED.match(clause)))


def find_repeats(typed: Iterable[Typed], least: int = 3) -> list[Repeat]:
    """The instructions typed in at least `least` conversations, the commonest first. Each time belongs to one of them."""
    by_key: dict[str, list[Typed]] = defaultdict(list)
    for each in typed:
        by_key[each.instruction.key].append(each)
    times = [by_key[key] for key in sorted(by_key)]
    alike = _comparer([own[0].instruction for own in times])
    # For each time that something was typed, the number of its instruction and that of its conversation.
    instruction_of = np.repeat(np.arange(len(times)), list(map(len, times)))
    conversation_of = np.unique([each.conversation for own in times for each in own], return_inverse=True)[1]

    def count_conversations(members: NDArray[np.bool_]) -> int:
        return int(np.count_nonzero(np.bincount(conversation_of[members[instruction_of]])))

    reach = [count_conversations(alike(n)) for n in range(len(times))]

    def rank(n: int) -> tuple[int, int]:
        return -reach[n], -len({each.conversation for each in times[n]})

    left, found = np.ones(len(times), bool), []
    # Each group forms around one wording, so that a chain of small differences cannot join two instructions.
    for n in sorted(range(len(times)), key=rank):
        if left[n] and reach[n] >= least and count_conversations(members := alike(n) & left) >= least:
            left &= ~members
            example = max(
                times[n], key=lambda each: (_is_rule(each), -len(each.instruction.wording), each.at)
            )
            found.append(
                Repeat(example, [each for member in np.flatnonzero(members) for each in times[member]])
            )
    # Two clauses of one sentence may both be repeats, and both read as that sentence.
    by_wording = {each.wording: each for each in sorted(found, key=lambda repeat: repeat.conversations)}
    return sorted(by_wording.values(), key=lambda repeat: -repeat.conversations)


def _comparer(given: Sequence[Instruction]) -> Callable[[int], NDArray[np.bool_]]:
    """A function that says which of the instructions ask for the same as the nth, perhaps in somewhat other words.

    It is compared with all at once, since prompts that follow a pattern make thousands that are alike.
    """
    holders = defaultdict(list)
    for n, each in enumerate(given):
        for term in each.gist:
            holders[term].append(n)
    arrays = {term: np.array(numbers) for term, numbers in holders.items()}
    sizes, negated = np.array([len(each.gist) for each in given]), np.array([each.negated for each in given])

    def count_shared(own: Iterable[str]) -> NDArray[np.int_]:
        counts = np.zeros(len(given), int)
        for term in own:
            counts[arrays[term]] += 1
        return counts

    def same_as(n: int) -> NDArray[np.bool_]:
        own = given[n]
        shared, subjects = count_shared(own.gist), count_shared(own.subject)
        shorter, longer = np.minimum(sizes, len(own.gist)), np.maximum(sizes, len(own.gist))
        is_close = shared >= np.maximum(2, _OF_LONGER * longer)
        if_contained = (shared == longer) | (subjects >= np.where(is_close, 1, 2))
        otherwise = is_close & (shared >= _OF_SHORTER * shorter) & (subjects >= 2)
        return np.asarray(np.where(shared == shorter, if_contained, otherwise) & (negated == own.negated))

    return same_as


def _is_rule(typed: Typed) -> bool:
    return is_worded_as_a_rule(typed.instruction.clause)
