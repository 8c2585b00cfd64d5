"""What is quoted from the past without being asked for: at the start, for a prompt, and before a step."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from memory_server.core import Core
from memory_server.episode import Episode, Excerpt
from memory_server.memory import Memory, parse_time
from memory_server.past.excerpts import Selection, outline, overview, scored_pieces, with_context
from memory_server.past.recalling import changed_paths, embed_latest, is_sure
from memory_server.past.scope import project_filter
from memory_server.past.search import Match, search_past
from memory_server.past.wording import has_substance, subject_terms
from memory_server.search.candidates import SearchQuery, prepare_query
from memory_server.store.episodes import EpisodeFilter
from memory_server.store.past import PastTransaction

_DEPTH, _EPISODES = 20, 6
#: How many of the latest conversations are looked through for one with a request.
_LATEST = 5
#: An episode scores its closest passage's cosine, and up to so much for its keywords and for the files named.
_KEYWORD_WEIGHT, _FILE_WEIGHT = 0.5, 0.25
#: The cosine that an episode needs: when it changed a file that the prompt names; usually; for a new subject.
_COSINE_WITH_FILE, FITS, VERY_STRONG = 0.3, 0.45, 0.7
#: Without vectors, the share of the prompt's terms that one turn must hold.
_COVERAGE_ALONE = 0.5
#: A second episode comes too if it has this share of the best one's score.
_SECOND_SHARE = 0.85
#: Decisions are mostly in the user's words and in the last message, so those gain this much.
_DECISIVE_BONUS = 0.15
#: Commands are rarely what a request turns on.
_COMMAND_PENALTY = 0.2
_FILE_NAME = re.compile(r"[\w@./\\-]*\w\.[A-Za-z]\w{0,7}\b")
_MAX_NAMED_FILES, _EPISODES_BY_FILE = 30, 3
_MAX_REVERTS, _REVERT_ROOM = 2, 500


def last_conversation(core: Core, current: str, handoff: Memory | None, room: int) -> Excerpt | None:
    """The last conversation on this branch other than the `current` one, unless the handoff is newer."""
    wanted = project_filter(core, kinds=["conversation"], branch=core.checkout and core.checkout.branch)
    with core.past.read() as tx:
        for episode in tx.episodes.find(wanted, _LATEST):
            turns, files = tx.episodes.turns(episode.id), tx.episodes.files(episode.id)
            asked = [turn for turn in turns if turn.kind in ("prompt", "plan")] or turns
            if episode.origin == current or not (files or any(has_substance(turn.text) for turn in asked)):
                continue
            # The agent's last message follows its handoff, so it is the last request that counts.
            if handoff and parse_time(handoff.updated_at).timestamp() >= asked[-1].at:
                return None
            return overview(episode, outline(turns), files[::-1], room)
    return None


def opens_new_subject(core: Core, conversation: str, prompt: str, asked_at: float) -> bool:
    """Whether most of the prompt's subject has not come up in this conversation before."""
    subject, wanted = subject_terms(prompt), project_filter(core)
    with core.past.read() as tx:
        own = tx.episodes.by_origin(wanted.writers, [conversation]).get(conversation)
        earlier = [turn.seq for turn in tx.episodes.turns(own.id) if turn.at < asked_at] if own else []
        held = "".join(terms for _, _, terms in tx.search.documents(earlier))
    return 2 * sum(f" {term} " not in held for term in subject) > len(subject)


def best_episodes(
    core: Core,
    query: SearchQuery,
    prompt: str,
    *,
    least_cosine: float,
    conversation: str,
    skip: Collection[str],
) -> list[Match]:
    """The one or two episodes that fit a prompt best, in the order of time, each with any revert of it."""
    wanted = project_filter(core)
    embed_latest(core, query, wanted, [conversation])
    with core.past.read() as tx:
        named = _named_files(tx, prompt)
        by_file = tx.episodes.find(replace(wanted, paths=named), _EPISODES_BY_FILE) if named else []
        also = [episode.id for episode in by_file]
        matches = search_past(
            core, tx, query, wanted, episodes=_EPISODES, depth=_DEPTH, also=also, hidden={conversation: 0}
        )
        scores = {}
        for match in matches:
            shared = len(set(named).intersection(tx.episodes.files(match.episode.id))) if named else 0
            if match.episode.id not in skip and _fits(match, least_cosine, has_file=bool(shared)):
                scores[match.episode.id] = _score(match) + _FILE_WEIGHT * shared / (shared + 0.5)
        ranked = sorted((m for m in matches if m.episode.id in scores), key=lambda m: -scores[m.episode.id])
        chosen = ranked[:1] + [
            m for m in ranked[1:2] if scores[m.episode.id] >= _SECOND_SHARE * scores[ranked[0].episode.id]
        ]
        for episode in [other for match in chosen for other in _other_half(tx, wanted, match.episode)]:
            if all(episode.id != match.episode.id for match in chosen):
                chosen.append(Match(episode, tx.episodes.turns(episode.id)))
    return chosen


