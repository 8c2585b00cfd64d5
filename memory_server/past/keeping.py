"""Writing episodes. All that must stay out of the past is stopped here, whichever way it came."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from memory_server.core import Core
from memory_server.episode import Episode, EpisodeKind, Turn
from memory_server.memory import digest, new_id
from memory_server.past import pauses, switch
from memory_server.projects.writers import writers_of
from memory_server.store.past import PastTransaction
from memory_server.system.checkout import find_checkout

#: The bookmark with the time at which a project's whole past was purged.
PURGED_UNTIL = "purged until"
#: With the hash of a revert, the bookmark that says that it was itself reverted.
_TAKEN_BACK = "taken back "
#: With the setting `user_words` off, only these kinds of turn are kept.
_WITHOUT_USER_WORDS = ("reply", "failure", "retry", "commit")
#: A hook and a transcript give one turn times that differ by less than this.
_SAME_MOMENT_SECONDS = 60
_GIT_ROUNDS_DOWN_SECONDS = 1

#: Turns by their row in a transcript and their fingerprint.
_ByRow = dict[tuple[str | None, str], Turn]


@dataclass
class Transcribed:
    """A conversation as its transcript has it."""

    origin: str
    client: str
    #: Where it began.
    folder: str = ""
    turns: list[Turn] = field(default_factory=list)
    #: Each edited file, with the times of its edits.
    edits: dict[str, list[float]] = field(default_factory=dict)
    #: The rows in which the agent said something, whether or not that closed a turn.
    agents_rows: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Commit:
    """A commit as git has it."""

    #: A digest of its author, time and message.
    origin: str
    hash: str
    author: str
    message: Turn
    paths: list[str]
    reverts: str | None
    #: The revert that it takes back. That and what it reverted are then no failed attempt.
    reapplies: str | None


def episode_digest(origin: str) -> str:
    """What stands for a purged episode."""
    return digest("episode", origin)


def turn_digest(turn: Turn, shift: int = 0) -> str:
    """What stands for a purged turn, which a fork's transcript may hold too."""
    return digest("turn", turn.fingerprint, int(turn.at // _SAME_MOMENT_SECONDS) + shift)


def _within(moment: float, times: Sequence[tuple[float, float]], margin: float = 0) -> bool:
    return any(start - margin <= moment < end for start, end in times)


class Keeper:
    """Adds to the past of one project. In a dry run it only counts."""

    def __init__(self, core: Core, *, unasked: bool = False) -> None:
        """What is read `unasked` leaves out the times in which the past, or `user_words`, was off."""
        self._writer, self.writers = core.require_project()[1].writer, writers_of(core)
        self._closed, self._without_words = switch.gaps(core.settings) if unasked else ([], [])
        every_pause = pauses.read_pauses(core.settings.home)
        self._closed += [(p.start, p.end or math.inf) for p in every_pause if p.reaches(self.writers)]
        self._other_pauses = [pause for pause in every_pause if not pause.reaches(self.writers)]
        self._without_words += [] if core.settings.user_words else [(-math.inf, math.inf)]
        self._now = core.clock().timestamp()
        #: The conversations that this keeper has created from transcripts.
        self._created: set[str] = set()
        self._dry_run = core.dry_run
        #: How many conversations and commits were passed over because of a pause or a purge.
        self.withheld = 0

    def _pauses_in(self, folder: str) -> list[tuple[float, float]]:
        """The pauses of the project that a transcript comes from, which may be another than this one."""
        there = find_checkout(folder) if self._other_pauses and os.path.isdir(folder) else None
        return [
            (p.start, p.end or math.inf) for p in self._other_pauses if there and p.reaches([there.writer])
        ]

    def _purged_until(self, tx: PastTransaction) -> float:
        return max(map(float, tx.bookmarks.values(self.writers, PURGED_UNTIL)), default=0)

    def _is_open(self, moment: float, purged_until: float) -> bool:
        return moment > purged_until and not _within(moment, self._closed)

    def _allowed(
        self, tx: PastTransaction, origin: str, turns: Sequence[Turn], folder: str = ""
    ) -> list[Turn]:
        """Those of an episode's turns that the settings, the pauses and earlier purges let in."""
        turns = [
            turn
            for turn in turns
            if turn.kind in _WITHOUT_USER_WORDS or not _within(turn.at, self._without_words)
        ]
        closed = self._closed + self._pauses_in(folder)
        marks = [{episode_digest(origin), *(turn_digest(turn, n) for n in (-1, 0, 1))} for turn in turns]
        purged, until = tx.bookmarks.purged(self.writers, set().union(*marks)), self._purged_until(tx)
        allowed, answers_closed = [], False
        for turn, own in zip(turns, marks, strict=True):
            is_closed = _within(turn.at, closed, _GIT_ROUNDS_DOWN_SECONDS if turn.kind == "commit" else 0)
            # What the agent does about a paused prompt belongs to the pause.
            answers_closed = is_closed if turn.kind == "prompt" else answers_closed
            if purged.isdisjoint(own) and turn.at > until and not (is_closed or answers_closed):
                allowed.append(turn)
        self.withheld += bool(turns and not allowed)
        return allowed

    def _create(
        self, tx: PastTransaction, kind: EpisodeKind, origin: str, first: Turn, **more: Any
    ) -> Episode:
        more |= {"started_at": first.at, "ended_at": first.at, "used_at": self._now}
        key = new_id("episode", self._writer, origin)
        episode = Episode(id=key, writer=self._writer, kind=kind, origin=origin, branch=first.branch, **more)
        tx.episodes.add(episode)
        return episode

    def _stored(self, tx: PastTransaction, origin: str) -> Episode | None:
        return tx.episodes.by_origin(self.writers, [origin]).get(origin)

    def keep_heard(
        self, tx: PastTransaction, origin: str, client: str, turns: Sequence[Turn], files: Sequence[str]
    ) -> None:
        """Add to a conversation what a hook has just heard."""
        episode, turns = self._stored(tx, origin), self._allowed(tx, origin, turns)
        if episode and turns:
            last = tx.episodes.last_turns(episode.id, len(turns))
            if [turn.fingerprint for turn in last] == [turn.fingerprint for turn in turns]:
                return  # It was delivered twice, or the transcript was read first.
            # A client that reports each of the agent's messages gives those of one turn the same row.
            rows = {turn.row_id for turn in turns if turn.row_id}
            tx.episodes.remove_turns(
                [t.seq for t in tx.episodes.in_rows(self.writers, rows) if t.episode == episode.id]
            )
        if turns:
            episode = episode or self._create(tx, "conversation", origin, turns[0], client=client)
            tx.episodes.add_turns(episode, turns)
            tx.episodes.refresh(episode.id, self._now)
        if episode:
            tx.episodes.add_files(episode.id, files)

    def keep_transcribed(self, tx: PastTransaction, read: Transcribed) -> int:
        """Merge a transcript with what is stored of its conversation. Returns how many turns were new."""
        episode, turns = (
            self._stored(tx, read.origin),
            self._allowed(tx, read.origin, read.turns, read.folder),
        )
        stored = tx.episodes.turns(episode.id) if episode else []
        # A fork's transcript repeats rows of its parent. They stay in the episode that has them.
        known = {
            (t.row_id, t.fingerprint): t
            for t in tx.episodes.in_rows(self.writers, {t.row_id or "" for t in turns})
        }
        taken_back = [] if episode else self._copied_from(tx, turns, known)
        confirmed, new = _match(
            turns, stored, {k: turn for k, turn in known.items() if turn not in taken_back}
        )
        if self._dry_run or not (episode or new):
            return len(new)
        if episode is None:
            episode = self._create(tx, "conversation", read.origin, new[0], client=read.client)
            self._created.add(episode.id)
        for seq, turn in confirmed.items():
            tx.episodes.confirm(seq, turn)
        # What a hook heard here was said here, even if a fork's copy was read first.
        copies = [copy for turn in confirmed.values() if (copy := known.get((turn.row_id, turn.fingerprint)))]
        copies += taken_back
        # While a transcript grows, its last message may look like a closing one until a tool call follows.
        closing = {(turn.row_id, turn.fingerprint) for turn in read.turns}
        outdated = [
            t for t in stored if t.row_id in read.agents_rows and (t.row_id, t.fingerprint) not in closing
        ]
        tx.episodes.remove_turns([turn.seq for turn in (*copies, *outdated)])
        tx.episodes.add_turns(episode, new)
        until = self._purged_until(tx)
        edited = (path for path, times in read.edits.items() if any(self._is_open(at, until) for at in times))
        tx.episodes.add_files(episode.id, edited)
        if new or confirmed or outdated:
            for key in {episode.id, *(copy.episode for copy in copies)}:
                tx.episodes.refresh(key, self._now)
        return len(new) - len(taken_back)

    def _copied_from(self, tx: PastTransaction, turns: Sequence[Turn], known: _ByRow) -> list[Turn]:
        """Of the known turns, those that a fork of this conversation got because it was read first.

        Of two conversations that share turns, the parent began earlier, or else was the first to go its own way.
        """

        def order(all_turns: Sequence[Turn]) -> tuple[float, float]:
            own = (turn.at for turn in all_turns if (turn.row_id, turn.fingerprint) not in shared)
            return all_turns[0].at, min(own, default=0)

        shared = known.keys() & {(turn.row_id, turn.fingerprint) for turn in turns}
        holders = {known[key].episode for key in shared} & self._created
        forks = {key for key in holders if order(turns) < order(tx.episodes.turns(key))}
        return [known[key] for key in shared if known[key].episode in forks]

    def keep_commits(self, tx: PastTransaction, commits: Sequence[Commit]) -> int:
        """Store those of the commits that are new, and return how many."""
        known, count = set(tx.episodes.by_origin(self.writers, (commit.origin for commit in commits))), 0
        for commit in commits:
            if commit.origin in known or not self._allowed(tx, commit.origin, [commit.message]):
                continue
            known.add(commit.origin)
            count += 1
            if not self._dry_run:
                if commit.reapplies:
                    tx.bookmarks.set(self._writer, _TAKEN_BACK + commit.reapplies, commit.hash)
                    tx.episodes.cancel_revert(commit.reapplies)
                stands = commit.reverts is not None and not tx.bookmarks.values(
                    self.writers, _TAKEN_BACK + commit.hash
                )
                details = {
                    "author": commit.author,
                    "commit_hash": commit.hash,
                    "reverts": commit.reverts if stands else None,
                }
                episode = self._create(tx, "commit", commit.origin, commit.message, **details)
                tx.episodes.add_turns(episode, [commit.message], commit.paths)
                tx.episodes.add_files(episode.id, commit.paths)
        return count


def _match(read: Sequence[Turn], stored: Sequence[Turn], known: _ByRow) -> tuple[dict[int, Turn], list[Turn]]:
    """Of a transcript's turns: by seq, those that a hook has stored already; and those that are new."""
    heard: dict[str, list[Turn]] = defaultdict(list)
    for turn in stored:
        if turn.row_id is None:
            heard[turn.fingerprint].append(turn)
    own = {(turn.row_id, turn.fingerprint) for turn in stored}
    confirmed, new = {}, []
    # From the end, since hooks may have begun to listen in the middle of the conversation.
    for turn in reversed(read):
        key = turn.row_id, turn.fingerprint
        if key not in own and heard[turn.fingerprint]:
            confirmed[heard[turn.fingerprint].pop().seq] = turn
        elif key not in known:
            new.append(turn)
    return confirmed, new[::-1]
