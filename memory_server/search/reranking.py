"""The optional stage in which a cross-encoder reads the query beside each of the best hits."""

from dataclasses import replace

from memory_server.embedding import Reranker
from memory_server.search.ranking import Hit

#: So many of the best hits are reranked.
RERANKED = 30
#: The start of a memory names its subject, so the reranker always reads this many characters of it.
_OPENING = 600
#: The reranker's first choice gains _BONUS / _BONUS_DAMPING, which outweighs any other score.
_BONUS, _BONUS_DAMPING = 4, 2


def bonuses(reranker: Reranker, query: str, texts: list[str]) -> dict[int, float]:
    """By its position, what each text's score gains from the reranker."""
    verdicts = reranker.score(query, texts)
    # The reranker's probabilities crowd at both ends, so its order counts and not its numbers.
    places = sorted(range(len(texts)), key=lambda n: -verdicts[n])
    return {n: _BONUS / (_BONUS_DAMPING + place) for place, n in enumerate(places)}


def reranked(reranker: Reranker, query: str, hits: list[Hit]) -> list[Hit]:
    """The same hits, with the reranker's order added to the scores of the best."""
    best = hits[:RERANKED]
    if len(best) < 2:
        return hits
    bonus = bonuses(reranker, query, [_excerpt(hit) for hit in best])
    scored = [(replace(hit.score, rerank=bonus[n]), hit) for n, hit in enumerate(best) if hit.score]
    scored.sort(key=lambda pair: -pair[0].total)
    return [replace(hit, score=score) for score, hit in scored] + hits[RERANKED:]


def _excerpt(hit: Hit) -> str:
    """The memory's opening, and its closest passage, which may lie far from that."""
    start, stop = hit.evidence.focus or (0, 0)
    return hit.memory.body[:_OPENING] + " " + hit.memory.body[max(start, _OPENING) : stop]
