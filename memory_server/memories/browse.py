"""Looking at the store without using it: lists, single memories, counts, and what is about to fade."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from memory_server.core import Core
from memory_server.memories.fading import fades, half_life, with_salience
from memory_server.memories.limits import for_folders_of
from memory_server.memories.muting import with_muting
from memory_server.memories.questions import with_conflicts
from memory_server.memory import KINDS, MIN_SALIENCE, STATUSES, Memory
from memory_server.store import Transaction
from memory_server.store.queries.history import Change
from memory_server.store.queries.memories import Filter
from memory_server.system.checkout import project_paths
from memory_server.text.globs import exceptions, inclusions, overlaps

_MAX_CHAIN = 200


@dataclass(frozen=True)
class Shown:
    memory: Memory
    history: list[Change]
    #: The other memories of its chain of replacements, oldest first.
    chain: list[Memory]


def build_filter(core: Core, tx: Transaction, paths: Sequence[str] = (), **conditions: Any) -> Filter:
    """A filter, with `paths` turned into the stored files and globs that overlap them."""
    wanted = core.filter(**conditions)
    if not paths:
        return wanted
    asked, stored = project_paths(paths, core.checkout), tx.memories.labels(wanted.spaces, "path")
    # The index holds each glob by itself, so a memory with an exception is judged by its whole list.
    with_exceptions = tx.memories.find(replace(wanted, paths=sorted(exceptions(stored))))
    return replace(
        wanted,
        paths=[path for path in inclusions(stored) if overlaps([path], asked)],
        also=[memory.id for memory in for_folders_of(core, tx, asked)],
        without=[*core.hidden, *(m.id for m in with_exceptions if not overlaps(m.paths, asked))],
    )


def listing(
    core: Core, limit: int | None = None, offset: int = 0, **conditions: Any
) -> tuple[list[Memory], int]:
    """One page of the matching memories, the newest first, and how many match in all."""
    if len(stores := core.stores) == 1:
        return _listing(core, limit, offset, conditions)
    pages = [_listing(each, limit and offset + limit, 0, conditions) for each in stores]
    found = sorted((m for page, _ in pages for m in page), key=lambda memory: memory.created_at, reverse=True)
    return found[offset:][:limit], sum(total for _, total in pages)


def _listing(
    core: Core, limit: int | None, offset: int, conditions: dict[str, Any]
) -> tuple[list[Memory], int]:
    with core.read() as tx:
        wanted = build_filter(core, tx, **conditions)
        found = with_salience(core, tx, tx.memories.find(wanted, limit, offset))
        found, total = with_conflicts(core, tx, found), tx.memories.count(wanted)
    return with_muting(core, found), total


def show(core: Core, key: str) -> Shown:
    """One memory, with its history and the memories that it replaced or was replaced by."""
    core = core.holding(key)
    with core.read() as tx:
        memory = core.find(tx, key)
        chain, edge = {memory.id: memory}, [memory]
        while edge and len(chain) < _MAX_CHAIN:
            later = tx.memories.get(m.replaced_by for m in edge if m.replaced_by).values()
            earlier = tx.memories.having("replaced_by", [m.id for m in edge], core.spaces)
            edge = [m for m in (*later, *earlier) if m.id not in chain and core.space_of(m) in core.spaces]
            chain |= {m.id: m for m in edge}
        first, *others = with_conflicts(core, tx, with_salience(core, tx, chain.values()))
        history = tx.history.of_memories([memory.id])
    return Shown(with_muting(core, [first])[0], history, sorted(others, key=lambda m: m.created_at))


def stats(core: Core) -> dict[str, Any]:
    """Counts by status and kind, and facts about the store."""
    with core.read() as tx:
        tally, names = tx.memories.tally(core.spaces), tx.projects.names()
        statuses: Counter[str] = Counter()
        for status, _, count in tally:
            statuses[status] += count
        kinds = {kind: count for status, kind, count in tally if status == "active"}
        return {
            "project": core.project,
            "project_name": names.get(core.project or ""),
            "total": statuses.total(),
            "by_status": {status: statuses[status] for status in STATUSES},
            "by_kind": {kind: kinds.get(kind, 0) for kind in KINDS},
            "global": tx.memories.count(core.filter(spaces=[core.global_space])),
            "pinned": sum(memory.pinned for memory in core.live(tx.memories.pinned_or_guarding(core.spaces))),
            "without_vectors": tx.index.count_unembedded(core.spaces),
            "working_days": len(tx.days.of(core.spaces[0])),
            "projects": len(names),
            "store": core.store.database.location,
            "store_bytes": core.store.database.size(),
            "model": tx.index.model,
            "last_upkeep": tx.meta.get("upkeep"),
        }


def about_to_fade(core: Core, count: int = 12) -> list[tuple[Memory, int]]:
    """The memories that will fade first, each with the working days that it has left.

    Only the least used and the least salient of each kind are considered.
    """
    with core.read() as tx:
        candidates = with_salience(
            core, tx, tx.memories.at(tx.upkeep.weakest(core.spaces, 10 * count)).values()
        )
    left = []
    for memory in filter(fades, core.live(candidates)):
        halvings = math.log2(max((memory.effective_salience or 0) / MIN_SALIENCE, 1))
        left.append((memory, math.ceil(half_life(core.settings, memory) * halvings)))
    return sorted(left, key=lambda pair: pair[1])[:count]
