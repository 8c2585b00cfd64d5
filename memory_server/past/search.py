"""Searching the past, with the candidates, fusion and reranking of the search for memories.

A turn means little alone, so it is scored with its neighbours and with its whole episode.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from memory_server.core import Core
from memory_server.episode import Episode, Turn
from memory_server.search.candidates import Scorer, SearchQuery
from memory_server.search.ranking import Evidence, bm25, relevance
from memory_server.search.standing_out import Candidate, strength
from memory_server.store.episodes import EpisodeFilter, space_of
from memory_server.store.past import PastTransaction
from memory_server.store.queries.search import Partition
from memory_server.text.terms import Span

#: By its distance from a turn, the share of a neighbour's relevance that the turn gains.
_NEIGHBOURS = {-2: 0.15, -1: 0.35, 1: 0.2, 2: 0.15}
#: Where there is no neighbour, as in a commit, this share of the turn's own relevance stands in.
_NO_NEIGHBOUR = 0.4
#: What a turn gains if its episode has the best keyword score.
_EPISODE_WEIGHT = 0.3
#: So many turns on each side of a candidate are scored, and so many in one episode.
_REACH, _MAX_SCORED = 12, 60
_LARGE = 10_000
#: The second turn counts as at least this strong, since a bare "Done." says nothing against the first.
_LEAST_SECOND = 0.65


@dataclass
class Match:
    """An episode that a search found, with the evidence for the turns around its candidates."""

    episode: Episode
    #: All of its turns, in order.
    turns: list[Turn]
    #: By seq, for the turns that were scored.
    evidence: dict[int, Evidence] = field(default_factory=dict)
    #: Gives the cosine of each passage of the turn with this seq.
    cosines_of: Callable[[int], dict[Span, float]] = lambda seq: {}
    #: By seq, each turn's relevance together with that of its surroundings.
    scores: dict[int, float] = field(default_factory=dict)
    #: The BM25 of the episode as one text, from 0 to 1 for the best.
    keywords: float = 0.0
    #: The terms of the query that its scored turns hold between them, and their share of all.
    terms: Collection[str] = ()
    coverage: float = 0.0

    @property
    def cosine(self) -> float | None:
        """The cosine of its closest passage, or None if it has no vectors yet."""
        return max((e.cosine for e in self.evidence.values() if e.cosine is not None), default=None)


def is_large(partitions: Sequence[Partition]) -> bool:
    """Whether a scan of these partitions' vectors would be felt in a hook."""
    return sum(partition.documents for partition in partitions) > _LARGE


def search_past(
    core: Core,
    tx: PastTransaction,
    query: SearchQuery,
    wanted: EpisodeFilter,
    *,
    episodes: int,
    depth: int,
    also: Collection[str] = (),
    hurried: bool = False,
    left_out: Mapping[str, float] = {},
    admits: Callable[[Episode], bool] = lambda _: True,
    needs: Callable[[Evidence], bool] = lambda _: True,
) -> list[Match]:
    """The best few `episodes` for a query, and `also` those with these ids, in no order.

    `depth` is how many candidates each index gives. `left_out` names conversations, each with the time from
    which its turns are left out. A `hurried` search chooses among very many commits by their keywords alone.
    Unless one candidate has what the caller `needs`, the search ends there, and saves most of its time.
    """
    partitions = tx.search.partitions(wanted.spaces)
    scorer = Scorer(core, tx, query, partitions)
    left_out_from = {
        each.id: left_out[origin] for origin, each in tx.episodes.by_origin(wanted.writers, left_out).items()
    }

    def is_visible(episode: str, at: float) -> bool:
        return wanted.since <= at < wanted.until and at < left_out_from.get(episode, math.inf)

    found: dict[int, Evidence] = {}
    for kind in wanted.kinds if depth else ():
        spaces = {space_of(writer, kind) for writer in wanted.writers}
        if on := [partition for partition in partitions if partition.space in spaces]:
            within = tx.episodes.seqs(replace(wanted, kinds=[kind])) if wanted.narrow else None
            found |= scorer.find(on, depth, within, scan=not (hurried and kind == "commit" and is_large(on)))
    if not (also or any(map(needs, found.values()))):
        return []
    places = {seq: place for seq, place in tx.episodes.places(found).items() if is_visible(*place)}
    rough = relevance({seq: found[seq] for seq in places})
    best_first = sorted(places, key=lambda seq: (-sum(rough[seq]), -places[seq][1]))
    keys = list(dict.fromkeys(places[seq][0] for seq in best_first))
    loaded = tx.episodes.get([*keys, *also])
    chosen = [*[key for key in keys if admits(loaded[key])][:episodes], *also]

    visible = {
        key: [turn for turn in tx.episodes.turns(key) if is_visible(key, turn.at)]
        for key in chosen
        if key in loaded
    }
    near = {key: _around(turns, best_first) for key, turns in visible.items() if turns}
    scored = scorer.score([seq for seqs in near.values() for seq in seqs])
    matches = [
        Match(
            wanted.named(loaded[key]),
            visible[key],
            {seq: scored[seq] for seq in seqs},
            scorer.cosines_of,
        )
        for key, seqs in near.items()
        if seqs
    ]
    _score_episodes(matches, scorer.weights, query)
    _score_turns(matches)
    return matches


