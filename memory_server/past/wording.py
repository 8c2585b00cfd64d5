"""What a prompt's wording tells: whether it has a subject, and whether it looks back."""

import re

from memory_server.text.prompts import PASTED
from memory_server.text.terms import identifiers, terms

#: Words of steering and of everyday chores. They are close to every conversation, and about none.
_ROUTINE = frozenset(
    terms(
        "yes yeah yep no nope ok okay sure thanks thank great good nice perfect fine right cool lgtm hi hello hey "
        "sounds looks go ahead continue proceed carry resume next done finish let lets please start begin stop wait "
        "commit push pull merge merged rebase branch pr create open raise main master git latest everything check run "
        "rerun test build lint fix fail failure error bug broken issue problem code try look make work change update "
        "add file still wrong help see review implement plan step task one first second option want need get use "
        "tell show know think ready approve ship deploy release stage message summarize summary explain status ci "
        "changelog changelog.md md"
    )
)
#: Words with which one asks about the past, whatever about.
_ABOUT_THE_PAST = frozenset(
    terms(
        "yesterday today last time week month day ago earlier previous previously recent recently lately session "
        "conversation chat happen happened remember remind recall discuss discussed talk talked decide decided say "
        "said leave left like way history morning night far accomplish recap pick get got progress standup summary ask give "
        ""
        "monday tuesday wednesday thursday friday saturday sunday"
    )
)
_LOOKS_BACK = re.compile(
    r"(?i)\b(?:yesterday|last (?:time|week|night|month|session|conversation|chat)|the other day|(?:days?|weeks?) ago"
    r"|(?:earlier|previous|prior|past|another|other) (?:session|conversation|chat|discussion)s?|previously"
    r"|(?:we|you|i)(?:['’]ve| have| had| already)* (?:decided|discussed|agreed|talked|settled|chose|tried this)"
    r"|(?:what|why|how|when|where) (?:did|had|were) we|didn['’]t we|remember (?:when|how|what|why)|remind me"
    r"|(?:as|like) (?:we did )?before|le(?:ft|ave) off)\b"
)
_ASKS_WHAT_WAS_DONE = re.compile(
    r"(?i)\bwhat(?:['’]s)? (?:\w+ ){0,2}(?:we|i|you|happened|changed|done)\b|\b(?:recap|stand-?up|summar\w+|worked on)\b"
)
_REPORTS_OR_ASKS_WHY = re.compile(
    r"(?i)\b(?:why|fail\w*|broke\w*|break\w*|crash\w*|errors?|bug\w*|slow|hangs?|wrong|down|flaky)\b"
)
_LEAST_TERMS = 2
_READ_CHARS = 2000


def subject_terms(text: str) -> set[str]:
    """The terms that say what a text is about."""
    found = set(terms(text[:_READ_CHARS].replace(PASTED, ""))) - _ROUTINE - _ABOUT_THE_PAST
    return {term for term in found if not term.isdigit()}


def has_substance(text: str) -> bool:
    """Whether the text has a subject. "Yes" and "commit and push" have none."""
    return len(subject_terms(text)) >= _LEAST_TERMS or bool(identifiers(text[:_READ_CHARS]) - _ROUTINE)


def looks_back(text: str) -> bool:
    """Whether the text refers to earlier work."""
    return bool(_LOOKS_BACK.search(text[:_READ_CHARS]))


def is_short_report(text: str) -> bool:
    """Whether the text has a subject of one word, and says that it is broken or asks why: "backups are failing"."""
    return len(subject_terms(text)) == 1 and bool(_REPORTS_OR_ASKS_WHY.search(text[:_READ_CHARS]))


def asks_what_was_done(text: str) -> bool:
    """Whether the text asks for an account of earlier work. A task may name a day without doing so."""
    return looks_back(text) and (
        not has_substance(text) or bool(_ASKS_WHAT_WAS_DONE.search(text[:_READ_CHARS]))
    )
