"""The queue of what only the user may settle."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from memory_server.core import Core
from memory_server.errors import NotFound
from memory_server.memories import accepting
from memory_server.memories.fading import with_salience
from memory_server.memories.limits import can_meet
from memory_server.memories.muting import with_muting
from memory_server.memories.notices import lost_powers
from memory_server.memories.questions import question
from memory_server.memories.staleness import with_staleness
from memory_server.memory import GUARD_FIELDS, MAX_CONSTRAINT, Memory, differing_fields, digest, new_id
from memory_server.past.browsing import typed_instructions
from memory_server.search import relevant
from memory_server.sharing.sync import with_own_edits
from memory_server.sharing.trust import CONTENT, NO_POWERS, acceptance, content_digest
from memory_server.store import Transaction
from memory_server.store.queries.reviews import Question
from memory_server.text.globs import exceptions
from memory_server.text.sameness import difference, fingerprint
from memory_server.text.speech.instructions import Repeat, Typed, find_repeats, is_held_in
from memory_server.upkeep.ages import newer_first
from memory_server.upkeep.duplicates import absorbed, verdict

#: What the two of a pair are called: by age, or by place if nothing tells which is the newer.
_BY_AGE, _BY_PLACE = ("newer", "older"), ("first", "second")
_CHOICES = {
    "stale": ("keep", "forget"),
    "typed": ("accept", "decline"),
    "shared": ("accept", "decline"),
    "learned": ("accept", "forget"),
}


@dataclass(frozen=True)
class Item:
    question: Question
    reason: str
    #: The newer first.
    memories: list[Memory] = field(default_factory=list)
    #: A rule that the user typed, and an episode in which they did.
    text: str | None = None
    episode: str | None = None
    #: The version of a shared rule that holds until this one is accepted.
    accepted: Memory | None = None
    #: The names of a pair's memories, each of which is also the choice that keeps that one.
    sides: tuple[str, ...] = ()

    @property
    def choices(self) -> tuple[str, ...]:
        """The answers that settle it."""
        return ("both", *self.sides) if self.sides else _CHOICES[self.question.kind]

    def choice_for(self, given: str) -> str:
        """The choice that a word stands for. `newer` and `older` settle any pair."""
        return dict(zip(_BY_AGE, self.sides, strict=False)).get(given, given)

    @property
    def further_choices(self) -> tuple[str, ...]:
        """The answers that accept a learned memory and do more."""
        return ("guard", "share") if self.question.kind == "learned" else ()

    @property
    def changes(self) -> dict[str, tuple[Any, Any]]:
        """Each field of a shared rule that accepting would change, with its old and its new value."""
        if self.accepted is None:
            return {}
        return differing_fields(self.accepted, self.memories[0], (*CONTENT, "status", "replaced_by"))

    @property
    def version(self) -> str:
        """A digest that changes when one of the item's memories does."""
        return digest([(memory.id, memory.status, content_digest(memory)) for memory in self.memories])

    @property
    def warnings(self) -> dict[str, list[str]]:
        """By choice, notices that it ends a guard or a pin, leaves only a muted memory, or accepts a learned one."""
        found = {}
        if self.sides:
            for side, kept, ended in zip(self.sides, self.memories, self.memories[::-1], strict=True):
                found[side] = lost_powers(ended, heir_of(kept, ended, ""))
                if kept.muted and not ended.muted:
                    found[side].append(f"[{kept.id}] is muted, so neither would arrive unasked.")
                if kept.is_learned:
                    notice = f"That accepts [{kept.id}]{', and pins it' if kept.is_always_shown else ''}."
                    found[side].append(notice)
                    found.setdefault("both", []).append(notice)
        elif self.accepted:
            new = self.memories[0]
            found = {
                "accept": lost_powers(
                    self.accepted, new if new.status == "active" else replace(new, **NO_POWERS)
                )
            }
        elif self.question.kind == "stale":
            found = {"forget": lost_powers(self.memories[0], replace(self.memories[0], **NO_POWERS))}
        return {choice: notices for choice, notices in found.items() if notices}

    def to_json(self) -> dict[str, Any]:
        """The item as `review --json` prints it."""
        about = {"id": self.question.id, "kind": self.question.kind, "reason": self.reason, "text": self.text}
        return about | {
            "episode": self.episode,
            "accepted": self.accepted and self.accepted.to_json(),
            "changes": self.changes,
            "choices": self.choices,
            "warnings": self.warnings,
            "memories": [m.to_json() for m in self.memories],
        }


