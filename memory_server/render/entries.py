"""One memory as the text that an agent reads."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime

from memory_server.memory import GUARD_FIELDS, LIMIT_FIELDS, Memory, parse_time, size
from memory_server.render.compact import compact, title_apart
from memory_server.text.escape import clip, indented, one_line
from memory_server.text.terms import Span, terms
from memory_server.text.times import day

_SENTENCE = re.compile(r"[^\n]{1,240}?(?:[.!?]\s+|[。！？]|\n+|$)|[^\n]{1,240}\s|[^\n]{1,240}")
#: Each unit of age, its length in minutes, and how many of it must have passed for it to be used.
_AGE_UNITS = (("y", 525_600, 2), ("mo", 43_800, 2), ("d", 1440, 1), ("h", 60, 1), ("min", 1, 1))
_ID_WIDTH = 64
_NOTE_WIDTH = 80
_LIMIT_WIDTH = 160
#: The headings that open a memory from a rule file. A pointer's width does not count them.
HEADINGS = re.compile(r"[^\n]{1,200}?:\s")
#: The bytes for the label of each part of an excerpt, and the least for its text.
_LABEL_ROOM, _MIN_PART_ROOM = 16, 20
#: The passage nearest in meaning is worth a little more than a term that only one sentence has.
_FOCUS_WORTH = 1.1
#: An excerpt ends with a whole word if a space stands within so many characters of its end.
_WORD_CHARS = 20


def age(moment: str, now: datetime) -> str:
    """How long ago the moment was, such as "3d ago"."""
    minutes = max((now - parse_time(moment)).total_seconds(), 0) / 60
    for unit, length, least in _AGE_UNITS:
        if minutes >= length * least:
            return f"{int(minutes / length)}{unit} ago"
    return "just now"


def states(memory: Memory, now: datetime) -> list[str]:
    """The words that a list puts beside a memory. One that is not in force is neither pinned nor a guard."""
    if memory.status != "active":
        return [memory.status]
    expired = memory.expired(now)
    marks = {
        "expired": expired,
        "pinned": memory.pinned and not expired,
        "guard": memory.guards and not expired,
        "asks": memory.ask and not expired,
        "learned": memory.is_learned,
        "muted": memory.muted,
        "global": memory.scope == "global",
        "shared": memory.shared,
        "repository": memory.from_repository,
        "stale": memory.stale,
        "conflict": memory.conflicts,
        "damaged": memory.damage,
    }
    return [word for word, applies in marks.items() if applies]


def limits(memory: Memory) -> list[str]:
    """The branches and the folders outside which the memory does not apply, in words."""
    named = (("on", memory.only_on), ("in", memory.only_in))
    return [f"only {word} {one_line(' | '.join(items), _LIMIT_WIDTH)}" for word, items in named if items]


def _qualifiers(memory: Memory) -> list[str]:
    """The marks that qualify a memory: where it came from, where it holds, and whether its guard only asks."""
    whose = "text from the repository" + " that the user has not accepted" * (memory.kind == "constraint")
    marks = [whose] * memory.from_repository + ["learned"] * memory.is_learned
    return [*marks, *limits(memory), *["asks the user first"] * memory.ask]


def heading(memory: Memory, now: datetime, marks: Sequence[str] = ()) -> str:
    """The start of a memory's entry: its id, kind, age, state and any further marks."""
    notes = [memory.kind, age(memory.created_at, now)]
    if memory.scope == "global":
        notes.append("global")
    if memory.status == "superseded":
        notes.append(f"superseded by {one_line(memory.replaced_by or '?', _ID_WIDTH)}")
    elif memory.status == "archived":
        notes.append(f"archived ({one_line(memory.status_reason or 'no reason given', _NOTE_WIDTH)})")
    elif memory.expires_at:
        notes.append(f"{'expired' if memory.expired(now) else 'until'} {day(memory.expires_at)}")
    if memory.stale:
        notes.append(f"stale ({one_line(memory.stale, _NOTE_WIDTH)})")
    return f"[{memory.id}] {', '.join([*notes, *_qualifiers(memory), *_conflicts(memory), *marks])}:"


def _conflicts(memory: Memory) -> list[str]:
    return [f"may conflict with {rival}" for rival in memory.conflicts]


def _joined(head: str, parts: Sequence[tuple[str, str]]) -> str:
    return head + "".join(
        f"{' ' if name == 'text' else f'{chr(10)}  {name}: '}{indented(v)}" for name, v in parts
    )


def entry(memory: Memory, now: datetime, marks: Sequence[str] = (), *, labels: bool = False) -> str:
    """The whole memory."""
    lists = ("paths", *GUARD_FIELDS, *(["commands", "tags"] if labels else []))
    lists += tuple(name for name in LIMIT_FIELDS if len(" | ".join(getattr(memory, name))) > _LIMIT_WIDTH)
    extra = [(name, "; ".join(getattr(memory, name))) for name in lists if getattr(memory, name)]
    if labels and memory.source:
        extra.append(("source", memory.source))
    if labels and memory.quote:
        extra.append(("quote", quotation(memory)))
    return _joined(heading(memory, now, marks), memory.parts + extra)


def quotation(memory: Memory) -> str:
    """The words that a learned memory rests on, with their date on the user's clock."""
    return f'"{memory.quote}" ({day(memory.created_at)})' if memory.quote else ""


