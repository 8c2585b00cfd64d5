"""Erasing memories for good. This alone cannot be undone, so it is planned first and shown to the user."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from memory_server.core import Core
from memory_server.errors import InvalidInput
from memory_server.memories.replacements import close_chains
from memory_server.memories.status import LEFT_ITS_FILE, follows_files
from memory_server.memory import Memory
from memory_server.store import Transaction
from memory_server.store.sqlite import backup_folder, backups
from memory_server.system.home import CACHE_FOLDER
from memory_server.text.sameness import fingerprint
from memory_server.text.speech.quotes import Quotes, is_distinct

_DETAILS = ("why", "error", "fix")


@dataclass(frozen=True)
class Related:
    """A memory that is not erased, and that will still hold some of what is."""

    memory: Memory
    reason: str


@dataclass(frozen=True)
class Plan:
    #: Those that were asked for, and their twins: the memories that upkeep merged into them.
    memories: list[Memory]
    related: list[Related]
    #: Those that count as archived only because of this checkout's files. Other branches may hold them, so they stay.
    only_absent: list[Memory] = field(default_factory=list)


@dataclass(frozen=True)
class Words:
    """The statements to take out wherever they are quoted: in this project all, and in others those of global memories."""

    all: set[str]
    of_global_memories: set[str]


@dataclass
class Traces:
    """How many places held a purged text."""

    records: int = 0
    logs: int = 0
    #: Turns of episodes.
    turns: int = 0
    #: Records of other projects' conversations. They are those projects' own words, and were left.
    records_elsewhere: int = 0


@dataclass(frozen=True)
class Purged:
    ids: list[str]
    traces: Traces
    #: Files that still hold the text.
    backups: list[Path]
    shared_files: list[Path]
    #: How many memories of other projects have the same text.
    memories_elsewhere: int = 0
    #: The project's files that still say it. From there another wording would be imported as new.
    rule_files: list[str] = field(default_factory=list)
    #: Those of the `backups` that are never deleted, since they may hold the only copy of the past.
    only_copies: list[Path] = field(default_factory=list)


def plan_purge(core: Core, keys: Sequence[str], *, archived: bool = False) -> Plan:
    """What purging these memories, or all of the project's archived ones, would erase and leave."""
    holders = {key: core.holding(key).store for key in keys}
    plans = [
        _plan_in(each, [key for key in keys if holders[key] is each.store], archived) for each in core.stores
    ]
    return Plan(
        [memory for plan in plans for memory in plan.memories],
        [related for plan in plans for related in plan.related],
        [memory for plan in plans for memory in plan.only_absent],
    )


def _plan_in(core: Core, keys: Sequence[str], archived: bool) -> Plan:
    with core.store.read() as tx:
        chosen = {memory.id: memory for memory in (core.find(tx, key) for key in keys)}
        only_absent = []
        if archived:
            wanted = core.filter(spaces=[core.require_project()[0]], statuses=["archived"])
            archived_here = [memory.id for memory in tx.seen_through(core.shared).memories.find(wanted)]
            for memory in tx.memories.get(key for key in archived_here if key not in chosen).values():
                if (memory.shared and follows_files(memory)) or memory.status_code == "removed_from_file":
                    only_absent.append(memory)
                else:
                    chosen[memory.id] = memory
        chosen |= {twin.id: twin for twin in _replaced_by(core, tx, chosen, merged_only=True)}
        memories = list(chosen.values())
        return Plan(memories, _related(core, tx, memories), only_absent)


def with_related(core: Core, plan: Plan) -> Plan:
    """The plan, widened to the related memories."""
    wider = plan_purge(core, [m.id for m in (*plan.memories, *(each.memory for each in plan.related))])
    return replace(wider, only_absent=plan.only_absent)


def _replaced_by(core: Core, tx: Transaction, ids: Iterable[str], *, merged_only: bool) -> list[Memory]:
    """The memories that these replaced, directly or through others."""
    seen, edge, found = set(ids), list(ids), list[Memory]()
    while edge:
        earlier = tx.memories.having("replaced_by", edge, core.spaces)
        earlier = [m for m in earlier if m.id not in seen and (m.status_code == "merged" or not merged_only)]
        edge = [memory.id for memory in earlier]
        seen.update(edge)
        found += earlier
    return found


def _wordings(tx: Transaction, memories: Sequence[Memory]) -> dict[str, set[str]]:
    """By id, every text that the memory has had."""
    texts = {memory.id: {memory.text} for memory in memories}
    for change in tx.history.of_memories(texts):
        texts[change.memory].update(change.changes.get("text", ()))
    return texts


def _prose_of_others(core: Core, tx: Transaction, ids: set[str]) -> Iterator[tuple[str, str]]:
    """The id and each piece of prose, present or past, of the memories that stay."""
    for memory in tx.memories.each(core.spaces):
        if memory.id not in ids:
            yield memory.id, f"{memory.body}\n{memory.status_reason or ''}"
    for change in tx.history.everything(core.spaces):
        if change.memory not in ids:
            values = [value for name in ("text", *_DETAILS) for value in change.changes.get(name, ())]
            yield from ((change.memory, value) for value in (*values, change.reason) if value)