def queue(core: Core, *, for_agent: bool = False) -> list[Item]:
    """The open review items of this project and the user's global memories.

    `for_agent` leaves out what only the user may settle: typed rules, shared rules and learned memories.
    """
    asked, live = list[Question](), dict[str, Memory]()
    for each in reversed(core.stores):  # A question about a learned memory is in that one's store.
        with each.read() as tx:
            asked += tx.reviews.in_spaces(core.spaces)
            stored = tx.memories.get(key for q in asked for key in (q.first, q.second) if key)
            visible = (
                memory for memory in core.live(stored.values()) if core.space_of(memory) in core.spaces
            )
            live |= {memory.id: memory for memory in with_muting(core, with_salience(each, tx, visible))}
    with core.read() as tx:
        shared = tx.memories.get(core.shared.waiting)
        marked = core.live(tx.memories.having("stale", None, core.spaces))
        stale = [
            m
            for m in with_salience(core, tx, (with_staleness(memory, core.tree) for memory in marked))
            if m.stale
        ]
        items = [
            _pair(tx, q, live[q.first], live[q.second])
            for q in sorted(asked, key=lambda q: q.kind)
            if q.first in live and q.second in live and can_meet(live[q.first], live[q.second])
        ]
    items += [Item(question(core, "stale", m), m.stale or "", [m]) for m in with_muting(core, stale)]
    if for_agent:
        return [item for item in items if not any(memory.is_learned for memory in item.memories)]
    disputed = {memory.id for item in items for memory in item.memories}
    learned = [
        _learned(core, m) for m in with_muting(core, accepting.unaccepted(core)) if m.id not in disputed
    ]
    waiting = [key for key in core.shared.waiting if key not in shared or shared[key].status == "active"]
    with core.store.read() as tx:
        arrived = [
            _arrival(
                core, tx, core.shared.unaccepted[key], shared.get(key) if key in core.shared.held else None
            )
            for key in waiting
        ]
    return [*arrived, *_typed_rules(core), *items, *learned]


def _pair(tx: Transaction, asked: Question, first: Memory, second: Memory) -> Item:
    ordered = newer_first(tx, first, second)
    pair = ordered or [first, second]
    reason = verdict(*pair)[1]
    if learned := next((memory for memory in pair if memory.is_learned), None):
        reason = f"[{learned.id}] was learned from a conversation, and would replace a memory of yours"
    return Item(asked, reason, pair, sides=_BY_AGE if ordered else _BY_PLACE)


def _arrival(core: Core, tx: Transaction, file: Memory, accepted: Memory | None) -> Item:
    change = "changes" if file.status == "active" else "ends"
    what = f"{change} a rule that you accepted" if accepted else "asks to pin or enforce this"
    edited = with_own_edits(core, tx, file)
    reason = f"{file.source} {what}" + ", and your edit is laid over it" * (edited != file)
    return Item(acceptance(core, file), reason, [edited], accepted=accepted)


def _learned(core: Core, memory: Memory) -> Item:
    asked = Question(
        id=accepting.review_id(memory),
        space=core.space_of(memory),
        kind="learned",
        first=memory.id,
        at=memory.created_at,
    )
    return Item(
        asked, "what was learned only advises, and is in no shared or rule file until you accept it", [memory]
    )


def repeats(core: Core) -> Iterator[tuple[list[str], Repeat]]:
    """Each instruction that was typed in several conversations, with the ids of the questions about it.

    There is an id for every wording, so that an answer holds whichever of them is the most usual by now.
    """
    if core.project and core.settings.user_words:
        for repeat in find_repeats(typed_instructions(core)):
            wordings = [repeat.wording, *(text for each in repeat.times for text in _wordings(each))]
            yield (
                [new_id("typed", core.project, fingerprint(text)) for text in dict.fromkeys(wordings)],
                repeat,
            )


def _typed_rules(core: Core) -> list[Item]:
    """The repeated instructions that no memory holds, and that the user has not answered."""
    asked, items = Question(id="", space=core.project or "", kind="typed", first="", at=core.cause().at), []
    for ids, repeat in repeats(core):
        if len(repeat.wording) <= MAX_CONSTRAINT and not (
            _is_answered(core, ids) or _is_stored(core, repeat)
        ):
            reason = f"you typed this in {repeat.conversations} conversations"
            items.append(Item(replace(asked, id=ids[0]), reason, text=repeat.wording, episode=repeat.episode))
    return items


def _is_answered(core: Core, ids: list[str]) -> bool:
    for each in core.stores:
        with each.read() as tx:
            if tx.reviews.get(ids):
                return True
    return False


def _is_stored(core: Core, repeat: Repeat) -> bool:
    """Whether a memory says this already."""
    gist = repeat.example.instruction.gist
    return bool(
        relevant.by_keywords(
            core, repeat.wording, None, lambda memory: is_held_in(gist, memory.text), anywhere=True
        )
    )


def _wordings(typed: Typed) -> tuple[str, str]:
    return typed.instruction.wording, typed.instruction.statement


def find_item(core: Core, key: str) -> Item:
    """The one open item whose id starts with `key`. Raises NotFound if there is none, or several."""
    found = [item for item in queue(core) if item.question.id.startswith(key)]
    if len(found) != 1:
        raise NotFound(
            "No single review item has that id; it may be settled already. `memserver review --list` shows them."
        )
    return found[0]


def heir_of(winner: Memory, loser: Memory, at: str) -> Memory:
    """The memory that is kept. Where only the wording was chosen, the reason, the pin and the guards stay."""
    if difference(winner.text, loser.text) is not None:
        return winner
    heir = absorbed(winner, loser, at)
    if winner.kind != "constraint":
        return heir
    heir = replace(heir, paths=winner.paths)
    if not (loser.guards and _can_guard_together(winner, loser)):
        return heir
    guards: dict[str, Any] = {
        name: list(dict.fromkeys(getattr(winner, name) + getattr(loser, name))) for name in GUARD_FIELDS
    }
    return replace(heir, **guards, ask=loser.ask)


def _can_guard_together(winner: Memory, loser: Memory) -> bool:
    """Whether the loser's patterns can join the winner's. One memory asks or denies, and has one set of exceptions."""
    both_on_paths = bool(winner.forbid_paths and loser.forbid_paths)
    if both_on_paths and exceptions(winner.forbid_paths) != exceptions(loser.forbid_paths):
        return False
    return not winner.guards or winner.ask == loser.ask