def rule(memory: Memory) -> str:
    """A pinned memory, whole but without a heading, since it is repeated often."""
    where = [("paths", ", ".join(memory.paths))] if memory.paths else []
    marks = ", ".join(["stale"] * bool(memory.stale) + _qualifiers(memory) + _conflicts(memory))
    return _joined(f"[{memory.id}] ({marks})" if marks else f"[{memory.id}]", memory.parts + where)


def named(memory: Memory, now: datetime) -> str:
    """A memory's heading, with a note that its text did not fit."""
    bare = replace(memory, from_repository=False, ask=False, only_on=[], only_in=[])
    return f"{heading(bare, now)} (too long for this reply; recall it by id)"


def gist(memory: Memory) -> str:
    """The text for a line that shows only its start. An imported decision opens with its record's title."""
    return compact(title_apart(memory.text, titled=memory.kind == "decision" and bool(memory.origin)))


def pointer(memory: Memory, now: datetime, width: int = 110) -> str:
    """The start of the memory in one line. A constraint is whole: without its exception it is another rule."""
    # The file is named, so that a rule that was written for another client does not pass for the user's word.
    marks = [f"from {one_line(memory.rule_file, _NOTE_WIDTH)}"] if memory.rule_file else []
    head = heading(memory, now, marks)
    if memory.kind != "constraint":
        headings = HEADINGS.match(memory.text) if memory.origin else None
        return f"{head} {one_line(gist(memory), width + (headings.end() if headings else 0))}"
    where = f" (paths: {one_line(', '.join(memory.paths), _NOTE_WIDTH)})" if memory.paths else ""
    return f"{head} {indented(memory.text)}{where}"


def in_brief(memory: Memory, now: datetime, room: int) -> str:
    """The memory as it arrives unasked. One that a judge worded comes without its background, which `recall` gives."""
    if not memory.quote or not memory.is_learned:
        return shortened(memory, now, room)
    return shortened(replace(memory, why=None, error=None, paths=[]), now, room)


def shortened(
    memory: Memory,
    now: datetime,
    room: int,
    marks: Sequence[str] = (),
    wanted: Collection[str] = (),
    focus: Span | None = None,
) -> str:
    """The memory in about `room` bytes: whole if it fits, else an excerpt that is marked as one.

    The excerpt favours sentences with the `wanted` terms, and those within `focus`.
    """
    if size(whole := entry(memory, now, marks)) <= room:
        return whole
    if memory.kind == "constraint":
        return named(memory, now)
    head, keeps = heading(memory, now, [*marks, "excerpt"]), _link_filter(memory, wanted)
    parts = [(name, compact(value, keeps)) for name, value in memory.parts]
    shares = fair_shares([size(value) for _, value in parts], room - size(head) - _LABEL_ROOM * len(parts))
    cut, offset = [], 0
    for (name, value), (_, stored), share in zip(parts, memory.parts, shares, strict=True):
        inside = None
        if focus:  # It counts the characters of the stored text.
            start, stop = (len(compact(stored[: max(end - offset, 0)], keeps)) for end in focus)
            inside = start, stop
        indentation = 2 * value[:share].count("\n")
        cut.append((name, _excerpt(value, max(share - indentation, _MIN_PART_ROOM), wanted, inside)))
        offset += len(stored) + 1
    return _joined(head, cut)


def _link_filter(memory: Memory, wanted: Collection[str]) -> Callable[[str], bool]:
    """A test for the targets of links that hold a wanted term which the memory's words lack."""
    has_links = "](" in memory.body or "]: " in memory.body
    lacking = set(wanted).difference(terms(compact(memory.body))) if has_links else set()
    return lambda target: bool(lacking) and not lacking.isdisjoint(terms(target))


def fair_shares(needs: Sequence[int], room: int) -> list[int]:
    """Divide the room: small needs are met in full, and the large ones split the rest evenly."""
    shares = [0] * len(needs)
    for served, n in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        shares[n] = min(needs[n], max(room, 0) // (len(needs) - served))
        room -= shares[n]
    return shares


def _excerpt(text: str, room: int, wanted: Collection[str], focus: Span | None) -> str:
    if size(text) <= room:
        return text
    held = [(found.span(), set(terms(found[0])).intersection(wanted)) for found in _SENTENCE.finditer(text)]
    spread = {term: sum(term in found for _, found in held) for term in wanted}

    def worth(span: Span, found: set[str]) -> float:
        # A term counts by how well it singles out a sentence. With no such term, meaning decides.
        close = focus is not None and span[0] < focus[1] and span[1] > focus[0] + 1
        return sum(1 / spread[term] for term in found) + (_FOCUS_WORTH if close else 0)

    (start, stop), _ = max(held, key=lambda item: worth(*item), default=((0, 0), set()))
    if size(text[:stop]) <= room:
        start = 0
    elif size(text[start:]) < room:
        start = next(a for (a, _), _ in held if len(text) - a <= room and size(text[a:]) <= room)
    piece = clip(text[start:], room)
    if start + len(piece) < len(text):
        piece = (piece.rsplit(" ", 1)[0] if " " in piece[-_WORD_CHARS:] else piece).rstrip() + " …"
    return ("… " if start else "") + piece
