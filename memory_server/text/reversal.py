"""Whether a new wording of a rule says the opposite of the old one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from memory_server.text.terms import terms

_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|[;\n。；！]|\s[-–—]\s")
#: What a word does to the sense of the words after it. The first pattern that matches decides.
_CUES = re.compile(
    r"(?P<turns>\b(?:without|skip\w*|omit\w*|forget|disabl\w+|exclud\w+|ignor\w+|remov\w+|deny|reject)\b)"
    r"|(?P<forbids>\b(?:never|not|no|none|nor|neither|cannot|\w+n['’]?ts?(?<=['’]t)|don['’]?ts?|avoid\w*|stop|forbid"
    r"|ban|disallow|prohibit|refrain|instead of|rather than|over)\b|禁止|不要|不得|不能|避免|❌)"
    r"|(?P<obliges>\b(?:always|but|instead|prefer)\b|(?<=[,:] )(?:use|run)\b(?=.* instead\b)|(?<=, )use\b|必须|务必|✅)"
)
#: These forbid what stands before them too.
_FORBIDS_ALL = re.compile(
    r"\b(?:forbidden|prohibited|banned|disallowed|discouraged|deprecated|optional|off.limits"
    r"|(?:not|never|no longer|\w+n['’]t) (?:be \w+|allowed|permitted|ok|okay|fine|required|needed|necessary))\b"
    r"|ないで|しない"
)
_STRUCK_OUT = re.compile(r"~~[^~]+~~")
_OPPOSITES = [
    ("before", "after"),
    ("above", "below"),
    ("at least", "at most"),
    ("more than", "less than|fewer than"),
    ("inside", "outside"),
    ("if|when", "unless"),
    ("true", "false"),
    ("on", "off"),
    ("only", "except"),
]
#: Words that any rule may have, and that are not what it is about.
_FILLERS = frozenset(terms("use run must always never need make sure ensure allowed fine ok may"))


@dataclass
class _Sense:
    """The terms that a text asks for, and those that it rules out."""

    wanted: set[str] = field(default_factory=set)
    #: One set for each stretch of words that is ruled out.
    bans: list[set[str]] = field(default_factory=list)

    @property
    def banned(self) -> set[str]:
        return set().union(*self.bans)

    def add(self, words: str, forbidden: bool) -> None:
        found = set(terms(words)) - _FILLERS
        if forbidden:
            self.bans.append(found)
        else:
            self.wanted |= found


def _sense(text: str) -> _Sense:
    sense = _Sense()
    for whole in _SENTENCE_END.split(text.lower().replace("*", "").replace(":\n", ": ")):
        sentence, count = _FORBIDS_ALL.subn(" ", whole)
        forbidden, start = bool(count), 0
        for cue in _CUES.finditer(sentence):
            sense.add(sentence[start : cue.start()], forbidden)
            forbidden = not forbidden if cue["turns"] else bool(cue["forbids"])
            start = cue.end()
        sense.add(sentence[start:], forbidden)
    return sense


def _lifts_a_ban(one: _Sense, other: _Sense) -> bool:
    """Whether `other` asks for most of what it repeats from one of the bans of `one`."""
    asked = other.wanted - other.banned
    return any(2 * len(ban & asked) > len(ban & (asked | other.banned)) for ban in one.bans)


def _swaps_opposites(old: str, new: str) -> bool:
    def more(words: str) -> int:
        before, after = (len(re.findall(rf"(?i)\b(?:{words})\b", text)) for text in (old, new))
        return after - before

    return any(more(one) * more(other) < 0 for one, other in _OPPOSITES)


def _differs_by_a_negation(old: str, new: str) -> bool:
    """Whether the two have the same words in the same order, but for an odd number of negations."""
    words, negations = [], 0
    for text in (old.lower(), new.lower()):
        rest, count = _FORBIDS_ALL.subn(" ", text)
        negations += count + sum(not cue["obliges"] for cue in _CUES.finditer(rest))
        words.append([term for term in terms(_CUES.sub(" ", rest)) if term not in _FILLERS])
    return words[0] == words[1] and negations % 2 == 1


def reverses(old: str, new: str, forbidden: Sequence[str] = ()) -> bool:
    """Whether `new` turns the sense of `old` round. `forbidden` is what a guard on the old rule denies.

    A guard's rule is also reversed when it has come to ask for that thing, or to rule out another in its place.
    """
    had_words, (new, struck) = set(terms(_STRUCK_OUT.sub("", old))), _STRUCK_OUT.subn("", new)
    if struck and 2 * len(had_words.intersection(terms(new))) < len(had_words):
        return True
    old = _STRUCK_OUT.sub("", old)
    before, after = _sense(old), _sense(new)
    if _lifts_a_ban(before, after) or _lifts_a_ban(after, before):
        return True
    if _differs_by_a_negation(old, new) or _swaps_opposites(old, new):
        return True
    denied = set(terms(" ".join(forbidden)))
    still_stands = before.banned <= after.banned and before.wanted <= after.wanted
    if still_stands or set() < denied & before.banned <= after.banned:
        return False
    # A command is known by its program. "To install packages" does not ask for `npm install`.
    named = {term for item in forbidden for term in terms(item)[:1]}
    is_replaced = denied & before.banned and not denied & after.banned and after.banned - before.banned
    return bool(named & (after.wanted - before.wanted) or is_replaced)
