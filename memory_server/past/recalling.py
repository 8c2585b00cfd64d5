"""Answering `recall` and `check` from the past: by a search, or by a period or files alone."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from memory_server.core import Core
from memory_server.episode import Excerpt, Turn
from memory_server.errors import ModelUnavailable, StoreError
from memory_server.memory import digest, size
from memory_server.past import vectors
from memory_server.past.browsing import up_to_now
from memory_server.past.excerpts import Piece, Selection, outline, overview, scored_pieces, with_context
from memory_server.past.search import Match, search_past
from memory_server.past.turns import has_substance
from memory_server.render.past import excerpt_text
from memory_server.search import reranking
from memory_server.search.candidates import SearchQuery
from memory_server.search.ranking import Evidence
from memory_server.store.episodes import SHORTEST_HASH, EpisodeFilter
from memory_server.store.past import PastTransaction
from memory_server.system.checkout import project_paths
from memory_server.text.globs import covers, inclusions
from memory_server.text.terms import passages

_DEPTH, _EPISODES = 60, 12
#: With this many turns, the past holds something close to any question, so a match must be surer.
_CROWDED = 1000
#: Under this share of the best score, a passage is noise.
_LEAST_SHARE_OF_BEST = 0.35
#: In bytes, the least and the most that an overview gives one episode.
_LEAST_OVERVIEW = {"conversation": 520, "commit": 260}
_MOST_OVERVIEW = 1600
_HASH, _MOST_HASHES = re.compile(rf"\b[0-9a-f]{{{SHORTEST_HASH},64}}\b"), 5
#: How long a small, optional write waits for the past's lock.
_NOTE_SECONDS = 0.1
#: The entry of `meta` that says which conversation is about to call `recall`.
_ASKER_KEY = "asker"
#: How long that entry holds. The user may have to approve the call first.
_ASKER_SECONDS = 120


@dataclass(frozen=True)
class Threshold:
    """What a turn needs to be a match on its own merit: any one of these."""

    cosine: float
    #: The share of the query's terms that it holds; and that share if an identifier is among them.
    coverage: float
    coverage_with_identifier: float
    #: For its cosine and its coverage together, each as a share of what it would need alone.
    together: float


#: A crowded past holds something near every question, so it must then match better to follow the memories.
_USUAL_THRESHOLD, _HIGH_THRESHOLD = Threshold(0.42, 0.75, 0, 1.35), Threshold(0.5, 0.8, 0.5, 1.5)


@dataclass(frozen=True)
class FromThePast:
    excerpts: list[Excerpt] = field(default_factory=list)
    #: The offset at which more follows, if any does.
    continues_at: int | None = None
    #: Whether anything matches, on this page or another.
    has_matches: bool = True


def changed_paths(core: Core, tx: PastTransaction, asked: Sequence[str]) -> list[str]:
    """The changed files that these paths or globs cover. A bare name stands for that file in any folder."""
    patterns = project_paths(asked, core.checkout)
    fixed_starts = {
        "" if each == "." else re.split(r"[*?\[{]", each)[0] for each in inclusions(patterns)
    } or {""}
    covered = [path for start in fixed_starts for path in tx.episodes.paths(start) if covers(patterns, path)]
    return covered or tx.episodes.paths_named(each.lower() for each in patterns)


def is_sure(evidence: Evidence, threshold: Threshold = _USUAL_THRESHOLD) -> bool:
    """Whether a turn is a match on its own merit."""
    if evidence.cosine is None:
        return evidence.sure
    meaning, keywords = evidence.cosine / threshold.cosine, evidence.coverage / threshold.coverage
    has_identifier = evidence.exact and evidence.coverage >= threshold.coverage_with_identifier
    return has_identifier or max(meaning, keywords) >= 1 or meaning + keywords >= threshold.together


def embed_latest(
    core: Core, query: SearchQuery, wanted: EpisodeFilter, except_in: Collection[str] = ()
) -> None:
    """Embed what was kept a moment ago, if that can be done at once."""
    if query.vector:
        with suppress(StoreError, ModelUnavailable):
            vectors.fill_if_few(core, wanted, except_in)


def note_use(core: Core, excerpts: Sequence[Excerpt]) -> None:
    """Note that the episodes were recalled, which `past_days` counts from. If the past is busy, that is skipped."""
    if excerpts and not core.dry_run:
        with suppress(StoreError), core.past.write(wait=_NOTE_SECONDS) as tx:
            tx.episodes.touch((each.episode.id for each in excerpts), core.clock().timestamp())


def passages_for(
    core: Core,
    query: SearchQuery,
    wanted: EpisodeFilter,
    *,
    limit: int,
    offset: int,
    room: int,
    left_out: Mapping[str, float] = {},
    asked_for: bool = True,
) -> FromThePast:
    """Up to `limit` passages that answer the query, in `room` bytes, the best episode first.

    A crowded past that was not `asked_for`, and only follows the memories, needs a surer match.
    """
    episodes = max(_EPISODES, (offset + limit) // 2)
    with core.past.read() as tx:
        depth = max(_DEPTH, offset + limit)
        is_crowded = sum(partition.documents for partition in tx.search.partitions(wanted.spaces)) >= _CROWDED
        threshold = _HIGH_THRESHOLD if is_crowded and not (asked_for or wanted.narrow) else _USUAL_THRESHOLD
        matches = search_past(
            core,
            tx,
            query,
            wanted,
            episodes=episodes,
            depth=depth,
            left_out=left_out,
            needs=partial(is_sure, threshold=threshold),
        )
    ranked = _reranked(core, query, _ranked_turns(matches, threshold))
    selection, taken = Selection(room), 0
    for match, turn in ranked[offset : offset + limit]:
        piece = _best_piece(match, turn, query)
        if not selection.add(match.episode, with_context(match.turns, piece)):
            if taken:
                break
            return _shortened_to_fit(match, piece, room, offset)
        taken += 1
    # Room that is left over goes to the rest of the turns that were cut.
    for match, turn in ranked[offset : offset + taken]:
        if len(passages(turn.text)) > 1:
            selection.add(match.episode, [(turn, (0, len(turn.text)))])
    return FromThePast(
        selection.excerpts, offset + taken if len(ranked) > offset + taken else None, bool(ranked)
    )


def _shortened_to_fit(match: Match, piece: Piece, room: int, offset: int) -> FromThePast:
    turn, (start, _) = piece
    shown = overview(match.episode, [replace(turn, text="… " * bool(start) + turn.text[start:])], [], room)
    return FromThePast([shown] if shown else [], offset + bool(shown))


def _ranked_turns(matches: Sequence[Match], threshold: Threshold) -> list[tuple[Match, Turn]]:
    """The scored turns, the best first. Empty unless at least one is a match on its own merit."""
    if not any(is_sure(evidence, threshold) for match in matches for evidence in match.evidence.values()):
        return []
    scored = [
        (match.scores[t.seq], match, t) for match in matches for t in match.turns if t.seq in match.scores
    ]
    scored.sort(key=lambda each: (-each[0], -each[2].at))
    # What was said or failed in the same words many times is shown once.
    distinct: dict[str, tuple[Match, Turn]] = {}
    for score, match, turn in scored:
        if score >= _LEAST_SHARE_OF_BEST * scored[0][0]:
            distinct.setdefault(turn.fingerprint, (match, turn))
    return list(distinct.values())


def _best_piece(match: Match, turn: Turn, query: SearchQuery) -> Piece:
    return scored_pieces(match, turn, query.terms)[0][1]


def _reranked(core: Core, query: SearchQuery, ranked: list[tuple[Match, Turn]]) -> list[tuple[Match, Turn]]:
    best = ranked[: reranking.RERANKED]
    if core.reranker is None or len(best) < 2:
        return ranked
    try:
        reranker = core.reranker.get(wait_for_download=core.wait_for_download)
    except ModelUnavailable:
        return ranked  # It is logged where it failed.
    pieces = (_best_piece(match, turn, query) for match, turn in best)
    bonus = reranking.bonuses(reranker, query.text, [turn.text[start:stop] for turn, (start, stop) in pieces])
    order = sorted(range(len(best)), key=lambda n: -best[n][0].scores[best[n][1].seq] - bonus[n])
    return [best[n] for n in order] + ranked[len(best) :]


def commits_named(core: Core, text: str, wanted: EpisodeFilter, room: int) -> list[Excerpt]:
    """The commits whose hashes are in the text, in `room` bytes."""
    if not (names := _HASH.findall(text.lower())[:_MOST_HASHES]):
        return []
    with core.past.read() as tx:
        found = {each.id: each for name in names for each in tx.episodes.starting_with(wanted.writers, name)}
        commits = [
            wanted.named(each) for each in found.values() if (each.commit_hash or "").startswith(tuple(names))
        ]
        shown = (
            overview(each, tx.episodes.turns(each.id), tx.episodes.files(each.id), room // len(commits))
            for each in commits
        )
        return list(filter(None, shown))


def overviews(
    core: Core,
    wanted: EpisodeFilter,
    *,
    limit: int,
    offset: int,
    room: int,
    left_out: Mapping[str, float] = {},
) -> FromThePast:
    """The latest episodes that pass the filter, each with its request, where it stopped and its files."""
    with core.past.read() as tx:
        listed = list(map(wanted.named, tx.episodes.find(up_to_now(core, wanted), limit + 1, offset)))
        count, needed = 0, 0
        for episode in listed[:limit]:
            needed += _LEAST_OVERVIEW[episode.kind]
            count += needed <= room or not count
        excerpts, shares = [], sum(_LEAST_OVERVIEW[episode.kind] for episode in listed[:count])
        for episode in listed[:count]:
            until = min(wanted.until, left_out.get(episode.origin, math.inf))
            turns = [turn for turn in tx.episodes.turns(episode.id) if wanted.since <= turn.at < until]
            share = min(room * _LEAST_OVERVIEW[episode.kind] // shares, _MOST_OVERVIEW)
            files = sorted(tx.episodes.files(episode.id), key=lambda path: path not in (wanted.paths or ()))
            if shown := overview(episode, _turns_about(turns, wanted.paths or ()), files, share):
                excerpts.append(shown)
                room -= size(excerpt_text(shown)) + 1
            shares -= _LEAST_OVERVIEW[episode.kind]
    return FromThePast(excerpts, offset + count if len(listed) > count else None)


def _turns_about(turns: Sequence[Turn], paths: Sequence[str]) -> list[Turn]:
    """The last exchange that names one of the files, or else the episode's outline."""
    names = {path.rpartition("/")[2] for path in paths[:_DEPTH]}
    for end in range(len(turns), 0, -1):
        if turns[end - 1].kind == "reply" and any(name in turns[end - 1].text for name in names):
            asked = [
                turn for turn in turns[:end] if turn.kind in ("prompt", "plan") and has_substance(turn.text)
            ]
            return [*asked[-1:], turns[end - 1]]
    return outline(turns)


def note_asker(core: Core, query: str, conversation: str, compacted_at: float) -> None:
    """Note that this conversation is about to call `recall`, so that it is not given its own turns back.

    A tool call does not say where it comes from, but the hook that runs just before it knows. What the conversation
    said before `compacted_at` has left its context.
    """
    note = [digest(query.strip()), core.clock().timestamp(), conversation, compacted_at]
    with core.past.write(wait=_NOTE_SECONDS) as tx:
        tx.meta.set(_ASKER_KEY, json.dumps(note))


def in_askers_context(core: Core, query: str | None) -> dict[str, float]:
    """The conversation that asks this, if it is known, with the time from which its turns are in its context."""
    with core.past.read() as tx:
        asked, at, conversation, compacted_at = json.loads(tx.meta.get(_ASKER_KEY) or '["", 0, "", 0]')
    is_current = asked == digest(str(query).strip()) and core.clock().timestamp() - at < _ASKER_SECONDS
    return {conversation: compacted_at} if is_current else {}
