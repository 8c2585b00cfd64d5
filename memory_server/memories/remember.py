"""Storing, reinforcing and correcting."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from memory_server.core import Core
from memory_server.episode import links_in
from memory_server.errors import Declined, InvalidInput, ModelUnavailable, StoreError
from memory_server.inputs import Draft, Fields
from memory_server.memories import vectors
from memory_server.memories.drafts import build, check_and_redact, guards, kind_of
from memory_server.memories.fading import note_work, with_salience
from memory_server.memories.limits import can_meet, same_limits
from memory_server.memories.muting import muted
from memory_server.memories.notices import commands_with_commas, content_in_quotes, lost_powers, not_in_force
from memory_server.memories.questions import question
from memory_server.memories.replacements import successor, supersede
from memory_server.memories.staleness import with_references
from memory_server.memory import GUARD_FIELDS, LIMIT_FIELDS, LIST_FIELDS, MIN_SALIENCE, Memory, new_id
from memory_server.store import Transaction
from memory_server.store.queries.memories import Cause
from memory_server.text.globs import exceptions, is_exception
from memory_server.text.sameness import fingerprint
from memory_server.text.times import day

#: The salience that a memory gains each time it is stated again.
_RESTATED_GAIN = 0.05
#: If another writer holds the store for longer, the next search embeds the memory.
_VECTOR_WAIT_SECONDS = 0.5
_SINGLE_VALUED_FIELDS = ("why", "error", "fix", "handoff")


@dataclass(frozen=True)
class Remembered:
    #: The memory that now holds the statement.
    memory: Memory
    reinforced: bool
    replaced: list[Memory]
    similar: list[Memory]
    redacted: bool
    notices: list[str] = field(default_factory=list)
    #: A sentence that gives one call that its guard denies.
    example: str | None = None


def remember(core: Core, draft: Draft, **given: Any) -> Remembered:
    """Store the draft and embed it, or reinforce the memory that it repeats."""
    return embed(core, store(core, draft, **given))[0]


def store(core: Core, draft: Draft, **given: Any) -> Remembered:
    """Write the memory without its vectors. `given` holds fields that the product sets."""
    if draft.salience is not None and draft.salience < MIN_SALIENCE:
        raise Declined(
            f"Not stored: salience {draft.salience:g} is under {MIN_SALIENCE}, where memories are archived. "
            "Give a higher salience if this will matter later."
        )
    old = []
    if draft.replaces:
        with core.read() as tx:
            old = [core.find(tx, key) for key in draft.replaces]
    memory, redacted = check_and_redact(with_references(_new_memory(core, draft, old, given), core.tree))
    notices = not_in_force(memory, core.clock()) + commands_with_commas(memory) + content_in_quotes(memory)

    with core.write() as tx:
        cause = core.cause()
        old = list(tx.memories.get({m.id for m in old}).values())
        same = tx.memories.having("fingerprint", [fingerprint(memory.text)], [core.space_of(memory)])
        if twin := _find_repeated(core, same, memory, draft, old):
            memory = _reinforced(twin, memory, draft, cause.at)
            tx.memories.update(twin, memory, cause, "reinforced")
            core.note_edit(tx, memory)
            notices += _left_as_it_was(twin, draft)
        else:
            staying = [each for each in core.live(same) if each not in old]
            memory = _asking_as_before(staying, memory, notices)
            notices += _said_with_other_limits(staying, memory)
            tx.memories.add([memory], cause, "created")
        replaced = _supersede(core, tx, [m for m in old if m.id != memory.id], memory, cause, notices)
        note_work(core, tx, cause.at)
        memory = with_salience(core, tx, [memory])[0]
    if twin and twin.id in muted(core.past):
        notices.append(
            f"It is muted, so it does not arrive unasked. The user can run `memserver mute {twin.id} --undo`."
        )
    return Remembered(memory, bool(twin), replaced, [], redacted, notices)


def embed(core: Core, done: Remembered) -> tuple[Remembered, bytes | None]:
    """Embed a memory that `store` has written. For a new one, also return the vector of its first passage.

    If this process dies before the vectors are stored, the next one embeds the memory.
    """
    if not done.reinforced:
        with suppress(ModelUnavailable, StoreError):
            embedded = vectors.embed(vectors.embedder(core, download=False), [done.memory])
            with suppress(StoreError):
                vectors.attach_if_unchanged(core, [done.memory], embedded, _VECTOR_WAIT_SECONDS)
            return done, embedded[done.memory.id][0].vector
    return replace(done, notices=done.notices + vectors.fill_after_write(core)), None


def _new_memory(core: Core, draft: Draft, old: list[Memory], given: dict[str, Any]) -> Memory:
    # A correction is of the kind, and in the scope, of what it corrects.
    kind = kind_of(draft, old[0].kind if old else "note")
    scope = draft.scope or (old[0].scope if old else "project")
    project, branch = None, None
    if scope == "project":
        project = core.project or core.require_project()[0]
        branch = core.checkout.branch if core.checkout else None
    if other := next((m for m in old if m.scope == "global" and scope != "global"), None):
        raise InvalidInput(
            f"[{other.id}] is global, so a project's memory in its place would take it from every other "
            'project. Use scope "global", or leave `replaces` out.'
        )
    if len(old) == 1 and old[0].kind == kind:
        # A correction that lost its paths would widen into a pinned rule for the whole project.
        unstated = {
            "paths",
            "tags",
            "salience",
            *LIMIT_FIELDS,
            *(["ask"] if guards(draft) else []),
            *([] if draft.paths else ["pinned"]),
        } - draft.model_fields_set
        given = {name: getattr(old[0], name) for name in unstated} | given
    now = core.cause().at
    own = {"id": new_id(), "project": project, "branch": branch, "author": core.author}
    return build(draft, core.checkout, kind=kind, scope=scope, created_at=now, updated_at=now, **own | given)


def _find_repeated(
    core: Core, same: list[Memory], new: Memory, draft: Draft, replaced: list[Memory]
) -> Memory | None:
    """Among the memories with the `same` fingerprint, the live one that `new` repeats or adds to without contradiction."""
    for old in same:
        if (
            old.id in core.shared.differences
            or old.is_learned
            or old.text.strip() != new.text.strip()
            or len(core.live([old, new])) < 2
        ):
            continue
        if old in replaced:
            if all(getattr(old, name) == getattr(new, name) for name in Fields.model_fields):
                return old
        elif kind_of(draft, old.kind) == old.kind and _adds_only(old, new, draft):
            return old
    return None


def _adds_only(old: Memory, new: Memory, draft: Draft) -> bool:
    """Whether the stored memory can take on all that its repeat says, and hold wherever it held before."""
    for name in (*_SINGLE_VALUED_FIELDS, "expires_at"):
        before, now = getattr(old, name), getattr(new, name)
        if None not in (before, now) and before != now:
            return False
    if not same_limits(old, new):
        return False
    # A memory either asks or denies for all its patterns, so new patterns must agree with it on that.
    if old.guards and _patterns(new) - _patterns(old) and old.ask != new.ask:
        return False
    for name in ("paths", "forbid_paths"):
        if not exceptions(getattr(new, name)) <= exceptions(getattr(old, name)):
            return False
    if old.kind == "constraint" and (new.paths or draft.kind):
        return set(old.paths) == set(new.paths)
    return old.kind != "handoff" or (old.author, old.branch) == (new.author, new.branch)


def _patterns(memory: Memory) -> set[tuple[str, str]]:
    """All that the memory forbids, each pattern with its field."""
    return {(name, pattern) for name in GUARD_FIELDS for pattern in getattr(memory, name)}


def _asking_as_before(same: list[Memory], new: Memory, notices: list[str]) -> Memory:
    """A repeat that is stored beside a rule that asks must not deny that rule's patterns, since a denial wins."""
    for old in same:
        if new.ask or not (old.ask and same_limits(old, new) and _patterns(old) & _patterns(new)):
            continue
        if _patterns(new) <= _patterns(old):
            notices.append(
                f"It asks, as [{old.id}] does. To make that deny, edit it or name it in `replaces`."
            )
            return replace(new, ask=True)
        notices.append(f"What [{old.id}] forbids is still asked about. Only the other patterns are denied.")
        added: dict[str, Any] = {
            name: [
                each for each in getattr(new, name) if each not in getattr(old, name) or is_exception(each)
            ]
            for name in GUARD_FIELDS
        }
        new = replace(new, **added)
    return new


