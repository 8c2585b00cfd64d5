"""What memory did in the last days, and what that cost. It counts what was observed, and claims no savings."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from memory_server.conversation.moments import FIGURES, KINDS, Moment, moments_in
from memory_server.distill import state
from memory_server.memories.accepting import was_accepted
from memory_server.memories.fading import with_salience
from memory_server.memory import Memory, stamp, tokens_in
from memory_server.operations.caller import Caller
from memory_server.past.recording import projects_by_recorder, recorded_under
from memory_server.store.conversations import Overview

_WEEK = 7
#: The figures that lead to moments in conversations.
OF_MOMENTS = tuple(FIGURES)


@dataclass(frozen=True, kw_only=True)
class Gain:
    """The figures of the last `days`. conversation/moments.py says what most of them count."""

    days: int
    conversations: int
    #: New memories: those from the past, how many of them wait for review, and those stored on purpose.
    learned: int
    learned_waiting: int
    remembered: int
    calls_stopped: int = 0
    calls_asked: int = 0
    fixes_offered: int = 0
    #: Of those, by how the next command ended.
    fixes_passed: int = 0
    fixes_failed: int = 0
    fixes_untried: int = 0
    #: What came for a prompt, a file or a command, and not as a matter of course.
    memories_brought: int = 0
    episodes_quoted: int = 0
    rules_restored: int = 0
    #: What the hooks told the agent, what our tools replied, and what went to and came from a judge.
    tokens: int = 0
    tool_tokens: int = 0
    distill_tokens: int

    @property
    def all_tokens(self) -> int:
        """The whole cost."""
        return self.tokens + self.tool_tokens + self.distill_tokens


@dataclass(frozen=True)
class Placed:
    """A moment, with the conversation and the project that it belongs to."""

    moment: Moment
    conversation: Overview
    project: str | None


def days_of_week(caller: Caller) -> int:
    """Seven, unless records are kept for less."""
    return min(_WEEK, caller.core.settings.conversation_days)


def _start(caller: Caller, days: int | None = None) -> datetime:
    return caller.now() - timedelta(days=days or days_of_week(caller))


def gain(caller: Caller, days: int | None = None) -> Gain:
    """The figures of so many days, by default of the week. Raises `StoreError` if the records cannot be read."""
    core, since = caller.core, _start(caller, days)
    sums, conversations = Counter[str](), 0
    for moment in _moments(caller, since):
        for name, count in FIGURES.items():
            sums[name] += count(moment)
    for name in ("tokens", "tool_tokens"):
        sums[name] = tokens_in(sums[name])
    if core.past.exists():
        with core.past.read() as tx:
            conversations = tx.conversations.count(recorded_under(core), stamp(since))
    new = new_memories(caller, days)
    return Gain(
        days=days or days_of_week(caller),
        conversations=conversations,
        **{name: len(memories) for name, memories in new.items()},
        **sums,
        distill_tokens=sum(call.sent + call.received for call in judge_calls(caller, days)),
    )


def _moments(caller: Caller, since: datetime) -> list[Moment]:
    """Without their texts, the earliest first."""
    core = caller.core
    if not core.past.exists():
        return []
    writers = recorded_under(core)
    with core.past.read() as tx:
        return moments_in(tx.conversations.records_since(writers, stamp(since), KINDS))


def moments(caller: Caller, figures: list[str], limit: int, offset: int = 0) -> tuple[list[Placed], int]:
    """One page of the week's moments that add to any of these figures, the latest first; and how many there are."""
    core, counts = caller.core, [FIGURES[name] for name in figures]
    found = [each.said for each in _moments(caller, _start(caller)) if any(c(each) for c in counts)]
    if not (page := found[::-1][offset : offset + limit]):
        return [], len(found)
    projects, whole = projects_by_recorder(core), dict[int, Placed]()
    with core.past.read() as tx:
        for key in {record.conversation for record in page}:
            for overview in tx.conversations.overviews(list(projects), starting=key):
                for moment in moments_in(tx.conversations.records(overview.id)):
                    whole[moment.said.seq] = Placed(moment, overview, projects[overview.writer])
    return [whole[record.seq] for record in page if record.seq in whole], len(found)


def new_memories(caller: Caller, days: int | None = None) -> dict[str, list[Memory]]:
    """By their figure, the memories that this user's work has added, the latest first. Imports are left out."""
    ids, found, since = list[str](), dict[str, Memory](), stamp(_start(caller, days))
    # Beside a shared database, an accepted memory is there, and the record of its learning is here.
    for core in caller.core.stores[::-1]:
        with core.read() as tx:
            ids += tx.history.created_since(core.spaces, since, core.author)
            found |= {memory.id: memory for memory in with_salience(core, tx, tx.memories.get(ids).values())}
    new = (found[key] for key in dict.fromkeys(ids) if key in found)
    # One that was replaced counts as its successor. One that the user forgot was learned all the same.
    kept = [m for m in new if m.status == "active" or m.status_code == "forgotten"]
    learned = [memory for memory in kept if memory.is_learned or was_accepted(memory)]
    return {
        "learned": learned,
        "learned_waiting": [memory for memory in caller.core.live(learned) if memory.is_learned],
        "remembered": [memory for memory in kept if not (memory.is_learned or was_accepted(memory))],
    }


def judge_calls(caller: Caller, days: int | None = None) -> list[state.Call]:
    """What this machine sent to a judge, the latest first."""
    core, since = caller.core, _start(caller, days).timestamp()
    calls = reversed(state.last_saved(core.settings).calls)
    return [call for call in calls if call.at >= since and call.project in core.projects]
