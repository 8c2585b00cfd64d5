"""The tests for merging two memories, or for asking about them. Pure functions."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from memory_server.memory import GUARD_FIELDS, MAX_CONSTRAINT, Memory
from memory_server.text.globs import exceptions
from memory_server.text.sameness import NAME, NEGATION, canonical, difference
from memory_server.text.signature import signature
from memory_server.text.terms import terms

#: Cosines under which a pair is no paraphrase, is not looked at, and is no neighbour at all.
PARAPHRASE, CLOSE, NEARBY = 0.68, 0.5, 0.2
_SENTENCE = re.compile(r"[A-Z][\w ,;.'-]{8,70}\.")
_SOURCE_FILE = re.compile(r"(?<![\w-])[\w-]{1,80}\.(?:py|[jt]sx?|go|rs|rb|java|kt|cs|c|cpp|php|exs?)\b")
_MAX_JUDGED = 600


def same_error(first: Memory, second: Memory) -> bool:
    if not (first.error and second.error):
        return False
    one, other = signature(first.error), signature(second.error)
    return first.error == second.error or (bool(one.lines) and one.key == other.key)


def repeats_failure(first: Memory, second: Memory) -> bool:
    # "Error" or "Killed" alone says nothing about which failure it was.
    telling = sum(len(line) for line in signature(first.error or "").lines) >= 16
    telling = telling and not all(
        re.search(r"assert (?:False|0|None)$", line) for line in signature(first.error or "").lines
    )
    # One message from two different files is two failures. Temporary files do not count.
    one, other = (
        set(_SOURCE_FILE.findall(" ".join(signature(m.error or "").everything))) for m in (first, second)
    )
    return (
        first.kind == "failure"
        and telling
        and same_error(first, second)
        and not (one and other and one != other)
    )


def clash(first: Memory, second: Memory) -> str | None:
    """The field, other than the text, that a merge would lose."""
    for name in ("why", "fix"):
        one, other = getattr(first, name), getattr(second, name)
        if one and other and canonical(one) != canonical(other):
            return name
    if first.error and second.error and not same_error(first, second):
        return "error"
    for name in ("kind", "expires_at", "handoff"):
        if getattr(first, name) != getattr(second, name):
            return name
    if exceptions(first.paths) != exceptions(second.paths):
        return "paths"
    if first.kind == "constraint":
        for name in ("paths", *GUARD_FIELDS):
            if set(getattr(first, name)) != set(getattr(second, name)):
                return name
        if max(len(first.text), len(second.text)) + len(first.why or second.why or "") > MAX_CONSTRAINT:
            return "why"
    return None


def may_be_judged(first: Memory, second: Memory) -> bool:
    """Whether entailment may decide. The model reads only so much, and only English."""
    texts = first.text + second.text
    readable = len(texts) <= 2 * _MAX_JUDGED and sum(not c.isascii() and c.isalpha() for c in texts) < 5
    return readable and difference(first.text, second.text) is None


def absorbed(survivor: Memory, other: Memory, at: str) -> Memory:
    """The survivor, word for word, with all that it inherits."""
    lists: dict[str, Any] = {
        name: list(dict.fromkeys(getattr(survivor, name) + getattr(other, name)))
        for name in ("tags", "paths", "rejected")
    }
    lacking = {
        name: getattr(survivor, name) or getattr(other, name) for name in ("why", "error", "fix", "pinned")
    }
    return replace(
        survivor,
        **lists | lacking,
        salience=max(survivor.salience, other.salience),
        refers_to=(other.refers_to or {}) | (survivor.refers_to or {}) or None,
        fades_from=max(
            survivor.fades_from or "", other.created_at, other.last_used_at or "", other.fades_from or ""
        ),
        updated_at=at,
    )


def suspicious(first: Memory, second: Memory, cosine: float, others: Sequence[float]) -> bool:
    """Whether a person should look. `others` are the cosines of the next nearest memories.

    One of a family of like statements, such as a list of commands, is no nearer to one sibling than to the
    next. A restatement or a correction stands out, and the more words it shares, the less it needs to.
    """
    lead = cosine - next(
        (other for other in others if other < cosine - 0.03), NEARBY if len(others) < 3 else cosine
    )
    one, other = (set(terms(memory.text[:2000])) for memory in (first, second))
    shared, differs = len(one & other), difference(first.text[:2000], second.text[:2000])
    if one == other:
        return bool(one)
    if all(term[0].isdigit() for term in one ^ other) or (
        differs == NEGATION and len(one ^ other) <= 2 <= shared
    ):
        return lead >= 0.05 and shared > 0
    # That a project's files repeat each other is usual, and not for the store to settle.
    if first.rule_file and second.rule_file:
        return False
    # Short prose is mostly its subject. Two such sentences that are close at all are about one thing.
    if all(_SENTENCE.fullmatch(memory.text) for memory in (first, second)) and shared:
        return lead >= (0.12 if differs in (NEGATION, NAME) else 0.2)
    mostly_shared = shared >= max(3, 0.75 * min(len(one), len(other)), 0.5 * len(one | other))
    return cosine >= PARAPHRASE and lead >= (0.28 if mostly_shared else 0.38 if cosine >= 0.8 else 0.45)


def verdict(first: Memory, second: Memory) -> tuple[str, str]:
    if differs := difference(first.text[:2000], second.text[:2000]):
        return "conflict", f"they differ in {differs}"
    if field := clash(first, second):
        return "duplicate" if field in ("why", "kind") else "conflict", f"they differ in `{field}`"
    one, other = (set(canonical(memory.text[:2000]).lower().split()) for memory in (first, second))
    if len(one - other) == len(other - one) == 1 or one < other or other < one:
        return "conflict", "they differ in a few words"
    return "duplicate", "they seem to say the same"
