"""The instructions in what a user typed, whether two are the same, and which may be meant to last.

Wording cannot tell a lasting rule, so nothing here stores one. It only points; docs/learning.md says why.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from memory_server.memory import digest
from memory_server.text.prompts import is_lasting_rule, statements
from memory_server.text.terms import terms

#: Why a statement may be a lasting rule, the surest first.
Cue = Literal["asks to remember", "lasting", "corrects", "forbids", "prefers"]

#: The kinds of turn that can hold an instruction. An answer is mostly an option that the agent worded.
OWN_WORDS = ("prompt", "rejection")

#: What a clause may open with before it says anything.
_FILLER = (
    r"(?:(?:yes|yeah|yep|ok(?:ay)?|oh|hm+|well|so|now|and|also|but|then|plus|please|pls|just|sorry|btw|again"
    r"|i think|let['’]?s|(?:can|could|would|will) (?:you|we)|i (?:want|need|['’]d like|would like) you to)\b\W{0,8}+){0,6}"
)
_START = rf"(?:^|[,;:(]|\.\.|\s[-–—]+\s|\b(?:and|but|so|also|please|just)\b)\W{{0,8}}+{_FILLER}"
_NOT_ABOUT_ONESELF = r"(?<!\bi )(?<!\bthey )(?<!\bif you )(?<!\bif we )(?<!\bwhy )"
_STATES_OF_MIND = (
    r"(?:know|think|see|understand|get|have|remember|worry|care|mind|believe|seem|work|exist|bother)\b"
)
_CUES: dict[Cue, re.Pattern[str]] = {
    "asks to remember": re.compile(
        rf"(?i){_START}(?:remember\b(?! (?:when|how|what|why|where|if|whether)\b)|(?:keep|bear) in mind"
        r"|note (?:for (?:the )?(?:future|next time|later)))|\bmemori[sz]e\b"
        r"|\b(?:add|save|put|store|write|commit|note|keep)\b[^.?!]{0,50}\b(?:to|in|into) (?:your memory|memory\W*$)"
        r"|记住|覚えて"
    ),
    "lasting": re.compile(
        r"(?i)\b(?:next time|from here on|by default,|in general|in this (?:repo|repository|project|codebase),? we"
        r"|our (?:convention|policy|rule|standard)s?|(?:each|any) time you|not\b[^.?!]{0,40}\bever"
        r"|(?:add|put|note|write|extend)\b[^?!]{0,60}\b(?:claude|agents)\.md)\b"
    ),
    "corrects": re.compile(
        r"(?i)\b(?:you (?:(?:have|['’]ve|still|just|again) )*(?:missed|forgot\w*|ignored|skipped|keep|kept|broke"
        r"|should(?:n['’]?t| not)? have|were (?:not )?supposed|(?:did|have)(?:n['’]?t| not) (?:run|follow|use|update))"
        r"|i(?:['’]ve| have| already)* (?:told|asked) you|(?:as|like) i (?:said|told)|how many times"
        r"|why (?:did|are|do|would) you|not what i|that['’]?s (?:wrong|not how)|wrong (?:approach|way|branch|place))\b"
        r"|^\W*(?:no|nope|wrong)\b\W+(?:\w+ ){0,2}(?:use|put|keep|run|we use|it should|should)\b"
    ),
    "forbids": re.compile(
        rf"(?i){_START}(?:do not|don['’]?t|avoid|stop \w+ing|no more) (?!{_STATES_OF_MIND})\w"
        r"|\b(?:should|must|shall|may)(?: not|n['’]?t)\b|\b(?:better|best|prefer|rather) not\b"
        rf"|\bwe (?:do not|don['’]?t|can['’]?t|cannot) (?!{_STATES_OF_MIND})|\bi (?:do not|don['’]?t) (?:want|like)\b"
        r"|\bnot allowed\b|(?:^|,) ?not (?!sure|yet|now|really|quite|that|working|bad)\w"
        rf"|\b(?:ensure|make sure)\b[^.?!]{{0,60}}\b(?:not|no|don['’]?t)\b"
        r"|^\W*no (?!need|problem|worries|idea|thanks|luck|change|i\b|it\b|we\b|that\b|the\b|this\b|let)\w+ \w+"
        r"|不要|禁止|ないで"
    ),
    "prefers": re.compile(
        r"(?i)\b(?:(?:i|we)(?:['’]d| would)? (?:prefer|rather)|(?:please|we|we should|only) (?:only )?use|stick (?:to|with)"
        r"|should (?:only|use|go|live|stay)|instead of|rather than"
        r"|for (?:every|all|any)|(?:if|where|as) possible|at most|(?:minimum|maximum) of"
        r"|(?:when|before) you \w+|principle|directive|convention|guideline|objective|note this|make a note|make sure|ensure)\b"
    ),
}
#: It binds the task at hand and no other.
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
_CONTRAST = re.compile(r"(?i)^not\b")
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
            without_opening(self.statement)
            if cue_in(self.clause) or _EXCEPTION.search(self.statement)
            else self.clause
        )

    def is_same(self, other: "Instruction") -> bool:
        """Whether both ask for the same, perhaps in somewhat other words."""
        if self.negated != other.negated:
            return False
        shared, (shorter, longer) = len(self.gist & other.gist), sorted((len(self.gist), len(other.gist)))
        telling, is_close = len(self.subject & other.subject), shared >= max(2, _OF_LONGER * longer)
        if shared == shorter:
            return shared == longer or telling >= (1 if is_close else 2)
        return is_close and shared >= _OF_SHORTER * shorter and telling >= 2


def without_opening(text: str) -> str:
    """The text without a first "yes, please" or the like."""
    opening = _OPENING.match(text)
    return text[opening.end() if opening else 0 :].strip()


def gist_of(text: str) -> frozenset[str]:
    """The terms that say what a sentence asks for."""
    return frozenset(terms(text)) - _LIGHT


def is_held_in(gist: frozenset[str], text: str) -> bool:
    """Whether a memory's text has most of these terms."""
    return len(gist.intersection(terms(text))) >= _HELD_SHARE * len(gist)