def _named_files(tx: PastTransaction, prompt: str) -> list[str]:
    """The changed files that the prompt names, by their whole path or its end."""
    mentioned = list(
        dict.fromkeys(name.replace("\\", "/").lower().lstrip("@./") for name in _FILE_NAME.findall(prompt))
    )
    mentioned = mentioned[:_MAX_NAMED_FILES]
    known = tx.episodes.paths_named(name.rpartition("/")[2] for name in mentioned) if mentioned else []
    return [
        path
        for path in known
        if any(
            f"/{path.lower()}".endswith(f"/{name}") or name.endswith(f"/{path.lower()}") for name in mentioned
        )
    ]


def _fits(match: Match, least_cosine: float, *, has_file: bool) -> bool:
    if match.cosine is None:
        return least_cosine <= FITS and any(e.coverage >= _COVERAGE_ALONE for e in match.evidence.values())
    return match.cosine >= least_cosine - has_file * (FITS - _COSINE_WITH_FILE)


def _score(match: Match) -> float:
    meaning = max(e.coverage for e in match.evidence.values()) if match.cosine is None else match.cosine
    return meaning + _KEYWORD_WEIGHT * match.keywords


def _other_half(tx: PastTransaction, wanted: EpisodeFilter, episode: Episode) -> list[Episode]:
    """The revert of a commit, or the commit that a revert took back."""
    if episode.reverted_by:
        return list(tx.episodes.get([episode.reverted_by]).values())
    return tx.episodes.by_commit(wanted.writers, episode.reverts) if episode.reverts else []


def excerpts_of(matches: Sequence[Match], query: SearchQuery, room: int) -> list[Excerpt]:
    """The passages of these episodes that matter most to the query, in `room` bytes and in the order of time."""
    ranked = []
    for match in matches:
        last_reply = next((turn for turn in reversed(match.turns) if turn.kind in ("reply", "commit")), None)
        own = []
        for turn in match.turns:
            if turn.seq in match.evidence or turn is last_reply:
                bonus = _DECISIVE_BONUS * (turn.speaker == "user" or turn is last_reply)
                bonus -= _COMMAND_PENALTY * (turn.kind in ("failure", "retry"))
                own += [
                    (score + bonus, match, piece) for score, piece in scored_pieces(match, turn, query.terms)
                ]
        own.sort(key=lambda each: -each[0])
        # Each episode is sure of its best passage.
        ranked += [(score + 1, match, piece) for score, match, piece in own[:1]] + own[1:]
    selection = Selection(room)
    for _, match, piece in sorted(ranked, key=lambda each: -each[0])[: _DEPTH * 2]:
        selection.add(match.episode, with_context(match.turns, piece))
    return sorted(selection.excerpts, key=lambda excerpt: excerpt.turns[0].at)


def reverted_attempts(core: Core, text: str, paths: Sequence[str]) -> list[Excerpt]:
    """The reverts that bear on a step, by what it is about or by its files, each after what it took back."""
    wanted = project_filter(core, kinds=["commit"], failed_attempts=True)
    with core.past.read() as tx:
        if not tx.episodes.find(wanted, 1):
            return []
    if query := prepare_query(core, text) if text else None:
        embed_latest(core, query, wanted)
    with core.past.read() as tx:
        matches = search_past(core, tx, query, wanted, episodes=_EPISODES, depth=_DEPTH) if query else []
        found = [
            m.episode
            for m in sorted(matches, key=_score, reverse=True)
            if any(map(is_sure, m.evidence.values()))
        ]
        if paths:
            found += tx.episodes.find(replace(wanted, paths=changed_paths(core, tx, paths)), 2 * _MAX_REVERTS)
        attempts = [frozenset([episode, *_other_half(tx, wanted, episode)]) for episode in found]
        episodes = [
            episode
            for attempt in list(dict.fromkeys(attempts))[:_MAX_REVERTS]
            for episode in sorted(attempt, key=lambda each: each.reverts is not None)
        ]
        shown = (
            overview(e, tx.episodes.turns(e.id), tx.episodes.files(e.id), _REVERT_ROOM) for e in episodes
        )
        return list(filter(None, shown))
