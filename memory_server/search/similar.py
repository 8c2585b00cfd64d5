"""The memories that say nearly what a new one says, so that its writer can replace them."""

from memory_server.core import Core
from memory_server.memories import vectors
from memory_server.memories.limits import can_meet
from memory_server.memory import Memory
from memory_server.search.candidates import SearchQuery, keyword_query
from memory_server.search.pipeline import Options, search
from memory_server.search.ranking import Evidence, Hit
from memory_server.text.terms import terms

#: Two memories are similar from this cosine on, or from this share of their terms.
_COSINE, _SHARED_TERMS = 0.72, 0.6
_COMPARED_CHARACTERS = 1000
_CANDIDATES, _SHOWN = 10, 3


def similar_to(core: Core, memory: Memory, vector: bytes | None) -> list[Memory]:
    """The few closest live memories. `vector` is that of the memory's opening, if it has one yet."""
    if memory.kind == "handoff":
        return []
    opening = memory.text[:_COMPARED_CHARACTERS]
    # Whatever shares most of its words is close in meaning too, so keywords are only the fallback.
    query = (
        SearchQuery(opening, {}, frozenset(), vector, vectors.baseline(core))
        if vector
        else keyword_query(opening)
    )

    def is_likely(evidence: Evidence) -> bool:
        return (evidence.cosine or 0) >= _COSINE or evidence.coverage >= _SHARED_TERMS

    def shared_terms(hit: Hit) -> float:
        theirs = set(terms(hit.memory.text[:_COMPARED_CHARACTERS]))
        return len(theirs & query.terms.keys()) / max(len(theirs | query.terms.keys()), 1)

    def is_similar(hit: Hit) -> bool:
        close = (hit.evidence.cosine or 0) >= _COSINE or shared_terms(hit) >= _SHARED_TERMS
        return close and hit.memory.id != memory.id and can_meet(memory, hit.memory)

    options = Options(
        limit=_CANDIDATES,
        depth=_CANDIDATES,
        admits=is_likely,
        keeps=is_similar,
        keep_weak=True,
        anywhere=True,
        check_files=False,
        parent_rules=False,
        rerank=False,
    )
    hits = search(core, query, options).hits
    closest = sorted(hits, key=lambda hit: -max(hit.evidence.cosine or 0, shared_terms(hit)))
    return [hit.memory for hit in closest[:_SHOWN]]