def _related(core: Core, tx: Transaction, memories: list[Memory]) -> list[Related]:
    ids = {memory.id for memory in memories}
    quotes = Quotes(text for texts in _wordings(tx, memories).values() for text in texts)
    holders = {key for key, prose in _prose_of_others(core, tx, ids) if quotes.held_by(prose)}
    reasons = dict.fromkeys(sorted(holders), "it holds the same words, or did before an edit")
    reasons |= {m.id: "an earlier version" for m in _replaced_by(core, tx, ids, merged_only=False)}
    for memory in memories:
        if memory.status_code == "merged" and memory.replaced_by and memory.replaced_by not in ids:
            reasons[memory.replaced_by] = f"{memory.id} was merged into it"
    return [Related(memory, reasons[key]) for key, memory in tx.memories.get(reasons).items()]


def words_of(core: Core, plan: Plan) -> Words:
    """The texts and details of the plan's memories, unless another has them too. Refuses a plan that is out of date."""
    if not (memories := plan.memories):
        return Words(set(), set())
    with core.store.read() as tx:
        _require_unchanged(tx, plan)
        texts = _wordings(tx, memories)
        details = {m.id: {getattr(m, name) for name in _DETAILS} for m in memories}
        for change in tx.history.of_memories(details):
            details[change.memory].update(v for name in _DETAILS for v in change.changes.get(name, ()))
        words = {key: texts[key] | {d for d in details[key] if d and is_distinct(d)} for key in texts}
        others = (memory for memory in tx.memories.each(core.spaces) if memory.id not in words)
        staying = {value for memory in others for _, value in memory.parts}
    of_global_memories = set().union(*(words[memory.id] for memory in memories if memory.scope == "global"))
    return Words(set().union(*words.values()) - staying, of_global_memories - staying)


def _require_unchanged(tx: Transaction, plan: Plan) -> None:
    """Refuse if a memory was restored or edited after the user agreed to the plan."""
    current = tx.memories.get(memory.id for memory in plan.memories)
    for listed in plan.memories:
        now = current.get(listed.id, listed)
        if (now.status, now.updated_at) != (listed.status, listed.updated_at):
            raise InvalidInput(
                f"[{listed.id}] has changed meanwhile, so no memory was erased. Run `purge` again."
            )


def still_stored(core: Core, ids: Sequence[str]) -> list[Memory]:
    """Those of the memories that an interrupted purge did not get to."""
    found: list[Memory] = []
    for each in core.stores:
        with each.store.read() as tx:
            found += tx.memories.get(ids).values()
    return found


def purge(core: Core, plan: Plan, traces: Traces) -> Purged:
    """Erase the plan's memories and their history, once their `traces` have been taken out of all else."""
    ids = [memory.id for memory in plan.memories]
    elsewhere = sum(_erase(each, plan) for each in core.stores)
    clear_leftovers(core, ids)
    shared_files = list(filter(None, map(core.shared_file, ids)))
    rule_files = sorted(
        {m.rule_file for m in plan.memories if m.rule_file and m.status_code not in LEFT_ITS_FILE}
    )
    return Purged(ids, traces, backups_holding(core, ids), shared_files, elsewhere, rule_files)


def _erase(core: Core, plan: Plan) -> int:
    """Erase those of the plan's memories that this store holds. Counts other projects' memories with their text."""
    with core.store.write() as tx:
        _require_unchanged(tx, plan)
        stored = tx.memories.get(memory.id for memory in plan.memories)
        ids, memories = list(stored), list(stored.values())
        texts = _wordings(tx, memories)
        for memory in memories:
            tx.tombstones.add(core.space_of(memory), memory.id, texts[memory.id])
            tx.holdings.drop(memory.id)
            tx.projects.forget_writer(memory.id)
        close_chains(tx, memories, core.spaces, core.cause())
        tx.memories.erase(ids)
        tx.reviews.erase(ids)
        # An accepted memory has left its earlier history in the store of learned ones.
        tx.history.erase([memory.id for memory in plan.memories])
        tx.index.compact()
        other_spaces = [space for space in core.all_spaces(tx) if space not in core.spaces]
        return len(tx.memories.having("fingerprint", [fingerprint(m.text) for m in memories], other_spaces))


def clear_leftovers(core: Core, ids: Sequence[str]) -> None:
    """Once the memories are erased, take them out of the store's free pages, the guard's files and the cache."""
    for each in core.stores:
        each.store.database.scrub()
        each.store.snapshot.erase(ids)
    shutil.rmtree(core.settings.home / CACHE_FOLDER, ignore_errors=True)


def backups_holding(core: Core, ids: list[str]) -> list[Path]:
    """The backups that still hold one of the memories."""
    copies = backup_folder.listed(core.settings.home) + backup_folder.set_aside(core.settings.home)
    return [path for path in copies if ids and backups.holds(path, ids)]
