"""Gathering, from both indexes, the evidence that ranking weighs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from memory_server.core import Core
from memory_server.errors import ModelUnavailable
from memory_server.memories import vectors
from memory_server.search.ranking import Evidence, bm25, rarity
from memory_server.store import Transaction
from memory_server.store.memories import Filter
from memory_server.store.search import PassageRow, Shelf
from memory_server.text.terms import identifiers, is_cjk, weighted_terms

_MAX_TERMS = 200
#: Keyword search costs by the rows it touches, so only the rarest terms, up to so many rows, choose
#: candidates. All terms then score them.
_ROW_BUDGET = 4000
#: Up to so many memories that pass a filter are all scored exactly.
_EXACT = 1000
#: A half-typed word is completed from this length on, while there are fewer than so many sure matches.
_SHORTEST_PREFIX, _ENOUGH_SURE = 3, 10
_COMPLETIONS = 200
#: How much a model's high baseline lowers the cosine that counts as a full match.
_CEILING_SLOPE = 0.35


@dataclass(frozen=True)
class SearchQuery:
    """A query, ready to run."""

    text: str
    terms: dict[str, float]
    exact: frozenset[str]
    vector: bytes | None = None
    #: The cosines that count as 0 and as 1.
    baseline: float = 0.0
    ceiling: float = 1.0
    #: Why there is no vector.
    notice: str | None = None


def keyword_query(text: str) -> SearchQuery:
    """A query that needs no model."""
    counts = dict(sorted(weighted_terms(text).items(), key=lambda item: -item[1])[:_MAX_TERMS])
    return SearchQuery(text, counts, frozenset(identifiers(text) | set(filter(is_cjk, counts))))


def prepare_query(core: Core, text: str) -> SearchQuery:
    """A query by meaning and keywords. If the model is away, it is by keywords, and its notice says why."""
    plain = keyword_query(text)
    try:
        model = vectors.embedder(core)
    except ModelUnavailable as error:
        return replace(plain, notice=str(error))
    vector = model.embed([text], query=True)[0].tobytes()
    # A model that puts unrelated texts close also keeps a question further from its answer than the default does.
    base = vectors.baseline(core)
    return replace(plain, vector=vector, baseline=base, ceiling=1 - _CEILING_SLOPE * base * (1 - base))


def find_candidates(
    core: Core, tx: Transaction, query: SearchQuery, wanted: Filter, depth: int
) -> tuple[dict[int, Evidence], dict[int, Evidence]]:
    """Candidates by seq: from the active shelves, and from the retired ones if the filter admits them."""
    shelves = tx.search.shelves(wanted.spaces)
    if not shelves:
        return {}, {}
    # Another process may have switched models since the query was embedded.
    vector = query.vector if tx.index.model == core.embedder.name else None
    holding = tx.search.frequencies(shelves, list(query.terms))
    documents = sum(shelf.documents for shelf in shelves)
    mean_length = sum(shelf.length for shelf in shelves) / documents or 1
    weights = {term: rarity(count, documents) * query.terms[term] for term, count in holding.items()}
    rarest: dict[str, float] = {}
    rows = 0
    for term, count in sorted(holding.items(), key=lambda item: (item[1], item[0])):
        rows += count
        if rows <= _ROW_BUDGET or not rarest:
            rarest[term] = weights[term]

    results: list[dict[int, Evidence]] = []
    for retired in (False, True):
        on = [shelf for shelf in shelves if shelf.retired == retired]
        statuses = [status for status in wanted.statuses if (status != "active") == retired]
        found: dict[int, Evidence] = {}
        if on and statuses:
            within = None
            if wanted.narrow or (not retired and len(tx.memories.view.differences) > depth // 2):
                within = tx.memories.seqs(replace(wanted, statuses=statuses))
            found = {seq: Evidence() for seq in tx.search.matching(on, rarest, depth, within)}
            if vector:
                _add_meaning(tx, found, on, vector, query, depth, within)
            _add_keywords(tx, found, query, weights, mean_length)
        results.append(found)
    return results[0], results[1]


def add_half_typed(
    tx: Transaction, query: SearchQuery, wanted: Filter, found: dict[int, Evidence]
) -> dict[int, Evidence]:
    """The candidates, with those that hold a word which starts as the query's last one does."""
    last = query.text.split()[-1].lower()
    if len(last) >= _SHORTEST_PREFIX and sum(each.sure for each in found.values()) < _ENOUGH_SURE:
        for seq in tx.search.starting(tx.search.shelves(wanted.spaces), last, _COMPLETIONS):
            evidence = found.setdefault(seq, Evidence())
            evidence.coverage = min(evidence.coverage + 1 / max(len(query.terms), 1), 1)
            evidence.bm25 += 1
    return {seq: found[seq] for seq in tx.memories.seqs(wanted, among=found)}


def _add_meaning(
    tx: Transaction,
    found: dict[int, Evidence],
    on: Sequence[Shelf],
    vector: bytes,
    query: SearchQuery,
    depth: int,
    within: Sequence[int] | None,
) -> None:
    import numpy as np

    rows: list[PassageRow] = []
    if within is not None and len(within) <= _EXACT:
        rows = tx.search.passages(within)
    else:
        for shelf in on:
            # Sign bits only roughly follow the cosine, and more roughly the more vectors crowd the top.
            wide = int(depth * max(2, min(shelf.documents**0.5 / 30, 16)))
            rows += tx.search.nearest(shelf, vector, wide, within)
        rows += tx.search.passages(sorted(found.keys() - {row[0] for row in rows}))
    if not rows:
        return
    matrix = np.frombuffer(b"".join(row[3] for row in rows), dtype=np.float32).reshape(len(rows), -1)
    # einsum, unlike @, wakes no BLAS threads, which would then spin.
    cosines = np.einsum("ij,j->i", matrix, np.frombuffer(vector, np.float32))
    cosines = (cosines - query.baseline) / (query.ceiling - query.baseline)
    seen: set[int] = set()
    for n in np.argsort(-cosines).tolist():
        seq, start, stop, _ = rows[n]
        if seq not in seen and (len(seen) < depth or seq in found):
            seen.add(seq)
            found[seq] = Evidence(cosine=float(cosines[n]), focus=(start, stop))


def _add_keywords(
    tx: Transaction,
    found: dict[int, Evidence],
    query: SearchQuery,
    weights: dict[str, float],
    mean_length: float,
) -> None:
    needles = {term: f" {term} " for term in weights}
    for seq, length, held in tx.search.documents(list(found)) if weights else ():
        counts = {term: held.count(needle) for term, needle in needles.items() if needle in held}
        evidence = found[seq]
        evidence.bm25 = bm25(counts, weights, length / mean_length)
        evidence.coverage = len(counts) / len(query.terms)
        evidence.exact = not query.exact.isdisjoint(counts)
