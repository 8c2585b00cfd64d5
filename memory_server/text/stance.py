"""What a statement rules out, allows and asks for, as far as English wording shows; and whether two are opposed.

Similarity cannot tell: "mocks are fine for the HTTP layer" is far from "No mocks in tests".
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from memory_server.text.instructions import without_opening
from memory_server.text.terms import terms

Terms = frozenset[str]

_READ_CHARS = 2000
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\.\.+|\n+")
_CLAUSE_END = re.compile(
    r"(?i)[;:()]\s|[()]|\s[-–—]+\s|,? (?:but|so) |,\s+|\band (?=(?:never|always|do not|don['’]?t|use)\b)"
)
#: What follows gives a reason, a condition or an exception, and takes no stance.
_ASIDE = re.compile(
    r"(?i)\b(?:because|since|unless|except|other than|apart from|if|so that|otherwise|which)\b"
)
_EXCEPTION = re.compile(r"(?i)\b(?:unless|except|other than|apart from|but|only)\b")
_ALLOWS = re.compile(
    r"(?i)(?:\b(?:is|are)|['’]s) (?:(?:now|actually|also|totally|perfectly|again) )*(?:fine|ok(?:ay)?|allowed|permitted|acceptable)\b"
    r"|\b(?:you|we) (?:may|can now|now can|are (?:now )?(?:allowed|free))\b(?! not)"
    r"|\b(?:you|we) can\b(?!['’]t| not).*\b(?:now|again|after all)\b"
    r"|\bfeel free\b|^(?:actually )?(?:i |we )?allow\b|\bi don['’]?t mind\b|\bno longer (?:forbidden|banned|applies|holds)\b"
    r"|^actually\W+(?:you|we) can\b(?!['’]t| not)"
)
_LIFTS = re.compile(
    r"(?i)\b(?:forget|ignore|drop(?:ped)?|lift(?:ed)?|scrap(?:ped)?|relax(?:ed)?)\b.*\b(?:rule|ban|restriction|policy|what i said)\b"
    r"|\b(?:rule|ban|restriction|policy)\b.*\b(?:no longer|(?:does not|doesn['’]?t) apply|is (?:gone|lifted|obsolete))"
)
#: A complaint, or an account of what happened, asks for nothing. A choice that was made still counts.
_REPORTS = re.compile(
    r"(?i)(?:why\b|(?:you|i|it|someone|somebody)(?: have|['’]ve| has| just| again| still| already)* "
    r"(?!need|switched|moved|migrated|decided|adopted|changed|replaced|picked)"
    r"(?:\w+ed|ran|made|wrote|broke|forgot|keep|kept|were|are \w+ing"
    r"|did(?:n['’]?t)?|haven['’]?t)\b)"
)
#: With these, to rule a thing out is to release the agent from a duty.
_RELEASES = re.compile(
    r"(?i)(?:\bno need|(?:no longer|not|n['’]t) (?:have to|need)|^(?:do not|don['’]?t)\b.* any ?more|^stop \w+ing|can skip)\b"
)
_RULED_OUT_BEFORE = re.compile(
    r"(?i)(.*?)\b(?:is|are) (?:now )?(?:forbidden|banned|prohibited|off.limits|optional"
    r"|(?:not|no longer) (?:allowed|permitted|used|needed|required|necessary|ok|fine))\b"
)
_RULES_OUT = re.compile(
    r"(?i)\b(?:never|(?:do not|don['’]?t)(?! forget)|no longer|no need|no more|no(?=[ -]\w)|not(?! only| just)|cannot|\w+n['’]t|avoid|"
    r"stop(?= \w+ing)|instead of|rather than|without(?= using)|(?<=^)(?:skip|drop|ditch)|(?<=can )skip"
    r"|(?:switch|mov|migrat)\w* (?:away from|off|from))\b"
)
_PREFERS_OVER = re.compile(r"(?i)^((?:\w+ )?(?<!never )prefer \S+) over (?=\S+$)")
_ADOPTS = re.compile(
    r"(?i)\b(?:uses?|using|prefer|adopt\w*|choose|chose|go(?:ing)? with"
    r"|(?:switch|mov|migrat)\w*(?: \S+){0,4}? (?:back )?to|go back to)\b"
)
_PLACE = re.compile(
    r"(?i)\b(?:in|inside|for|on|to|into|from|with|without|when|while|before|after|under|at|during|as|over)\b"
)
_PURPOSE = re.compile(r"(?i)\bfor\b([^.;,]*)")
# An alternative often carries its reason: "MongoDB (no transactions)".
_REASON = re.compile(r"\s[(—–-]|[:;,]\s|\s(?:because|since|as it)\s")
#: Words that carry no subject.
_LIGHT = frozenset(
    terms(
        "use keep switch option plain just always never ever must need want make sure run add put write directly anymore "
        "longer actually fine ok okay allowed let lets go ahead anything thing one new try avoid prefer may feel free"
    )
)
#: Words so common in coding that sharing one of them says nothing.
_COMMON = frozenset(
    terms(
        "commit push pull merge edit change modify touch delete remove create update fix test build file code folder "
        "directory branch check install call ask work start open read see know think get set show issue error pr"
    )
)
#: With these a clause names a thing without asking for it.
_ONLY_MENTIONS = frozenset(
    terms("remove delete replace rid revert undo find list search look check show explain review")
)
#: A text names an option if it holds this share of its terms, and at least two if it has so many.
_NAMED_SHARE = 0.6
#: A clause asks for what is ruled out if that makes up this share of it.
_MAIN_SHARE = 0.5


@dataclass(frozen=True)
class Phrase:
    """A thing, and where or how: "mocks" and "in tests"."""

    head: Terms
    whole: Terms


@dataclass
class Stance:
    """What the clauses of a text are against and for."""

    ruled_out: list[Phrase] = field(default_factory=list)
    #: The clauses that permit something, and those that speak of ending a rule.
    allowed: list[Terms] = field(default_factory=list)
    lifted: list[Terms] = field(default_factory=list)
    #: What it says need not be done any more.
    released: list[Terms] = field(default_factory=list)
    #: What it says to use.
    adopted: list[Phrase] = field(default_factory=list)
    #: Every clause that is not negated.
    affirmed: list[Terms] = field(default_factory=list)


def _terms(text: str) -> Terms:
    return frozenset(terms(text)) - _LIGHT


def phrase(text: str) -> Phrase:
    """The words as a phrase. Its head ends at the first preposition that follows a subject."""
    head = next(filter(None, map(_terms, _PLACE.split(text))), frozenset())
    return Phrase(head, _terms(text))


@lru_cache(maxsize=5000)
def stance(text: str) -> Stance:
    """The stance of a text. A question takes none."""
    found = Stance()
    for sentence in _SENTENCE_END.split(text[:_READ_CHARS]):
        if not sentence.rstrip("! ").endswith("?"):
            is_negated = False
            for clause in _CLAUSE_END.split(_ASIDE.split(sentence)[0]):
                is_negated = _read_clause(without_opening(clause), found, is_negated)
    return found


def _read_clause(clause: str, found: Stance, follows_negation: bool) -> bool:
    """Add the clause to the stance. Returns whether it ends in a negation, which may go on as a list."""
    if _LIFTS.search(clause):
        found.lifted.append(_terms(clause))
        return False
    if _REPORTS.match(clause):
        return False
    if before := _RULED_OUT_BEFORE.match(clause):
        found.ruled_out.append(phrase(before[1]))
        return False
    clause = _PREFERS_OVER.sub(r"\1 rather than ", clause)
    negation = _RULES_OUT.search(clause)
    if _ALLOWS.search(clause) and not (negation and re.search(r"(?i)\b(?:not|skip|never)\b", negation[0])):
        found.allowed.append(_terms(clause))
        return False
    if not negation and follows_negation and len(clause.split()) <= 3 and not _ADOPTS.search(clause):
        found.ruled_out.append(phrase(clause))
        return True
    affirmed, denied = (clause[: negation.start()], clause[negation.end() :]) if negation else (clause, "")
    if negation and re.match(r"(?i)switch|mov|migrat", negation[0]):
        denied, _, chosen = denied.partition(" to ")
        affirmed = f"use {chosen}"
    found.ruled_out += [phrase(part) for part in re.split(r"(?i) n?or ", denied) if part]
    found.affirmed.append(_terms(affirmed))
    if _RELEASES.search(clause):
        found.released.append(phrase(denied).head - _COMMON)
    if adopting := _ADOPTS.search(affirmed):
        found.adopted.append(phrase(affirmed[adopting.end() :]))
    return bool(negation)


def _permits(clause: Terms, forbidden: Phrase) -> bool:
    if telling := forbidden.head - _COMMON:
        return 2 * len(telling & clause) >= len(telling) + (len(telling) > 2)
    return len(forbidden.whole) > 1 and len(forbidden.whole & clause) >= max(
        2, _NAMED_SHARE * len(forbidden.whole)
    )


def _asks_for(text: Stance, forbidden: Phrase) -> bool:
    whole = forbidden.whole
    if any(
        each.head == forbidden.head and (each.whole <= whole or whole <= each.whole) for each in text.adopted
    ):
        return bool(forbidden.head - _COMMON)
    naming = (each for each in text.affirmed if whole <= each and len(whole) >= _MAIN_SHARE * len(each))
    return len(whole) > 1 and any(_ONLY_MENTIONS.isdisjoint(each - whole) for each in naming)


def _affirms_what_is_ruled_out(one: Stance, other: Stance) -> bool:
    """Alone this is weak evidence. If it holds both ways, the two have swapped sides."""
    ruled_out = [each.whole for each in other.ruled_out if each.whole and each not in one.ruled_out]
    return any(whole <= clause for whole in ruled_out for clause in one.affirmed)


def goes_against(text: str, rule: str, commands: Iterable[str] = ()) -> bool:
    """Whether the text allows or asks for what the rule, with the commands that it forbids, rules out."""
    own, other = stance(text), stance(rule)
    stated = _terms(rule[:_READ_CHARS])
    if any(len(lift & stated - _COMMON) >= min(2, len(stated - _COMMON) / 2) > 0 for lift in own.lifted):
        return True
    if any(duty and duty <= each for duty in own.released for each in other.affirmed):
        return True
    if _affirms_what_is_ruled_out(own, other) and _affirms_what_is_ruled_out(other, own):
        return True
    # To repeat a rule's own exception is not to change it.
    allowed = [each for each in own.allowed if not (each <= stated and _EXCEPTION.search(rule))]
    return any(
        any(_permits(clause, forbidden) for clause in allowed) or _asks_for(own, forbidden)
        for forbidden in (*other.ruled_out, *map(phrase, commands))
        if forbidden.whole and not any(same.whole == forbidden.whole for same in own.ruled_out)
    )


def names_option(mentioned: Terms, option: str, chosen: str) -> bool:
    """Whether the terms name a rejected option, by the words that tell it from what was `chosen`."""
    words = _terms(_REASON.split(option)[0])
    telling = words - _terms(chosen) or words
    return bool(telling) and len(telling & mentioned) >= max(
        len(telling) * _NAMED_SHARE, min(len(telling), 2)
    )


def adopts_option(text: str, option: str, chosen: str, *, is_decision: bool) -> bool:
    """Whether the text takes up an option that was rejected for what was `chosen`, and not for another purpose."""
    own = stance(text)
    taken = [*own.allowed, *(own.affirmed if is_decision else (each.whole for each in own.adopted))]
    purposes = [_terms(" ".join(_PURPOSE.findall(each))) for each in (text, chosen)]
    is_elsewhere = all(purposes) and _terms(text).isdisjoint(_terms(chosen))
    return not is_elsewhere and any(names_option(clause, option, chosen) for clause in taken)


def differ_in_a_number(first: str, second: str) -> bool:
    """Whether the texts are the same but for one number."""
    one, other = (terms(text[:_READ_CHARS]) for text in (first, second))
    differing = [pair for pair in zip(one, other, strict=False) if pair[0] != pair[1]]
    return (
        len(one) == len(other) > 2 and len(differing) == 1 and all(term[0].isdigit() for term in differing[0])
    )
