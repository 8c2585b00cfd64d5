"""What applies to a moment: the standing rules, and the memories about a file, a prompt or an error."""

from collections.abc import Sequence

from memory_server.core import Core
from memory_server.memory import Memory
from memory_server.search.candidates import SearchQuery, find_candidates, keyword_query
from memory_server.search.ranking import Evidence
from memory_server.search.recall import search
from memory_server.text.globs import covers
from memory_server.text.signature import Signature, signature
from memory_server.text.terms import terms

# A prompt of these alone is close to every failure and about none.
_GENERIC = frozenset(
    terms(
        "fix fail failure test build error bug broken issue problem code run try look check make work go ahead ok okay "
        "yes thanks continue next change update add file commit let still wrong help see"
    )
)


def by_salience(memories: Sequence[Memory]) -> list[Memory]:
    return sorted(memories, key=lambda memory: (-memory.salience, memory.created_at, memory.id))


def pinned_or_guarding(core: Core) -> list[Memory]:
    """What is pinned or guards, the most salient first."""
    with core.read() as tx:
        own = core.live(tx.memories.pinned_or_guarding(core.spaces))
    inherited = [m for m in pinned_or_guarding(core.parent) if m.scope == "project"] if core.parent else []
    return by_salience(own + inherited)


def about_file(core: Core, path: str, kind: str | None = None) -> list[Memory]:
    """The memories whose paths cover this file, constraints first."""
    with core.read() as tx:
        patterns = [p for p in tx.memories.labels(core.spaces, "path") if covers([p], path)]
        found = core.live(tx.memories.find(core.filter(paths=patterns, kind=kind), 300)) if patterns else []
    covering = [m for m in by_salience(found) if m.kind != "handoff" and covers(m.paths, path)]
    if core.parent and core.parent.checkout and core.checkout and kind in (None, "constraint"):
        from_parent = core.parent.checkout.relative(path, core.checkout.root) or path
        covering += [m for m in about_file(core.parent, from_parent, "constraint") if m.scope == "project"]
    return sorted(covering, key=lambda memory: memory.kind != "constraint")


def _strong(evidence: Evidence, query: SearchQuery) -> bool:
    if _GENERIC.issuperset(query.terms):
        return False
    held = round(evidence.coverage * len(query.terms))
    if evidence.cosine is None:
        return (held >= 2 and evidence.coverage >= 0.6) or (evidence.exact and evidence.coverage >= 0.3)
    return evidence.cosine >= (0.25 if evidence.exact else 0.4 if held >= 2 else 0.5)


def strong_matches(core: Core, query: SearchQuery, count: int, kind: str | None = None) -> list[Memory]:
    """A far higher bar than `recall`, since nobody asked."""
    with core.read() as tx:
        hits, _ = search(core, tx, query, core.filter(kind=kind), count)
    return [hit.memory for hit in hits if hit.memory.kind != "handoff" and _strong(hit.evidence, query)]


def by_keywords(core: Core, text: str, kind: str) -> list[Memory]:
    """Candidates for the caller to verify. Needs no model."""
    with core.read() as tx:
        found, _ = find_candidates(core, tx, keyword_query(text), core.filter(kind=kind), 40)
        stored = tx.memories.at(found)
    return core.live(stored[seq] for seq in sorted(stored, key=lambda seq: -found[seq].bm25))


def known_failures(core: Core, seen: Signature) -> list[Memory]:
    if not seen.lines:
        return []
    with core.read() as tx:
        same = core.live(tx.memories.having("signature", [seen.key], core.spaces))
    candidates = {m.id: m for m in (*reversed(same), *by_keywords(core, "\n".join(seen.lines), "failure"))}
    matching = [m for m in candidates.values() if signature(m.error or m.text).matches(seen)]
    return sorted(matching, key=lambda memory: not memory.fix)[:2]
