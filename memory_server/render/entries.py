"""One memory as the text that an agent reads."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime

from memory_server.memory import GUARD_FIELDS, Memory, parse_time, size
from memory_server.text.escape import clip, indented, one_line
from memory_server.text.passages import Span
from memory_server.text.terms import terms

_SENTENCE = re.compile(r"[^\n]{1,240}?(?:[.!?]\s+|[。！？]|\n+|$)|[^\n]{1,240}\s|[^\n]{1,240}")


def age(moment: str, now: datetime) -> str:
    minutes = max((now - parse_time(moment)).total_seconds(), 0) / 60
    for unit, length, least in (
        ("y", 525_600, 2),
        ("mo", 43_800, 2),
        ("d", 1440, 1),
        ("h", 60, 1),
        ("min", 1, 1),
    ):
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
        "global": memory.scope == "global",
        "shared": memory.shared,
        "stale": memory.stale,
        "damaged": memory.damage,
    }
    return [word for word, applies in marks.items() if applies]


def heading(memory: Memory, now: datetime, marks: Sequence[str] = ()) -> str:
    notes = [memory.kind, age(memory.created_at, now)]
    if memory.scope == "global":
        notes.append("global")
    if memory.status == "superseded":
        notes.append(f"superseded by {one_line(memory.replaced_by or '?', 64)}")
    elif memory.status == "archived":
        notes.append(f"archived ({one_line(memory.status_reason or 'no reason given', 80)})")
    elif memory.expires_at:
        notes.append(f"{'expired' if memory.expired(now) else 'until'} {memory.expires_at[:10]}")
    if memory.stale:
        notes.append(f"stale ({one_line(memory.stale, 80)})")
    return f"[{memory.id}] {', '.join([*notes, *marks])}:"


def _joined(head: str, parts: Sequence[tuple[str, str]]) -> str:
    return head + "".join(
        f"{' ' if name == 'text' else f'{chr(10)}  {name}: '}{indented(v)}" for name, v in parts
    )


def entry(memory: Memory, now: datetime, marks: Sequence[str] = (), *, labels: bool = False) -> str:
    """The whole memory."""
    lists = ("paths", *GUARD_FIELDS, *(["tags"] if labels else []))
    extra = [(name, "; ".join(getattr(memory, name))) for name in lists if getattr(memory, name)]
    if labels and memory.source:
        extra.append(("source", memory.source))
    return _joined(heading(memory, now, marks), memory.parts + extra)


def rule(memory: Memory) -> str:
    """A pinned memory, whole but without a heading, since it is repeated often."""
    where = [("paths", ", ".join(memory.paths))] if memory.paths else []
    return _joined(f"[{memory.id}]{' (stale)' if memory.stale else ''}", memory.parts + where)


def named(memory: Memory, now: datetime) -> str:
    return f"{heading(memory, now)} (too long for this reply; recall it by id)"


def pointer(memory: Memory, now: datetime, width: int = 110) -> str:
    """One line. A constraint is never cut: without its exception it is another rule."""
    if memory.kind != "constraint":
        return f"{heading(memory, now)} {one_line(memory.text, width)}"
    if len(memory.text) > width * 3:
        return named(memory, now)
    where = f" (paths: {one_line(', '.join(memory.paths), 80)})" if memory.paths else ""
    return f"{heading(memory, now)} {indented(memory.text)}{where}"


def shortened(
    memory: Memory,
    now: datetime,
    room: int,
    marks: Sequence[str] = (),
    wanted: Collection[str] = (),
    focus: Span | None = None,
) -> str:
    """In about `room` bytes: whole if it fits, else the passages that matter, visibly cut."""
    if size(whole := entry(memory, now, marks)) <= room:
        return whole
    if memory.kind == "constraint":
        return named(memory, now)
    head, parts = heading(memory, now, [*marks, "excerpt"]), memory.parts
    shares = fair_shares([size(value) for _, value in parts], room - size(head) - 16 * len(parts))
    cut, offset = [], 0
    for (name, value), share in zip(parts, shares, strict=True):
        inside = (focus[0] - offset, focus[1] - offset) if focus else None
        cut.append((name, _excerpt(value, max(share - 2 * value[:share].count("\n"), 20), wanted, inside)))
        offset += len(value) + 1
    return _joined(head, cut)


def fair_shares(needs: Sequence[int], room: int) -> list[int]:
    """Small needs are met in full, and the large ones split the rest evenly."""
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
        return sum(1 / spread[term] for term in found) + (1.1 if close else 0)

    (start, stop), _ = max(held, key=lambda item: worth(*item), default=((0, 0), set()))
    if size(text[:stop]) <= room:
        start = 0
    elif size(text[start:]) < room:
        start = next(a for (a, _), _ in held if len(text) - a <= room and size(text[a:]) <= room)
    piece = clip(text[start:], room)
    if start + len(piece) < len(text):
        piece = (piece.rsplit(" ", 1)[0] if " " in piece[-20:] else piece).rstrip() + " …"
    return ("… " if start else "") + piece
