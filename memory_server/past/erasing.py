"""Taking episodes out of the past: on request, or when the user has set how long they are kept."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from memory_server.clients import reading
from memory_server.clients.transcript import Wanted
from memory_server.core import Core
from memory_server.episode import PURGED, Episode, iso_time
from memory_server.errors import InvalidInput
from memory_server.guard.notes import hidden_file
from memory_server.memory import stamp
from memory_server.past.admission import PURGED_UNTIL, episode_digest, id_digest, turn_digest
from memory_server.past.browsing import project_filter
from memory_server.past.copies import purge_marks
from memory_server.past.keeping import SHARED_ROWS
from memory_server.past.ownership import with_worktrees
from memory_server.past.purge_traces import Eraser
from memory_server.past.recording import between_hooks, recorded_under
from memory_server.past.transcripts import forget_checkpoints
from memory_server.projects.writers import writers_of
from memory_server.store.conversations import StoredConversation
from memory_server.store.episodes import EpisodeFilter
from memory_server.store.past import PastStore, PastTransaction
from memory_server.system.clock import DAY_SECONDS, has_leapt
from memory_server.system.git import git

#: So many episodes are erased in one transaction, which keeps a hook from waiting long.
_AT_ONCE = 200
#: So many of the latest times of activity are kept with the purge of a whole past. See `Admission`.
_TIMES_KEPT = 200
#: What the hooks know of a purged conversation, should it go on. See conversation/state.py.
#: A restore is due, since some clients have the rules only from a record that is now gone.
_STATE_AFTER_PURGE = {"has_gap": True, "just_purged": True, "restore_pending": True}


@dataclass(frozen=True)
class PastPlan:
    """What a purge would erase of the past and of the conversation records."""

    episodes: list[Episode]
    #: The clients' ids for the conversations whose records go.
    conversations: list[str]
    #: It is the project's whole past, so nothing from before now may be learned again.
    whole: bool = False


@dataclass(frozen=True)
class PastOrder:
    """A plan that the user has agreed to. It holds no purged text, and all that is needed to carry it out again."""

    writers: list[str]
    episodes: list[str]
    conversations: list[str]
    #: For a whole past: the latest times at which something was said or committed, and last that of the purge.
    times: list[float]
    #: By the ids of some of the episodes, the time up to which their turns go. The later ones stay.
    shortened: dict[str, float] = field(default_factory=dict)
    #: It follows another machine's purge, whose own marks say which conversations stay out if they go on.
    may_go_on: bool = False
    #: By an episode's id and their fingerprints, what is left of the turns from which another machine has purged a memory's words.
    rewritten: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def whole(self) -> bool:
        """Whether it is the project's whole past."""
        return bool(self.times)


def _recorded(core: Core) -> list[str]:
    """The ids of the project's recorded conversations."""
    if not (core.project and core.past.exists()):
        return []
    with core.past.read() as tx:
        return [each.id for each in tx.conversations.of(recorded_under(core))]


def plan_whole_past(core: Core) -> PastPlan:
    """All episodes and conversation records of the project."""
    core.require_project()
    if not core.past.exists():
        return PastPlan([], [], whole=True)
    with core.past.read() as tx:
        return PastPlan(tx.episodes.find(project_filter(core)), _recorded(core), whole=True)


def find_recorded(core: Core, prefix: str) -> str | None:
    """The id of the project's one recorded conversation that starts so."""
    found = [key for key in _recorded(core) if prefix and key.startswith(prefix)]
    if len(found) > 1 and prefix not in found:
        raise InvalidInput(f"{len(found)} conversations have an id that starts so. Give more of the id.")
    return min(found, key=len, default=None)


def order_for(core: Core, plan: PastPlan) -> PastOrder:
    """The order that carries the plan out."""
    conversations = {*plan.conversations, *(e.origin for e in plan.episodes if e.kind == "conversation")}
    # `Admission` uses the latest of these times that is not in the future. The 0 ensures that there is one.
    times = (
        [0, *sorted(_times_of_activity(core, plan))[-_TIMES_KEPT:], core.clock().timestamp()]
        if plan.whole
        else []
    )
    return PastOrder(
        writers_of(core), [episode.id for episode in plan.episodes], sorted(conversations), times
    )


def _times_of_activity(core: Core, plan: PastPlan) -> set[float]:
    checkout = core.require_project()[1]
    transcripts = reading.find(Wanted(with_worktrees(checkout)), lambda _: None)
    committed = git(checkout.root, "log", "-1", "--all", "--format=%ct").split() if checkout.git_dir else []
    return {
        *(e.ended_at for e in plan.episodes),
        *(t.changed_at for t in transcripts),
        *map(float, committed),
    }


def purge(core: Core, order: PastOrder) -> None:
    """Erase what the order names, with its quotations in other records. It is safe to repeat."""
    if order.whole:
        order = _with_latest(core, order)
    _mark_and_erase(core.past, order, order.episodes)
    for key in order.conversations:
        with between_hooks(core, key) as tx:
            tx.conversations.erase_records(key)
            # It belongs to no project until it goes on. What it scheduled is still not taken for the user's words.
            known = tx.conversations.get(key) or StoredConversation(id=key)
            tx.conversations.save(
                replace(known, writer=PURGED, at=stamp(core.clock()), state=_STATE_AFTER_PURGE)
            )
        hidden_file(core.settings.home, key).unlink(missing_ok=True)
    forget_checkpoints(core.settings.home)
    Eraser(core, order.episodes).erase_in_home()


