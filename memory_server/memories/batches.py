"""Writing many changes without keeping other writers waiting."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from memory_server.core import Core
from memory_server.store import Transaction

T = TypeVar("T")


_HOLD_SECONDS, _YIELD_SECONDS = 0.03, 0.015


def in_short_transactions(
    core: Core, spaces: list[str] | None, items: Iterable[T], apply: Callable[[Transaction, T], object]
) -> None:
    """Apply a change to each item, and let go of the write lock often, so that nobody waits long."""
    waiting = list(items)[::-1]
    while waiting:
        with core.store.write(spaces, durable=False) as tx:
            until = time.monotonic() + _HOLD_SECONDS
            apply(tx, waiting.pop())
            while waiting and time.monotonic() < until:
                apply(tx, waiting.pop())
        if waiting:
            time.sleep(_YIELD_SECONDS)
