"""The writers of a project: its clones, and its folders without git."""

from memory_server.core import Core
from memory_server.projects.marks import Marks


def writers_of(core: Core) -> list[str]:
    """The writers that are in the caller's project now."""
    if core.project is None:
        return []
    with core.store.read() as tx:
        known = Marks(tx.projects.marks_of([core.project])).writers()
    return sorted({*known, *([core.checkout.writer] if core.checkout else [])})
