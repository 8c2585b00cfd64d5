"""For people looking around: search as they type, the store over time, and what is about to fade."""

import math
from itertools import accumulate

from memory_server.core import Core
from memory_server.memories.fading import fades, half_life, present
from memory_server.memory import MIN_SALIENCE, Memory
from memory_server.search.candidates import gather, keyword_probe, probe
from memory_server.search.ranking import Evidence, rank
from memory_server.store.memories import Filter

_MOST = 50


def look_up(core: Core, text: str, wanted: Filter) -> list[Memory]:
    """Of any status, by id, by meaning, or by a word that is half typed. This is not a use."""
    query = probe(core, text) if core.embedder.ready else keyword_probe(text)
    with core.store.read() as tx:
        active, retired = gather(core, tx, query, wanted, _MOST)
        found = active | retired
        if len(last := text.split()[-1].lower()) > 2 and sum(e.sure for e in found.values()) < 10:
            for seq in tx.search.starting(tx.search.shelves(wanted.spaces), last, 4 * _MOST):
                evidence = found.setdefault(seq, Evidence())
                evidence.coverage = min(evidence.coverage + 1 / max(len(query.terms), 1), 1)
                evidence.bm25 += 1
        stored = tx.memories.at(tx.memories.seqs(wanted, among=found))
        shown = dict(zip(stored, present(core, tx, stored.values()), strict=True))
        named = [
            m for m in tx.memories.get([text.strip("[] ")]).values() if core.space_of(m) in wanted.spaces
        ]
        ranked = rank({seq: found[seq] for seq in shown}, shown, core.clock())
        return present(core, tx, named) + [shown[seq] for seq in ranked][:_MOST]


def growth(core: Core) -> list[tuple[str, int, int]]:
    """By day: how many memories had been stored, and how many were active."""
    with core.store.read() as tx:
        added, retired = tx.sweep.by_day(core.spaces)
    days = sorted({*added, *retired, core.cause().at[:10]})
    totals = accumulate(added.get(day, 0) for day in days)
    gone = accumulate(retired.get(day, 0) for day in days)
    return (
        [(day, total, total - out) for day, total, out in zip(days, totals, gone, strict=True)]
        if added
        else []
    )


def about_to_fade(core: Core, count: int = 12) -> list[tuple[Memory, int]]:
    """With the working days that each has left. Looks at the least used and the least salient of each kind."""
    with core.store.read() as tx:
        candidates = present(core, tx, tx.memories.at(tx.sweep.weakest(core.spaces, 10 * count)).values())
    left = []
    for memory in filter(fades, core.live(candidates)):
        halvings = math.log2(max((memory.effective_salience or 0) / MIN_SALIENCE, 1))
        left.append(
            (
                memory,
                math.ceil(half_life(core.settings, memory) * halvings),
            )
        )
    return sorted(left, key=lambda pair: pair[1])[:count]
