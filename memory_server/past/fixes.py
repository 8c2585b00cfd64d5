"""What cured an error in earlier conversations, and making a memory of a cure that has worked in several."""

from collections import defaultdict
from dataclasses import dataclass, replace

from memory_server.core import Core
from memory_server.episode import Episode, Excerpt, Fix, Turn
from memory_server.memories.muting import muted
from memory_server.memory import DEFAULT_SALIENCE, LEARNED, RECURRING, Memory, new_id
from memory_server.projects.writers import writers_of
from memory_server.search.relevant import known_failures
from memory_server.store.queries.history import Run
from memory_server.text.escape import one_line
from memory_server.text.signature import Signature, signature

#: So many of a project's latest cures, and of its latest failures, are looked through.
_LATEST = 1000
_COMMAND_WIDTH = 48
SAME_ERROR, _LIKE_ERROR = "This error is known:", "An error like this is known:"
#: In how many conversations a cure must work to become a memory, and an error must occur to count as recurring.
_CURED_IN, _RECURS_IN = 2, 3
_EVIDENCE_NAMED = 5
_MORE_EVIDENCE = "the past has more evidence"
#: The bookmark that says how many cures and failures there were at the last look.
_PROMOTED_UNTIL = "promoted until"
_WAIT_SECONDS = 0.3


@dataclass(frozen=True)
class Cure:
    """The change that has most often cured one error, with each conversation in which it did, the latest first."""

    fix: Fix
    turn: Turn
    episodes: list[Episode]
    #: The id of the memory that it would become. It stands for the error, so that one error has one memory.
    memory_id: str

    @property
    def statement(self) -> str:
        """The text of the memory that it would become."""
        commands = (self.fix.command, " && ".join(self.fix.steps))
        return "`{}` failed; `{}` passed.".format(
            *(one_line(command, _COMMAND_WIDTH) for command in commands)
        )

    def is_told_by(self, memory: Memory) -> bool:
        """Whether the memory names every word in which the commands that passed differ from the failed one."""
        changed = set(self.fix.command.split()) ^ set(" ".join(self.fix.steps).split())
        return all(word in f"{memory.text} {memory.error} {memory.fix}" for word in changed)

    @property
    def excerpt(self) -> Excerpt:
        """The latest time that it happened."""
        failed = replace(self.turn, kind="failure", text=f"`{self.fix.command}` failed: {self.fix.error}")
        *before, last = self.fix.steps
        steps = [*(f"`{step}`" for step in before), f"`{last}` passed."]
        return Excerpt(self.episodes[0], [failed, *(replace(self.turn, text=step) for step in steps)])


def _error(fix: Fix) -> Signature:
    return Signature(fix.lines, (), fix.error)


def _suits(fix: Fix, seen: Signature) -> bool:
    """Whether the fix is for this error, and its change names no other file or package than the error does."""
    error = _error(fix)
    return error.matches(seen) and not error.names_other_operand(fix.change, seen)


def _most_proven(found: list[tuple[Fix, Turn]], episodes: dict[str, Episode], memory_id: str) -> Cure:
    """Of one error's fixes, the change that worked in most conversations. Of equals, the latest."""
    by_change = defaultdict(list)
    for fix, turn in found:
        by_change[fix.change].append((fix, turn))
    best = max(by_change.values(), key=lambda times: len({turn.episode for _, turn in times}))
    return Cure(*best[0], [episodes[key] for key in dict.fromkeys(t.episode for _, t in best)], memory_id)


def cures(core: Core, except_in: str = "", seen: Signature | None = None) -> list[Cure]:
    """A cure for each error, apart from those in the conversation `except_in` and those whose memory the user has ended.

    With `seen`, only the fixes that suit that error count. A cure is muted with any of its episodes, or the next
    of them would bring it again.
    """
    with core.past.read() as tx:
        turns = tx.episodes.with_fix(writers_of(core), _LATEST)
        episodes = tx.episodes.get({turn.episode for turn in turns})
    by_error: dict[frozenset[str], dict[tuple[str, str], tuple[Fix, Turn]]] = defaultdict(dict)
    for turn in sorted(turns, key=lambda turn: (turn.at, turn.seq), reverse=True):
        if turn.fix and episodes[turn.episode].origin != except_in:
            fix = Fix.from_json(turn.fix)
            # A later cure of the same failure was the more similar command.
            by_error[_error(fix).forms].setdefault((turn.episode, fix.command), (fix, turn))
    ended = []
    for each in core.stores if by_error else ():
        with each.store.read() as store_tx:
            ended += store_tx.memories.find(each.filter(tags=[LEARNED], statuses=["archived", "superseded"]))
    dismissed = {name for m in ended if m.status_code not in ("faded", "merged") for name in (m.id, m.text)}
    dismissed |= muted(core.past)
    found = []
    for times in by_error.values():
        ids = [new_id(LEARNED, core.project, sorted(fix.lines)) for fix, _ in times.values()]
        if suitable := [(fix, turn) for fix, turn in times.values() if seen is None or _suits(fix, seen)]:
            cure = _most_proven(suitable, episodes, ids[-1])
            if dismissed.isdisjoint([*ids, cure.statement, *(each.id for each in cure.episodes)]):
                found.append(cure)
    return found


