"""Answering `recall` and `check` from the past: by a search, or by a period or files alone."""

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from memory_server.core import Core
from memory_server.episode import Episode, Excerpt, Turn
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
from memory_server.store.episodes import EpisodeFilter
from memory_server.store.past import PastTransaction
from memory_server.system.checkout import project_paths
from memory_server.text.globs import covers, inclusions
from memory_server.text.terms import passages

_DEPTH = 60
#: A search looks into the first of these numbers of episodes, and into the next only when more is asked for.
_WIDTHS = (12, 48, 192, 768)
#: In a list of episodes, each shows at least so many of its passages.
_PASSAGES_OF_EACH = 2
#: With this many turns, the past holds something close to any question, so a match must be surer.
_CROWDED = 1000
#: Under this share of the best score, a passage is noise.
_LEAST_SHARE_OF_BEST = 0.35
#: In bytes, the least and the most that an overview gives one episode.
_LEAST_OVERVIEW = {"conversation": 520, "commit": 260}
_MOST_OVERVIEW = 1600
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
    #: Tells what the query was narrowed to, if it was.
    note: str = ""


@dataclass(frozen=True)
class Page:
    """Which part of the results is wanted, and in how many bytes."""

    limit: int
    offset: int
    room: int
    #: `limit` and `offset` count episodes and not passages, so that no episode is on two pages.
    by_episode: bool
    #: Room that is left over goes to the rest of the turns that were cut.
    whole_turns: bool


#: Turns that a search found, the best first.
Ranked = list[tuple[Match, Turn]]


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
    page: Page,
    *,
    left_out: Mapping[str, float] = {},
    asked_for: bool = True,
) -> FromThePast:
    """A page of the passages that answer the query, the best episode first.

    A crowded past that was not `asked_for`, and only follows the memories, needs a surer match.
    """
    results: list[Ranked] = []
    for ranked in _ever_wider(core, query, wanted, left_out, asked_for):
        results += _by_episode(ranked, page.limit) if page.by_episode else [[each] for each in ranked]
        if len(results) > page.offset + page.limit:
            break
    selection, shown = Selection(page.room), list[Ranked]()
    for result in results[page.offset : page.offset + page.limit]:
        match, pieces = result[0][0], [_best_piece(*each, query) for each in result]
        if not selection.add(
            match.episode, [p for piece in pieces for p in with_context(match.turns, piece)]
        ):
            if shown:
                break
            return _shortened_to_fit(match, pieces[0], page.room, page.offset)
        shown.append(result)
    for match, turn in chain.from_iterable(shown):
        if page.whole_turns and len(passages(turn.text)) > 1:
            selection.add(match.episode, [(turn, (0, len(turn.text)))])
    end = page.offset + len(shown)
    return FromThePast(selection.excerpts, end if len(results) > end else None, bool(results))


def _ever_wider(
    core: Core, query: SearchQuery, wanted: EpisodeFilter, left_out: Mapping[str, float], asked_for: bool
) -> Iterator[Ranked]:
    """The turns that each wider search adds. It adds only new episodes, so the order is the same for every page."""
    episodes: set[str] = set()
    said: set[str] = set()
    for width in _WIDTHS:
        with core.past.read() as tx:
            is_crowded = sum(each.documents for each in tx.search.partitions(wanted.spaces)) >= _CROWDED
            threshold = (
                _HIGH_THRESHOLD if is_crowded and not (asked_for or wanted.narrow) else _USUAL_THRESHOLD
            )
            matches = search_past(
                core,
                tx,
                query,
                wanted,
                episodes=width,
                depth=max(_DEPTH, 2 * width),
                left_out=left_out,
                needs=partial(is_sure, threshold=threshold),
            )
        ranked, added = _ranked_turns(matches, threshold), []
        for match, turn in ranked:
            # What was said or failed in the same words many times is shown once.
            if match.episode.id not in episodes and turn.fingerprint not in said:
                said.add(turn.fingerprint)
                added.append((match, turn))
        yield added if episodes else _reranked(core, query, added)
        episodes.update(match.episode.id for match, _ in added)
        if len(ranked) < width:
            return


def _by_episode(ranked: Ranked, best: int) -> list[Ranked]:
    """For each episode, its first few turns and any others that are among the `best` of all."""
    groups: dict[str, Ranked] = {}
    for n, (match, turn) in enumerate(ranked):
        group = groups.setdefault(match.episode.id, [])
        if n < best or len(group) < _PASSAGES_OF_EACH:
            group.append((match, turn))
    return list(groups.values())


def _shortened_to_fit(match: Match, piece: Piece, room: int, offset: int) -> FromThePast:
    turn, (start, _) = piece
    shown = overview(match.episode, [replace(turn, text="… " * bool(start) + turn.text[start:])], [], room)
    return FromThePast([shown] if shown else [], offset + bool(shown))


def _ranked_turns(matches: Sequence[Match], threshold: Threshold) -> Ranked:
    """The scored turns, the best first. Empty unless at least one is a match on its own merit."""
    if not any(is_sure(evidence, threshold) for match in matches for evidence in match.evidence.values()):
        return []
    scored = [
        (match.scores[t.seq], match, t) for match in matches for t in match.turns if t.seq in match.scores
    ]
    scored.sort(key=lambda each: (-each[0], -each[2].at))
    return [(match, turn) for score, match, turn in scored if score >= _LEAST_SHARE_OF_BEST * scored[0][0]]


def _best_piece(match: Match, turn: Turn, query: SearchQuery) -> Piece:
    return scored_pieces(match, turn, query.terms)[0][1]


def _reranked(core: Core, query: SearchQuery, ranked: Ranked) -> Ranked:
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


def outlines(tx: PastTransaction, named: Sequence[Episode], page: Page) -> FromThePast:
    """A page of these episodes: of a commit its message, and of a conversation its request and its end."""
    end = page.offset + page.limit
    listed = named[page.offset : end]
    shown = (
        overview(
            each, outline(tx.episodes.turns(each.id)), tx.episodes.files(each.id), page.room // len(listed)
        )
        for each in listed
    )
    return FromThePast(list(filter(None, shown)), end if len(named) > end else None)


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
    return FromThePast(excerpts, offset + count if len(listed) > count else None, bool(listed or offset))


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