def _around(turns: Sequence[Turn], best_first: Sequence[int]) -> list[int]:
    """The seqs of the turns that are nearest to the episode's candidates, the best candidates first."""
    found, commands, is_wanted = set(best_first), [], False
    for turn in turns:
        # A command that passed is scored if it is a candidate itself, or was run for a request that is one.
        is_wanted = turn.seq in found if turn.speaker == "user" else is_wanted
        if turn.kind == "ran" and (is_wanted or turn.seq in found):
            commands.append(turn.seq)
    if not (turns := [turn for turn in turns if turn.kind != "ran"]):
        return commands
    position = {turn.seq: n for n, turn in enumerate(turns)}
    centres = [position[seq] for seq in best_first if seq in position] or [0, len(turns) - 1]
    near: dict[int, None] = {}
    for step in range(_REACH + 1):
        beside = [n for centre in centres for n in (centre - step, centre + step) if 0 <= n < len(turns)]
        near |= dict.fromkeys(beside)
        if len(near) >= min(len(turns), _MAX_SCORED):
            break
    return [turns[n].seq for n in near][:_MAX_SCORED] + commands[-_MAX_SCORED:]


def _score_episodes(matches: Sequence[Match], weights: Mapping[str, float], query: SearchQuery) -> None:
    lengths = [sum(len(turn.text) for turn in match.turns if turn.seq in match.evidence) for match in matches]
    for match, length in zip(matches, lengths, strict=True):
        counts = Counter(term for evidence in match.evidence.values() for term in evidence.terms)
        match.keywords = bm25(counts, weights, length * len(lengths) / sum(lengths))
        match.terms, match.coverage = counts.keys(), len(counts) / max(len(query.terms), 1)
    best = max((match.keywords for match in matches), default=0) or 1
    for match in matches:
        match.keywords /= best


def _score_turns(matches: Sequence[Match]) -> None:
    scaled = relevance({seq: evidence for match in matches for seq, evidence in match.evidence.items()})
    for match in matches:
        # Commands that passed are many, and would part a request from its answer.
        said = [turn for turn in match.turns if turn.kind != "ran"]
        own = [sum(scaled.get(turn.seq, ())) for turn in said]
        scores = own
        for step, share in _NEIGHBOURS.items():
            scores = [
                score + share * (own[n + step] if 0 <= n + step < len(own) else _NO_NEIGHBOUR * own[n])
                for n, score in enumerate(scores)
            ]
        gain = _EPISODE_WEIGHT * match.keywords
        by_seq, request = {turn.seq: score for turn, score in zip(said, scores, strict=True)}, 0.0
        for turn in match.turns:
            relevant = sum(scaled.get(turn.seq, ()))
            request = relevant if turn.speaker == "user" else request
            by_seq.setdefault(turn.seq, relevant + _NEIGHBOURS[-1] * request)
        match.scores = {seq: score + gain for seq, score in by_seq.items() if seq in match.evidence}


def fit(match: Match) -> float:
    """How well an episode fits the query. One turn may do so by chance, so its two best count."""
    best, *others = sorted(map(strength, match.evidence.values()), reverse=True)
    return (best + min(best, max([*others[:1], _LEAST_SECOND]))) / 2 if others else best


def candidate(match: Match) -> Candidate[Match]:
    """The match in the form that `standing_out` compares."""
    return Candidate(match, fit(match), match.terms)
