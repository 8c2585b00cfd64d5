"""Which status a decision record has, given what it says about that and its later amendments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from memory_server.transfer.formats.record_fields import DATE, plain, read_date

PROPOSED = ("proposed", "pending", "draft")
REFUSED = ("rejected", "declined", "withdrawn", "abandoned", "cancelled", "canceled")
RETIRED = ("deprecated", "obsolete", "retired", "revoked", "reverted", "archived")
SUPERSEDED = "superseded"
_ADOPTED = ("accepted", "approved", "adopted", "implemented", "done", "active", "reinstated")
# A record moves through these stages, so a later stage wins in whichever order they are listed.
_STAGES = (PROPOSED, (*_ADOPTED, *REFUSED), (*RETIRED, SUPERSEDED))
_STAGE = {word: number for number, words in enumerate(_STAGES) for word in words}
_SPELLINGS = {
    SUPERSEDED: re.compile(r"(?i)\bsuper[sc]e+d+ed\b|\b(?:replaced|obsoleted)(?= by\b)"),
    "rejected": re.compile(
        r"(?i)\b(?:not (?:accepted|approved|adopted|pursued|planned|doing)|denied|refused|discarded|dismissed"
        r"|(?:won['’]?t|will not)[ _-]?(?:do|fix|implement|adopt))\b"
    ),
    "obsolete": re.compile(
        r"(?i)\b(?:no longer (?:valid|applicable|applies|relevant|in (?:use|force|effect)|used|active|current)"
        r"|outdated|obsoleted|invalidated|rescinded)\b"
    ),
}
_WORD = "|".join(_STAGE)

# A clause states a status if only such words come before it. "The old queue was superseded" states none.
_LEAD = (
    r"(?:\W|\d|(?:on|as of|since|and|but|status|note|warning|important|amended|amendment|updated?|edit|changed to"
    r"|later|then|now|finally|subsequently|(?:this|it)(?: adr| record| decision| proposal| document)? (?:is|was|has)"
    r"|been)\b)*+"
)
_STATEMENT = re.compile(rf"(?P<lead>{_LEAD})(?P<word>{_WORD})\b(?P<tail>.*)")
# What may follow the word. In "Rejected options are listed below" it is an adjective.
_TAIL = re.compile(
    r"\W*(?:$|\d|(?:by|on|in|as|at|with|for|after|since|because|due|following|per|see|again)\b)| ?\[| [-–—] "
)
_DISCLAIMED = re.compile(
    r"\W*(?:in part|part(?:ial)?ly|(?:by\W*)?(?:this|n/?a|none|nothing|no|tbd)\b|by\W*$|: ?[-–—]?$)"
)
_PASSED_OVER = re.compile(rf"{_LEAD}(?:$|(?:super[sc]edes|amends|replaces|by|see)\b)")
_SEQUENCE = re.compile(r"→|\b(?:later|then|now|finally|subsequently|updated?|amended|again|reinstated)\b")
_NOT_IN_FORCE = re.compile(r"~~[^~]*~~|<(del|s)>.*?</\1>|^\W*\[ \].*")
# A line in lower case goes on from a long line before it that did not end its sentence.
_WRAPPED_LINE = re.compile(r"(?<=[^\n]{29}[^\n.!:])\n(?=[a-z])(?![a-z -]{1,20}:)")
_NEXT_CLAUSE = re.compile(rf"[,|]|(?=→)|\((?!@)| (?=and |but |then )|(?<=[a-z]) [-–—/] (?=(?:{_WORD})\b)")
_COMPACT_DATE = re.compile(r"@\d{8}")
_CHOICES = re.compile(rf"\b(?:{_WORD})(?:\W{{0,3}}[|/]\W{{0,8}}(?:{_WORD})\b){{2}}")

# Where a title sets a status apart: [Rejected] Use Kafka, Rejected: Use Kafka, Use Kafka - Rejected
_TITLE_MARK = re.compile(r"[\[(]([^\[\]()]{1,60})[\])]|^([^:]{1,30}?)(?::| [-–—]) | [-–—] ([^-–—]{1,40})$")


@dataclass(frozen=True)
class _Statement:
    word: str
    date: str | None
    #: It says that it comes after what stands before it.
    is_amendment: bool


def is_list_of_choices(text: str) -> bool:
    """Whether a template's `Proposed | Accepted | Rejected` was left as it is."""
    return bool(_CHOICES.search(_normal(text.strip().partition("\n")[0])))


