"""Search for a person who is still typing."""

from collections.abc import Sequence

from memory_server.core import Core
from memory_server.memories.fading import with_salience
from memory_server.memory import Memory
from memory_server.search.candidates import keyword_query, prepare_query
from memory_server.search.pipeline import Options, search

_MOST = 50


def look_up(
    core: Core, text: str, kind: str | None, tags: Sequence[str], statuses: Sequence[str]
) -> list[Memory]:
    """Memories of any of these statuses, found by id, by meaning, or by a word that is half typed."""
    query = prepare_query(core, text) if core.embedder.ready else keyword_query(text)
    options = Options(
        limit=_MOST,
        kind=kind,
        tags=tags,
        statuses=statuses,
        half_typed=True,
        as_stored=True,
        check_files=False,
        parent_rules=False,
    )
    with core.read() as tx:
        by_id = tx.memories.get([text.strip("[] ")]).values()
        named = with_salience(core, tx, (m for m in by_id if core.space_of(m) in core.spaces))
    return named + search(core, query, options).memories