def _with_latest(core: Core, order: PastOrder) -> PastOrder:
    """The order for a whole past, with what hooks added while the user was being asked."""
    purged_at = order.times[-1]
    with core.past.read() as tx:
        episodes = [
            each.id for each in tx.episodes.find(EpisodeFilter(writers=order.writers, until=purged_at))
        ]
        recorded = [each.id for each in tx.conversations.of(order.writers) if each.at <= iso_time(purged_at)]
    return replace(
        order,
        episodes=sorted({*order.episodes, *episodes}),
        conversations=sorted({*order.conversations, *recorded}),
    )


def purge_copy(past: PastStore, order: PastOrder) -> None:
    """Purge a backup's past. It has no records, and may hold episodes that the present past has lost."""
    with past.read() as tx:
        held = tx.episodes.find(EpisodeFilter(writers=order.writers)) if order.whole else []
    _mark_and_erase(past, order, [*order.episodes, *(episode.id for episode in held)])


def _mark_and_erase(past: PastStore, order: PastOrder, ids: Sequence[str]) -> None:
    """Erase the episodes. Each is marked as purged in the same transaction, so that it is not learned again."""
    with past.write(durable=True) as tx:
        for writer in order.writers:
            if order.whole:
                tx.bookmarks.set(writer, PURGED_UNTIL, " ".join(map(str, order.times)))
            elif not order.may_go_on:
                tx.bookmarks.mark_purged(writer, map(episode_digest, order.conversations))
        _erase_shared_beginnings(tx, order)
        for key, texts in order.rewritten.items():
            for turn in tx.episodes.turns(key):
                if is_left_of(texts.get(turn.fingerprint, ""), turn.text):
                    tx.episodes.rewrite(turn, texts[turn.fingerprint])
        # A conversation may have got its episode since the plan was made.
        ids = [
            *ids,
            *(each.id for each in tx.episodes.by_origin(order.writers, order.conversations).values()),
        ]
    for start in range(0, len(ids), _AT_ONCE):
        with past.write(durable=True) as tx:
            episodes = tx.episodes.get(ids[start : start + _AT_ONCE])
            for episode in episodes.values():
                # After the purge of a whole past, a conversation that goes on is kept again.
                goes_on = (order.whole or order.may_go_on) and episode.kind == "conversation"
                marks = [] if goes_on else [episode_digest(episode.origin)]
                until = order.shortened.get(episode.id, math.inf)
                turns = [turn for turn in tx.episodes.turns(episode.id) if turn.at <= until]
                marks.append(id_digest(episode.id))
                if episode.kind == "conversation":
                    marks += purge_marks(episode.client or "", turns)
                tx.bookmarks.mark_purged(episode.writer, [*marks, *map(turn_digest, turns)])
                if episode.id in order.shortened:
                    tx.episodes.remove_turns([turn.seq for turn in turns])
                    tx.episodes.remove_files(episode.id, tx.episodes.files(episode.id))
                    tx.episodes.refresh(episode.id, episode.used_at)
            tx.episodes.erase([key for key in episodes if key not in order.shortened])


def is_left_of(text: str, whole: str) -> bool:
    """Whether the text is what a purge has left of the whole."""
    first, *pieces = text.split(PURGED)
    if not pieces or text == whole or not (whole.startswith(first) and whole.endswith(pieces[-1])):
        return False
    position = len(first)
    for piece in pieces:
        if (position := whole.find(piece, position + 1)) < 0:
            return False
        position += len(piece)
    return True


def _erase_shared_beginnings(tx: PastTransaction, order: PastOrder) -> None:
    """Erase the turns that another episode holds and that may have begun in a purged conversation."""
    shared = tx.bookmarks.of(order.writers, (SHARED_ROWS + key for key in order.conversations))
    copies = tx.episodes.in_rows(order.writers, (row for _, rows in shared for row in json.loads(rows)))
    for writer in order.writers:
        tx.bookmarks.mark_purged(writer, map(turn_digest, copies))
    holders = tx.episodes.get({turn.episode for turn in copies})
    tx.episodes.remove_turns([turn.seq for turn in copies])
    for episode in holders.values():
        tx.episodes.refresh(episode.id, episode.used_at)


def expire_episodes(core: Core) -> None:
    """If `past_days` is set, erase the episodes of every project that were neither learned nor recalled in them."""
    now, days = core.clock().timestamp(), core.settings.past_days
    if days is None or not core.past.exists():
        return
    with core.past.read() as tx:
        ids = (
            []
            if has_leapt(tx.episodes.times_of_use(), now)
            else tx.episodes.unused_since(now - days * DAY_SECONDS)
        )
    for start in range(0, len(ids), _AT_ONCE):
        with core.past.write(durable=True) as tx:
            tx.episodes.erase(ids[start : start + _AT_ONCE])
    if ids:
        forget_checkpoints(core.settings.home)
        core.past.database.reclaim()