def _reinforced(old: Memory, new: Memory, draft: Draft, at: str) -> Memory:
    """The stored memory with the values that its repeat adds. It never gains an expiry date, which would weaken it."""
    added = {
        name: getattr(old, name) or getattr(new, name)
        for name in (*_SINGLE_VALUED_FIELDS, "pinned", "refers_to")
    }
    added |= {name: list(dict.fromkeys(getattr(old, name) + getattr(new, name))) for name in LIST_FIELDS}
    added["ask"] = old.ask if old.guards else new.ask
    added["source"] = (
        new.source if links_in(new.source) and not (links_in(old.source) or old.origin) else old.source
    )
    salience = round(min(max(old.salience + _RESTATED_GAIN, new.salience), 1.0), 4)
    return check_and_redact(replace(old, **added, salience=salience, updated_at=at, last_used_at=at))[0]


def _left_as_it_was(twin: Memory, draft: Draft) -> list[str]:
    """Notices about what a repeat asked for and did not get."""
    notices = []
    if draft.pinned is False and twin.pinned:
        notices.append("It stays pinned. To unpin it, edit it or name it in `replaces`.")
    if draft.ask and twin.guards and not twin.ask:
        notices.append("It still denies. To make it ask, edit it or name it in `replaces`.")
    if draft.ask is False and twin.ask:
        notices.append("It still asks. To make it deny, edit it or name it in `replaces`.")
    if draft.expires_at and not twin.expires_at:
        notices.append("It stays permanent. To give it an end, edit it or name it in `replaces`.")
    if twin.expires_at and not draft.expires_at:
        notices.append(
            f"It still ends on {day(twin.expires_at)}. To make it last, edit it or name it in `replaces`."
        )
    return notices


def _said_with_other_limits(same: list[Memory], new: Memory) -> list[str]:
    """A notice if the same words are stored with other limits, since the caller may think to have changed those."""
    return [
        f"[{old.id}] says the same with other limits, and still holds. To change those, edit it or name it in `replaces`."
        for old in same
        if not same_limits(old, new) and can_meet(old, new)
    ][:1]


def _supersede(
    core: Core, tx: Transaction, old: list[Memory], new: Memory, cause: Cause, notices: list[str]
) -> list[Memory]:
    replaced = []
    for memory in old:
        if memory.status != "superseded":
            replaced.append(supersede(tx, memory, new, cause))
            notices += lost_powers(core.shared.apply(memory), new)
            continue
        rival = successor(core, tx.seen_through(core.shared), memory)
        if rival.status == "active" and rival.id != new.id:
            # Someone else got there first. Both keep their text.
            tx.reviews.ask([question(core, "conflict", new, rival)], cause.run)
            notices.append(
                f"It was already replaced by [{rival.id}]. Both stand until one replaces the other."
            )
    return replaced
