"""What an agent must know before it starts. Texts state facts: clients distrust text that poses as orders."""

from collections.abc import Callable
from dataclasses import dataclass, field

from memory_server.core import Core
from memory_server.memories.fading import with_salience
from memory_server.memories.handoff import latest_handoff
from memory_server.memory import LEARNED, RECURRING, Memory
from memory_server.projects import identity
from memory_server.projects.regroup import unrelated_notice
from memory_server.search import relevant
from memory_server.search.candidates import prepare_query
from memory_server.search.pipeline import Options, search
from memory_server.text.escape import plural

_POINTERS, _RECURRING = 8, 3
#: With so many matches for the task, the pointers are those alone.
_ENOUGH_FOUND = 4
_SALIENT_OF_EACH_KIND, _CONFLICTS_NAMED = 25, 5


@dataclass(frozen=True)
class Briefing:
    rules: list[Memory]
    handoff: Memory | None = None
    pointers: list[Memory] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    #: Notices of memories that stopped applying. They come first, and rules leave room for them.
    warnings: list[str] = field(default_factory=list)


def warnings_for(core: Core) -> list[str]:
    """What the user must hear about memories that stopped applying here."""
    with core.read() as tx:
        found = [core.unapplied_warning(tx)]
        if core.project and core.checkout and identity.left_recently(tx, core.checkout, core.clock()):
            found.append(identity.left_behind(tx, core.checkout, core.project))
    if core.checkout and core.checkout.clone and core.checkout.clone.had_other_history:
        found.append(unrelated_notice(core))
    return list(filter(None, found))


def brief(core: Core, task: str | None = None, skip: Callable[[Memory], bool] = lambda _: False) -> Briefing:
    """The pinned rules, the latest handoff, and pointers to other memories but for those to `skip`."""
    rules = [memory for memory in relevant.pinned_or_guarding(core) if memory.pinned]
    found = []
    if task:
        options = Options(limit=_POINTERS * 2, wait_for_reranker=core.wait_for_download)
        found = search(core, prepare_query(core, task), options).memories
    candidates = {m.id: m for m in (*found, *([] if len(found) >= _ENOUGH_FOUND else _most_salient(core)))}
    pointers = [m for m in candidates.values() if not (m.pinned or m.kind == "handoff" or skip(m))]
    notices = _notices(core, rules)
    return Briefing(rules, latest_handoff(core), pointers[:_POINTERS], notices, warnings_for(core))


def _most_salient(core: Core) -> list[Memory]:
    kinds = ("decision", "failure", "constraint", "note")
    with core.read() as tx:
        top = [
            memory
            for space in core.spaces
            for kind in kinds
            for memory in tx.memories.most_salient(space, kind, _SALIENT_OF_EACH_KIND)
        ]
        live = with_salience(core, tx, core.live(top))
        tagged = core.live(
            tx.memories.find(core.filter(kind="failure", tags=[LEARNED, RECURRING]), _SALIENT_OF_EACH_KIND)
        )
        recurring = sorted(
            with_salience(core, tx, tagged), key=lambda m: m.last_used_at or m.created_at, reverse=True
        )
    # A rule that is tied to files arrives when they are read.
    general = [
        m
        for m in live
        if not (m.kind == "constraint" and m.paths) and not (m.source or "").startswith(f"{LEARNED} from ")
    ]
    # What was learned arrives with its error. Only an error that keeps coming is worth a warning beforehand.
    return recurring[:_RECURRING] + sorted(general, key=lambda memory: -(memory.effective_salience or 0))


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
        )
    if core.shared.skipped:
        notices.append(
            f"{plural(len(core.shared.skipped), 'file')} in .memory/ skipped; `memserver doctor` says why."
        )
    return notices
