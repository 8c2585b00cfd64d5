"""The questions that wait for a person's answer."""

from memory_server.errors import EditConflict
from memory_server.operations.caller import Caller
from memory_server.upkeep import review
from memory_server.upkeep.review import Item


def queue(caller: Caller, *, for_agent: bool = False) -> list[Item]:
    """The open items. An agent is not shown those that only the user may settle."""
    return review.queue(caller.core, for_agent=for_agent)


def find_item(caller: Caller, key: str) -> Item:
    """The open item whose id is or starts with this."""
    return review.find_item(caller.core, key)


def settle(caller: Caller, item: Item, choice: str, seen_version: str | None = None) -> list[str]:
    """Act on the choice, and give any notices. If the item has changed since `seen_version`, do nothing."""
    if seen_version not in (None, item.version):
        raise EditConflict("Not settled: it changed after you saw it. Look at it again.")
    return review.settle(caller.core, item, choice)
