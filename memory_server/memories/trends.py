"""For people looking around: search as they type, the store over time, and what is about to fade."""

import math
from itertools import accumulate

from memory_server.core import Core
from memory_server.memories.fading import fades, half_life, with_salience
from memory_server.memory import MIN_SALIENCE, Memory


def growth(core: Core) -> list[tuple[str, int, int]]:
    """By day: how many memories had been stored, and how many were active."""
    with core.read() as tx:
        added, retired = tx.upkeep.by_day(core.spaces)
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
    with core.read() as tx:
        candidates = with_salience(
            core, tx, tx.memories.at(tx.upkeep.weakest(core.spaces, 10 * count)).values()
        )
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