def earlier_cure(core: Core, seen: Signature, conversation: str) -> Cure | None:
    """What cured this error in other conversations."""
    return max(cures(core, conversation, seen), key=lambda cure: len(cure.episodes), default=None)


def stored_failures(core: Core, seen: Signature) -> dict[str, list[Memory]]:
    """The stored failures that suit this error, under titles that say whether it is the same one."""
    found: dict[str, list[Memory]] = {SAME_ERROR: [], _LIKE_ERROR: []}
    for memory in known_failures(core, seen):
        error = signature(memory.error or memory.text)
        if not error.names_other_operand(memory.fix or "", seen):
            found[SAME_ERROR if error.is_in(seen) else _LIKE_ERROR].append(memory)
    return {title: memories for title, memories in found.items() if memories}


def error_of(failure: Turn) -> str:
    """The error in the turn of a failed command. Empty if its output stated none."""
    return failure.text.partition("` failed: ")[2]


def episodes_by_error(core: Core) -> dict[frozenset[str], set[str]]:
    """The conversations in which each error came up lately, by the forms of its headline."""
    met_in = defaultdict(set)
    with core.past.read() as tx:
        for turn in tx.episodes.failures(writers_of(core), _LATEST):
            met_in[signature(error_of(turn)).forms].add(turn.episode)
    return met_in


def promote(core: Core, *, wait: float = _WAIT_SECONDS) -> list[Memory]:
    """Store what the past has newly shown, in one run that `undo` reverts. Returns the new memories."""
    (project, checkout), writers = core.require_project(), writers_of(core)
    with core.past.read() as tx:
        latest = str([turn.seq for turn in tx.episodes.with_fix(writers, 1)]) + str(
            tx.episodes.count_failing(writers)
        )
        if latest in tx.bookmarks.values(writers, _PROMOTED_UNTIL):
            return []
    proven = [cure for cure in cures(core) if len(cure.episodes) >= _CURED_IN]
    met_in = episodes_by_error(core) if proven else {}
    proposed = [_as_memory(core, c, len(met_in.get(signature(c.fix.error).forms, ()))) for c in proven]
    stored: dict[str, Memory] = {}
    for each in core.stores:
        with each.store.read() as read_tx:
            stored |= read_tx.memories.get(memory.id for memory in proposed)
            purged = read_tx.tombstones.purged((project, memory.id, [memory.text]) for memory in proposed)
        proposed = [memory for memory in proposed if memory.id not in purged]
    # The id stands for the error, so a memory that was forgotten or undone keeps it from coming again.
    new = [
        m
        for m in proposed
        if m.id not in stored and not any(k.fix for k in known_failures(core, signature(m.error or "")))
    ]
    # Only a change that the agent would notice is worth an entry in the history.
    outdated = {
        m.id: m for m in proposed if m.id in stored and _noticeable_part(m) != _noticeable_part(stored[m.id])
    }
    added = _store(core.for_learned, project, new, outdated, wait) if new or outdated else []
    with core.past.write(wait=wait) as tx:
        tx.bookmarks.set(checkout.writer, _PROMOTED_UNTIL, latest)
    return added


def _noticeable_part(memory: Memory) -> tuple[bool, str]:
    return RECURRING in memory.tags, memory.text.partition("` failed; ")[2]


def _as_memory(core: Core, cure: Cure, met_in: int) -> Memory:
    fix, now = cure.fix, core.cause().at
    recurs = max(met_in, len(cure.episodes)) >= _RECURS_IN
    return Memory(
        id=cure.memory_id,
        kind="failure",
        text=cure.statement,
        # The printed line reads better, but only the signature's lines are sure to match the same error.
        error=fix.error if signature(fix.error).lines == fix.lines else "\n".join(fix.lines),
        fix=f"In {len(cure.episodes)} conversations this passed: "
        + ", then ".join(f"`{step}`" for step in fix.steps),
        salience=DEFAULT_SALIENCE["failure"],
        tags=[LEARNED, RECURRING] if recurs else [LEARNED],
        source=f"{LEARNED} from " + ", ".join(episode.id for episode in cure.episodes[:_EVIDENCE_NAMED]),
        project=core.project,
        author=core.author,
        created_at=now,
        updated_at=now,
    )


def _store(
    core: Core, project: str, new: list[Memory], outdated: dict[str, Memory], wait: float
) -> list[Memory]:
    with core.write(wait=wait) as tx:
        cause, stored = core.cause(), tx.memories.get([*(memory.id for memory in new), *outdated])
        added = [memory for memory in new if memory.id not in stored]
        tx.memories.add(added, cause, "created")
        # Once anybody else has changed a memory, it is no longer updated.
        edited_by_others = {
            c.memory
            for c in tx.history.of_memories(outdated)
            if c.action != "created" and c.reason != _MORE_EVIDENCE
        }
        own = [m for m in stored.values() if m.project == project]  # One may have left with its checkout.
        untouched = [m for m in core.live(own) if m.id in outdated and m.id not in edited_by_others]
        for old in untouched:
            fields = {
                name: getattr(outdated[old.id], name)
                for name in ("text", "error", "fix", "tags", "source", "updated_at")
            }
            tx.memories.update(old, replace(old, **fields), cause, "edited", _MORE_EVIDENCE)
        if added or untouched:
            tx.history.add_run(
                Run(id=cause.run, kind="learn", at=cause.at, project=project, author=cause.author)
            )
    return added
