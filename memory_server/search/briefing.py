"""The briefing: what an agent must know before it starts.

Its notices state facts, since clients distrust injected text that gives orders.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from memory_server.core import Core
from memory_server.episode import links_in
from memory_server.memories.accepting import unaccepted
from memory_server.memories.fading import with_salience
from memory_server.memories.handoff import latest_handoff
from memory_server.memories.limits import out_of_reach
from memory_server.memories.muting import muted
from memory_server.memories.questions import against_the_user, with_conflicts
from memory_server.memory import RECURRING, Memory
from memory_server.projects.notices import notices_for
from memory_server.search import relevant
from memory_server.search.candidates import prepare_query
from memory_server.search.pipeline import Options, search
from memory_server.store.queries.memories import is_own
from memory_server.text.escape import plural

_POINTERS, _RECURRING = 8, 3
#: If the task matches so many memories that were not imported, no others are pointed to.
_ENOUGH_FOUND = 4
#: Of the imported matches, so many go before the own memories that do not match the task.
_IMPORTED_FOUND = 4
#: A rule file can hold dozens of matches, and an own memory below them must still be found.
_MATCHES_READ = 48
_LEADING_KINDS = ("decision", "failure")
_SALIENT_OF_EACH_KIND, _CONFLICTS_NAMED = 25, 5


@dataclass(frozen=True)
class Briefing:
    rules: list[Memory]
    handoff: Memory | None = None
    pointers: list[Memory] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    #: Notices of memories that stopped applying. They come first, and rules leave room for them.
    warnings: list[str] = field(default_factory=list)
    #: Whether the project has memories from imported files, which are pointed to only if they match a task.
    has_rule_files: bool = False
    #: Whether it has no pointers, while some memories are limited to other branches or folders.
    has_more_elsewhere: bool = False
    #: The learned memories for every conversation, by salience and then by how many episodes they rest on.
    learned: list[Memory] = field(default_factory=list)


def warnings_for(core: Core) -> list[str]:
    """What the user must hear about memories that stopped applying here."""
    with core.read() as tx:
        found = [core.unapplied_warning(tx)]
        if core.project and core.checkout and not core.token:  # These name other projects.
            found += notices_for(tx, core.checkout.writer, core.project, recent_at=core.clock())
    if core.shared.skipped:
        found.append(
            f"{plural(len(core.shared.skipped), 'file')} in .memory/ skipped, so a rule there may not be enforced; "
            "`memserver doctor` says why."
        )
    return list(filter(None, found))


def brief(core: Core, task: str | None = None, skip: Callable[[Memory], bool] = lambda _: False) -> Briefing:
    """The pinned rules, the latest handoff, and pointers to other memories that `skip` does not rule out. Nothing muted."""
    left_out = muted(core.past)
    rules = [
        m for m in relevant.pinned_or_guarding(core) if m.pinned and core.reaches(m) and m.id not in left_out
    ]
    candidates = _candidates(core, task, lambda m: not (_is_shown_anyway(m) or m.id in left_out or skip(m)))
    pointers = {m.id: m for m in candidates}
    with core.read() as tx:
        marked = with_conflicts(core, tx, list(pointers.values())[:_POINTERS])
        has_rule_files = bool(not pointers and core.project and tx.memories.has_imported(core.project))
        has_more_elsewhere = bool(not pointers and out_of_reach(core, tx))
    handoff = latest_handoff(core)
    return Briefing(
        rules,
        handoff if handoff and core.reaches(handoff) and handoff.id not in left_out else None,
        marked,
        _notices(core, rules),
        warnings_for(core),
        has_rule_files,
        has_more_elsewhere,
        always_shown(core, left_out),
    )


def always_shown(core: Core, left_out: Collection[str]) -> list[Memory]:
    """The learned memories for every briefing. One that goes against a memory of the user's waits for their answer."""
    found = [m for m in core.applying(unaccepted(core)) if m.is_always_shown and m.id not in left_out]
    disputed = against_the_user(core, found)
    return sorted(
        (m for m in found if m.id not in disputed),
        key=lambda m: (-m.salience, -len(links_in(m.source))),
    )


def _is_shown_anyway(memory: Memory) -> bool:
    return memory.pinned or memory.is_always_shown or memory.kind == "handoff"


def _candidates(core: Core, task: str | None, wanted: Callable[[Memory], bool]) -> list[Memory]:
    """The memories to point to, the best first. What was imported is among them only if it matches the task."""
    own_matches, imported_matches = _matches(core, task, wanted) if task else ([], [])
    own = [] if len(own_matches) >= _ENOUGH_FOUND else _recurring(core) + _most_salient(core)
    ordered = [*own_matches, *imported_matches[:_IMPORTED_FOUND], *own, *imported_matches[_IMPORTED_FOUND:]]
    return list(filter(wanted, ordered))


def _matches(core: Core, task: str, wanted: Callable[[Memory], bool]) -> tuple[list[Memory], list[Memory]]:
    """The own and the imported memories that match the task."""
    options = Options(
        limit=_MATCHES_READ, keeps=lambda hit: wanted(hit.memory), wait_for_reranker=core.wait_for_download
    )
    found = search(core, prepare_query(core, task), options).memories
    return [m for m in found if is_own(m)], [m for m in found if not is_own(m)]


def _recurring(core: Core) -> list[Memory]:
    """The learned failures whose error keeps coming back. Other failures are shown only when their error occurs."""
    learned = core.applying(unaccepted(core))
    # The judge was told which errors recur. If it chose any failures for the briefing, those are enough.
    if any(memory.is_always_shown and memory.kind == "failure" for memory in learned):
        return []
    live = [memory for memory in learned if RECURRING in memory.tags]
    return sorted(live, key=lambda m: m.last_used_at or m.created_at, reverse=True)[:_RECURRING]


def _most_salient(core: Core) -> list[Memory]:
    """The own memories by salience, with decisions and failures before the other kinds."""
    with core.read() as tx:
        count = _SALIENT_OF_EACH_KIND + len(out_of_reach(core, tx))
        top = [
            memory
            for space in core.spaces
            for kind in (*_LEADING_KINDS, "constraint", "note")
            for memory in tx.memories.most_salient_own(space, kind, count)
        ]
        live = with_salience(core, tx, core.applying(top))
    # A rule that is tied to files arrives when they are read.
    general = [m for m in live if not (m.kind == "constraint" and m.paths) and not m.is_learned]
    return sorted(general, key=lambda m: (m.kind not in _LEADING_KINDS, -(m.effective_salience or 0)))


def _notices(core: Core, rules: list[Memory]) -> list[str]:
    with core.read() as tx:
        asked = tx.reviews.open_conflicts([memory.id for memory in rules])
    notices = [] if core.project else ["No project is known here, so only global memories apply."]
    pinned = {memory.id for memory in rules}
    notices += [
        f"{q.first} (newer) and {q.second} may conflict." for q in asked if {q.first, q.second} <= pinned
    ][:_CONFLICTS_NAMED]
    if core.parent and core.parent.checkout and any(m.project not in (None, core.project) for m in rules):
        notices.append(f"This is a submodule, so the rules of {core.parent.checkout.root} apply too.")
    if core.shared.waiting:
        notices.append(
            f"{plural(len(core.shared.waiting), 'shared rule')} from .memory/ waiting for the user to accept in "
            "`memserver review`, and until then neither pinned nor enforced."
            + " A version that was accepted before still holds."
            * bool(core.shared.held)
        )
    return notices
