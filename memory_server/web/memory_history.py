"""What happened to a memory, in words: each change, and its chain of replacements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from memory_server.memory import LIST_FIELDS, Memory
from memory_server.text.escape import visible
from memory_server.text.times import day
from memory_server.web.differences import edits
from memory_server.web.labels import label

_PROSE = ("text", "why", "error", "fix")
#: Bookkeeping, and what the change's action and reason say already.
_UNTOLD = (
    *("updated_at", "last_used_at", "fades_from", "refers_to", "shared", "origin", "handoff"),
    *("status_code", "status_reason", "project"),
)
#: The sentence for a field that was set, and the one for a field that was cleared.
_SENTENCES = {
    "pinned": ("Pinned to every briefing.", "Unpinned."),
    "ask": ("Its guard now asks, in place of denying.", "Its guard no longer asks."),
    "replaced_by": ("Replaced by [{}].", "No longer replaced."),
    "stale": ("Marked stale: {}", "No longer stale."),
    "expires_at": ("Expires on {}.", "No longer expires."),
}


@dataclass(frozen=True)
class Told:
    """One field's change: a sentence, or a label that is followed by a difference or by items."""

    words: str
    #: Each stretch of a text as it was and as it is.
    edits: list[tuple[str, str]] = field(default_factory=list)
    items: list[str] = field(default_factory=list)


def told(changes: Mapping[str, Sequence[Any]]) -> list[Told]:
    """The changes to a memory's fields, each given as its old and its new value."""
    untold = (*_UNTOLD, "status") if changes.get("replaced_by", [None])[-1] else _UNTOLD
    return [line for name, values in changes.items() if name not in untold for line in _told(name, *values)]


def _told(name: str, old: Any, new: Any) -> list[Told]:
    if name in _PROSE:
        return [Told(f"{label(name)}:", edits(_shown(old), _shown(new)))]
    if name in LIST_FIELDS:
        old, new = (list(map(_shown, each if isinstance(each, list) else [])) for each in (old, new))
        moved = {"added": [i for i in new if i not in old], "removed": [i for i in old if i not in new]}
        lines = [Told(f"{label(name)}: {verb}", items=items) for verb, items in moved.items() if items]
        return lines or [Told(f"{label(name)}: put in another order.")]
    if name in _SENTENCES:
        return [
            Told(_SENTENCES[name][not new].format(day(new) if new and name == "expires_at" else _shown(new)))
        ]
    if old is None or new is None:
        return [Told(f"{label(name)} {'cleared' if new is None else f'set to {_shown(new)}'}.")]
    return [Told(f"{label(name)} changed from {_shown(old)} to {_shown(new)}.")]


def _shown(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else visible("" if value is None else str(value))


def in_order(chain: Sequence[Memory]) -> list[Memory]:
    """Each memory before the one that replaced it. Dates cannot tell that: an older one may win a review."""
    successors = {memory.id: memory.replaced_by for memory in chain}

    def steps_to_the_end(key: str | None) -> int:
        passed = set()
        while key in successors and key not in passed:
            passed.add(key)
            key = successors[key]
        return len(passed)

    return sorted(chain, key=lambda memory: (-steps_to_the_end(memory.id), memory.created_at))