def is_for_now(text: str) -> bool:
    """Whether the words bind only the task at hand, as "Don't fix anything yet" does."""
    return bool(_FOR_NOW.search(text))


def cue_in(statement: str) -> Cue | None:
    """Why the statement may be a lasting rule, if it may."""
    is_question = statement.endswith(("?", "？"))
    found = [cue for cue, pattern in _CUES.items() if pattern.search(statement[:_MAX_TYPED_CHARS])]
    if "asks to remember" in found:
        return "asks to remember"
    if is_lasting_rule(statement):
        return "lasting"
    if is_question or is_for_now(statement):
        return "corrects" if "corrects" in found else None
    return found[0] if found else None


def is_worded_as_a_rule(clause: str) -> bool:
    """Whether the clause says that it is to last, or forbids something in a way that stands alone."""
    return cue_in(clause) in ("asks to remember", "lasting", "forbids") and not _CONTRAST.search(clause)


def seems_typed(text: str) -> bool:
    """A long text, or one with headings, tables or bold words, was most likely pasted or sent by a script."""
    return len(text) <= _MAX_TYPED_CHARS and not _MARKUP.search(text)


def whole_statement(statement: str) -> Instruction:
    """A statement as one instruction, whatever its clauses."""
    return Instruction(
        statement, statement, gist_of(statement), bool(_NEGATED.match(without_opening(statement)))
    )


@lru_cache(maxsize=5000)
def instructions(text: str) -> tuple[Instruction, ...]:
    """The instructions in a user's text, apart from those for the task at hand and those for the next step."""
    return tuple(_instructions(text))


def _instructions(text: str) -> Iterator[Instruction]:
    for statement in statements(text) if seems_typed(text) else ():
        is_question = statement.endswith(("?", "？")) and not _REQUEST.search(statement)
        is_log_line = statement.startswith("[")
        if is_question or is_log_line or is_for_now(statement):
            continue
        for part in _CLAUSE_END.split(statement):
            clause = without_opening(part).rstrip(",")
            if len(clause) > _MAX_CLAUSE_CHARS or is_for_now(clause):
                continue
            is_rule, gist = is_worded_as_a_rule(clause), gist_of(clause)
            has_subject = len(terms(clause)) > 1 and any(not term[-1].isdigit() for term in gist - _STEPS)
            instructs = has_subject and (_INSTRUCTS.match(clause) or cue_in(clause) == "prefers")
            if 0 < len(gist) <= _MAX_GIST and (is_rule or instructs):
                yield Instruction(clause, statement, gist, bool(_NEGATED.match(clause)))
