"""Scoring every document of a small shelf, in the copy that the process holds of it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from memory_server.search.ranking import Evidence, saturated
from memory_server.store.shelf_copy import Numbers, ShelfCopy
from memory_server.text.passages import Span

if TYPE_CHECKING:
    from memory_server.search.candidates import SearchQuery


class CopyScorer:
    """Gives the same evidence for a document as the indexes do. `weigh` must be called first."""

    def __init__(self, copy: ShelfCopy, query: "SearchQuery", vector: bytes) -> None:
        self._copy, self._query, self._terms = copy, query, list(query.terms)
        self._term, self._holder, self._count = copy.holding(self._terms)
        self._bm25 = np.zeros(len(copy.seqs))
        self._passage_cosines = (copy.cosines(vector) - query.baseline) / (query.ceiling - query.baseline)
        self._cosines = np.full(len(copy.seqs), -np.inf, np.float32)
        np.fmax.at(self._cosines, copy.passages[0], self._passage_cosines)

    def frequencies(self) -> dict[str, int]:
        """How many documents hold each term of the query, if any does."""
        counts = np.bincount(self._term, minlength=len(self._terms)).tolist()
        return {term: count for term, count in zip(self._terms, counts, strict=True) if count}

    def weigh(self, weights: Mapping[str, float], mean_length: float) -> None:
        """Score the keywords, with the statistics of all the shelves that are searched."""
        if len(self._term):
            weight = np.array([weights.get(term, 0.0) for term in self._terms])[self._term]
            parts = weight * saturated(self._count, self._copy.lengths[self._holder] / mean_length)
            self._bm25 = np.bincount(self._holder, parts, len(self._bm25)).astype(np.float64)

    def find(self, depth: int, within: Sequence[int] | None) -> dict[int, Evidence]:
        """By seq, the best `depth` documents by keywords and as many by meaning, among `within` if given."""
        allowed = self._copy.present if within is None else np.isin(self._copy.seqs, within)
        chosen = np.zeros_like(allowed)
        chosen[self._best(self._bm25, allowed & (self._bm25 > 0), depth)] = True
        chosen[self._best(self._cosines, allowed & (self._cosines > -np.inf), depth)] = True
        return self._evidence(chosen)

    def bounds(self) -> list[Evidence]:
        """The best cosine with the most terms, and those terms alone if a document lacks vectors. None has more."""
        most = int(np.bincount(self._holder).max(initial=0))
        coverage = most / max(len(self._terms), 1)
        exact = not self._query.exact.isdisjoint(self.frequencies())
        cosines = self._cosines[self._copy.present]
        known = [float(cosines.max(initial=-np.inf)), *[None] * bool(cosines.min(initial=0) == -np.inf)]
        return [Evidence(cosine, coverage=coverage, exact=exact) for cosine in known]

    def score(self, seqs: Sequence[int]) -> dict[int, Evidence]:
        """The evidence for those of these documents that are on this shelf."""
        return self._evidence(np.isin(self._copy.seqs, seqs))

    def cosines_of(self, seq: int) -> dict[Span, float]:
        """The cosine of each passage of a document, or nothing if it is not on this shelf."""
        (passages,) = (self._copy.seqs[self._copy.passages[0]] == seq).nonzero()
        spans = zip(*self._copy.passages[1:, passages].tolist(), strict=True)
        return dict(zip(spans, self._passage_cosines[passages].tolist(), strict=True))

    def _best(self, scores: NDArray[np.floating], allowed: NDArray[np.bool_], depth: int) -> Numbers:
        """Of documents that score the same, the newer ones are taken."""
        (among,) = allowed.nonzero()
        if len(among) > depth:
            among = among[scores[among] >= np.partition(scores[among], -depth)[-depth]]
        if len(among) > depth:
            among = among[np.lexsort((-self._copy.seqs[among], -scores[among]))[:depth]]
        return among

    def _evidence(self, chosen: NDArray[np.bool_]) -> dict[int, Evidence]:
        held: dict[int, tuple[str, ...]] = {}
        pairs, terms = chosen[self._holder], self._terms
        for holder, term in zip(self._holder[pairs].tolist(), self._term[pairs].tolist(), strict=True):
            held[holder] = held.get(holder, ()) + (terms[term],)  # noqa: RUF005 - this is twice as fast

        owners = self._copy.passages[0]
        closest = chosen[owners] & (self._passage_cosines == self._cosines[owners])
        focus = {owner: (start, stop) for owner, start, stop in self._copy.passages.T[closest][::-1].tolist()}

        (positions,) = chosen.nonzero()
        columns = (each[positions].tolist() for each in (self._copy.seqs, self._cosines, self._bm25))
        evidence = self._query.evidence
        return {
            seq: evidence(cosine if n in focus else None, focus.get(n), held.get(n, ()), bm25)
            for n, seq, cosine, bm25 in zip(positions.tolist(), *columns, strict=True)
        }