def current_status(stated: list[str], remarks: list[str]) -> str:
    """The status word that holds, or "". `stated` are labelled as the status, and `remarks` may amend it."""
    found = [statement for text in stated for statement in _statements(text, labelled=True)]
    found += [statement for text in remarks for statement in _statements(text, labelled=False)]
    current = None
    for statement in found:
        if current is None or _overrides(statement, current):
            current = statement
    return current.word if current else ""


def is_partial(text: str) -> bool:
    """Whether a status holds only in part, as "Partly superseded" does, which leaves the record active."""
    return bool(
        re.match(
            rf"\W*(?:part(?:ial)?ly (?:{_WORD})|(?:{_WORD})\W*(?:in part|part(?:ial)?ly))", _normal(text)
        )
    )


def in_title(title: str) -> list[str]:
    """The marks in a title that are a status. In "Retry rejected jobs" the word is the subject."""
    marks = ("".join(groups) for groups in _TITLE_MARK.findall(title))
    return [
        mark
        for mark in marks
        if re.fullmatch(rf"\W*(?:{_WORD})(?: by \W*(?:adr\W*)?\d.*|[\W\d]*)", _normal(mark))
    ]


def in_folder(name: str) -> list[str]:
    """The status that a folder such as `rejected` gives. `accepted` does not outweigh what a record says."""
    word = _normal(re.sub(r"[-_]", " ", name))
    return [word] if word in _STAGE and word not in _ADOPTED else []


def _overrides(new: _Statement, old: _Statement) -> bool:
    if new.date and old.date and new.date != old.date:
        return new.date > old.date
    # Of a deprecated record, the successor is the more useful fact.
    return new.is_amendment or (_STAGE[new.word] >= _STAGE[old.word] and old.word != SUPERSEDED)


def _normal(line: str) -> str:
    line = re.sub(r"\]\([^()]*\)|^\W*\[x\]|:[a-z_]+:", " ", _NOT_IN_FORCE.sub("", plain(line).lower()))
    for word, spelling in _SPELLINGS.items():
        line = spelling.sub(word, line)
    return re.sub(r"-+>|=>|⇒|➡", "→", line)


def _statements(text: str, labelled: bool) -> Iterator[_Statement]:
    """Right after the label, any words may follow the status. Elsewhere it must stand by itself."""
    for line in map(_normal, _WRAPPED_LINE.sub(" ", text).split("\n")):
        # Dates are rewritten as @20250131, so that their own commas and dots split nothing.
        line = DATE.sub(_compact_date, line)
        for sentence in re.split(r"[.;!] ", line):
            for statement in _in_sentence(sentence, labelled):
                labelled = False
                yield statement
        labelled = labelled and not re.search(r"[a-z]", line)


def _in_sentence(sentence: str, labelled: bool) -> Iterator[_Statement]:
    """The statuses that a sentence opens with. Once it turns to prose, the rest is about something else."""
    is_row = sentence.startswith("|")
    for clause in _NEXT_CLAUSE.split(sentence):
        found = _STATEMENT.match(clause)
        if found and not _DISCLAIMED.match(found["tail"]) and (labelled or _stands_alone(found)):
            is_amendment = bool(_SEQUENCE.search(found["lead"] + found["word"]))
            date = _COMPACT_DATE.search(clause) or _COMPACT_DATE.search(sentence)
            yield _Statement(found["word"], date[0] if date else None, is_amendment)
            labelled = False
        elif not (is_row or _PASSED_OVER.match(clause)):
            return


def _stands_alone(found: re.Match[str]) -> bool:
    gives_reason = "@" in found["lead"] and found["tail"].startswith(":")
    return gives_reason or bool(_TAIL.match(found["tail"]))


def _compact_date(found: re.Match[str]) -> str:
    try:
        return "@" + (read_date(found[0]) or "")[:10].replace("-", "")
    except ValueError:
        return "@0"
