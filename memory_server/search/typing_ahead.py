"""Search for a person who is still typing."""

from memory_server.core import Core
from memory_server.memories.fading import with_salience
from memory_server.memory import Memory
from memory_server.search.candidates import find_candidates, keyword_query, prepare_query
from memory_server.search.ranking import Evidence, rank
from memory_server.store.memories import Filter

_MOST = 50


def look_up(core: Core, text: str, wanted: Filter) -> list[Memory]:
    """Of any status, by id, by meaning, or by a word that is half typed. This is not a use."""
    query = prepare_query(core, text) if core.embedder.ready else keyword_query(text)
    with core.read() as tx:
        active, retired = find_candidates(core, tx, query, wanted, _MOST)
        found = active | retired
        if len(last := text.split()[-1].lower()) > 2 and sum(e.sure for e in found.values()) < 10:
            for seq in tx.search.starting(tx.search.shelves(wanted.spaces), last, 4 * _MOST):
                evidence = found.setdefault(seq, Evidence())
                evidence.coverage = min(evidence.coverage + 1 / max(len(query.terms), 1), 1)
                evidence.bm25 += 1
        stored = tx.memories.at(tx.memories.seqs(wanted, among=found))
        shown = dict(zip(stored, with_salience(core, tx, stored.values()), strict=True))
        named = [
            m for m in tx.memories.get([text.strip("[] ")]).values() if core.space_of(m) in wanted.spaces
        ]
        ranked = rank({seq: found[seq] for seq in shown}, shown, core.clock())
        return with_salience(core, tx, named) + [shown[seq] for seq in ranked][:_MOST]
