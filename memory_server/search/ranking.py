"""Ordering candidates. Nothing here opens a database."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from memory_server.memory import Memory, parse_time
from memory_server.text.terms import Span

_K1, _B = 1.2, 0.5
_MEANING_WEIGHT = 0.5
#: Small, so that they only settle near ties.
_SALIENCE_WEIGHT, _RECENCY_WEIGHT, _RECENCY_DAYS = 0.02, 0.01, 30
_STALE_FACTOR, _STRAY_WORD_FACTOR = 0.8, 0.25
#: A cosine alone would not do: a query that is just an identifier often has a low one with the very note that holds
#: it.
_SURE_COSINE, _SURE_COVERAGE, _SURE_TOGETHER = 0.35, 0.5, 1.5
#: Under this share of the best hit's relevance, a hit is noise.
_TAIL = 0.3
#: Under this share of the best cosine, meaning counts for nothing.
_COSINE_FLOOR = 0.3


@dataclass(slots=True)
class Evidence:
    """Why one memory might answer a query."""

    cosine: float | None = None
    bm25: float = 0.0
    #: The share of the query's terms that it holds.
    coverage: float = 0.0
    #: It holds an identifier, or a CJK word, of the query.
    exact: bool = False
    #: The passage of its body that is closest in meaning.
    focus: Span | None = None
    #: The terms of the query that it holds.
    terms: tuple[str, ...] = ()

    @property
    def sure(self) -> bool:
        """Whether it is a match on its own merit, however the other candidates do."""
        meaning, keywords = (self.cosine or 0) / _SURE_COSINE, self.coverage / _SURE_COVERAGE
        return self.exact or max(meaning, keywords) >= 1 or meaning + keywords >= _SURE_TOGETHER


@dataclass(frozen=True)
class Score:
    """The parts add up to the total."""

    meaning: float
    keywords: float
    salience: float
    recency: float
    stale: float = 0.0
    rerank: float = 0.0

    @property
    def total(self) -> float:
        """The number by which hits are ordered."""
        return self.meaning + self.keywords + self.salience + self.recency + self.stale + self.rerank


@dataclass(frozen=True)
class Hit:
    """A memory that a search found, and why."""

    memory: Memory
    score: Score | None = None
    evidence: Evidence = field(default_factory=Evidence)
    #: The superseded memory that matched, if this is its successor.
    replaces: str | None = None
    #: In a search of several projects, the name of its own.
    project_name: str | None = None

    @property
    def conflicts(self) -> tuple[str, ...]:
        """The ids of the memories that it may contradict."""
        return self.memory.conflicts


def rarity(holding: int, documents: int) -> float:
    """BM25's weight for a term that so many of the documents hold."""
    return math.log(1 + (max(documents - holding, 0) + 0.5) / (holding + 0.5))


def bm25(counts: Mapping[str, int], weights: Mapping[str, float], relative_length: float) -> float:
    """A document's keyword score, from how often it holds each term and its length against the mean."""
    saturation = _K1 * (1 - _B + _B * relative_length)
    return sum(weights[term] * count * (_K1 + 1) / (count + saturation) for term, count in counts.items())


def relevance(found: Mapping[int, Evidence]) -> dict[int, tuple[float, float]]:
    """Meaning and keywords, each scaled by the best of its kind. Scores fuse better than ranks do."""
    cosines = [evidence.cosine for evidence in found.values() if evidence.cosine is not None]
    best_cosine = max([*cosines, _SURE_COSINE])
    floor = best_cosine * _COSINE_FLOOR
    best_bm25 = max((evidence.bm25 for evidence in found.values()), default=0) or 1
    # Scaling by the best would make one stray word in common count as much as a full match.
    is_stray = not any(e.exact or len(e.terms) > 1 or e.coverage >= _SURE_COVERAGE for e in found.values())
    keyword_scale, meaning_scale = (1 - _MEANING_WEIGHT) / best_bm25, _MEANING_WEIGHT / (best_cosine - floor)
    beside_meaning = keyword_scale * (_STRAY_WORD_FACTOR if is_stray else 1)
    scaled = {}
    for key, evidence in found.items():
        cosine, bm25 = evidence.cosine, evidence.bm25
        if cosine is None:  # A memory that has no vector yet competes on its keywords.
            scaled[key] = bm25 / best_bm25 * evidence.coverage * _MEANING_WEIGHT, bm25 * keyword_scale
        else:
            scaled[key] = (cosine - floor) * meaning_scale if cosine > floor else 0.0, bm25 * beside_meaning
    return scaled


def rank(
    found: Mapping[int, Evidence], memories: Mapping[int, Memory], now: datetime, *, keep_weak: bool = False
) -> dict[int, Score]:
    """The best first. Unless `keep_weak`, weak matches are left out, and nothing is returned if no match is sure."""
    if not (keep_weak or any(evidence.sure for evidence in found.values())):
        return {}
    scaled = relevance(found)
    cut = 0 if keep_weak else max(map(sum, scaled.values())) * _TAIL
    scores = {}
    for key, (meaning, keywords) in scaled.items():
        if meaning + keywords >= cut or found[key].sure:
            memory = memories[key]
            days = max((now - parse_time(memory.created_at)).total_seconds(), 0) / 86_400
            salience = memory.salience if memory.effective_salience is None else memory.effective_salience
            scores[key] = Score(
                meaning,
                keywords,
                _SALIENCE_WEIGHT * salience,
                _RECENCY_WEIGHT * 0.5 ** (days / _RECENCY_DAYS),
                (meaning + keywords) * (_STALE_FACTOR - 1) if memory.stale else 0.0,
            )
    return dict(sorted(scores.items(), key=lambda item: (-item[1].total, -item[0])))
