"""What an agent must know before it starts. Texts state facts: clients distrust text that poses as orders."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from memory_server.core import Core
from memory_server.memories.fading import present
from memory_server.memory import BYTES_PER_TOKEN, Memory, size
from memory_server.projects import identity
from memory_server.render.entries import pointer, rule, shortened
from memory_server.search import relevant
from memory_server.search.candidates import probe
from memory_server.search.recall import search
from memory_server.text.escape import clip, plural

_POINTERS = 8
_RULES = "Rules in force:"
_NOTES = "Note:"
NOTHING = "Nothing is remembered for this project yet."


@dataclass
class Page:
    """A text that fills up to a budget of bytes."""

    room: int
    lines: list[str] = field(default_factory=list)
    #: The memories that it shows whole.
    shown: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    def add(self, *lines: str, keep: int = 0) -> bool:
        """All of the lines, if they fit and leave `keep` bytes, or none."""
        needed = sum(size(line) + 1 for line in lines)
        if fits := needed <= self.room - keep:
            self.lines += lines
            self.room -= needed
        return fits

    def section(self, title: str, lines: Iterable[str], keep: int = 0) -> list[bool]:
        """Each line that fits, under the title if any does."""
        added: list[bool] = []
        for line in lines:
            added.append(self.add(*([] if any(added) else [title]), line, keep=keep))
        return added

    def add_rules(self, rules: Sequence[Memory], keep: int = 0, title: str = _RULES) -> None:
        """Whole rules in the order given, and a count of the rest."""
        texts = list(map(rule, rules))
        if not rules or self.add(title, *texts, keep=keep):
            self.shown += [memory.id for memory in rules]
            return
        added = self.section(title, texts, keep + 130)
        self.shown += [memory.id for memory, fits in zip(rules, added, strict=True) if fits]
        left = [memory.id for memory, fits in zip(rules, added, strict=True) if not fits]
        count = f"{plural(len(left), 'more pinned rule')} left out"
        if not self.add(
            f"{count} ({', '.join(left[:3])}); `briefing` with more max_tokens has all.", keep=keep
        ):
            self.add(f"{count}; raise max_tokens.")


@dataclass(frozen=True)
class Briefing:
    rules: list[Memory]
    handoff: Memory | None = None
    pointers: list[Memory] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    #: Notices of memories that stopped applying. They come first, and rules leave room for them.
    warnings: list[str] = field(default_factory=list)

    @property
    def warning_room(self) -> int:
        return size("\n".join([_NOTES, *self.warnings, ""])) if self.warnings else 0

    def add_rest(self, page: Page, now: datetime) -> None:
        """What follows the rules."""
        page.section(_NOTES, [*self.warnings, *self.notices])
        if self.handoff and page.room > 200:
            for share in (0.9, 0.6):
                text = shortened(self.handoff, now, int(page.room * share) - 20)
                if page.add("Latest handoff:", text):
                    break
        lines = [pointer(memory, now) for memory in self.pointers]
        added = page.section("Also remembered (`recall` with ids gives the rest):", lines, keep=30)
        if not all(added):
            page.add(f"{added.count(False)} more left out.")


def latest_handoff(core: Core) -> Memory | None:
    """This author's, on this branch."""
    if core.project is None or core.checkout is None:
        return None
    with core.store.read() as tx:
        handoffs = core.live(tx.memories.find(core.filter(spaces=[core.project], kind="handoff"), 500))
    branch = core.checkout.branch
    return next((m for m in handoffs if m.author in (core.author, None) and m.branch in (branch, None)), None)


def warnings_for(core: Core) -> list[str]:
    """What the user must hear about memories that stopped applying here."""
    with core.store.read() as tx:
        found = [core.unapplied_warning(tx)]
        if core.project and core.checkout and identity.left_recently(tx, core.checkout, core.clock()):
            found.append(identity.left_behind(tx, core.checkout, core.project))
    return list(filter(None, found))


def brief(core: Core, task: str | None = None, skip: Callable[[Memory], bool] = lambda _: False) -> Briefing:
    rules = [memory for memory in relevant.standing(core) if memory.pinned]
    query = probe(core, task) if task else None
    with core.store.read() as tx:
        found = (
            [hit.memory for hit in search(core, tx, query, core.filter(), _POINTERS * 2)[0]] if query else []
        )
        kinds = ("decision", "failure", "constraint", "note")
        top = [
            m for space in core.spaces for kind in kinds for m in tx.memories.most_salient(space, kind, 25)
        ]
        # What is tied to files arrives when they are read.
        salient = [m for m in present(core, tx, core.live(top)) if not (m.kind == "constraint" and m.paths)]
        asked = tx.reviews.open_conflicts([memory.id for memory in rules])
    salient.sort(key=lambda memory: -(memory.effective_salience or 0))
    candidates = {m.id: m for m in (*found, *salient[: 0 if len(found) > 3 else None])}
    pointers = [m for m in candidates.values() if not (m.pinned or m.kind == "handoff" or skip(m))]
    notices = [] if core.project else ["No project is known here, so only global memories apply."]
    pinned = {memory.id for memory in rules}
    notices += [
        f"{q.first} (newer) and {q.second} may conflict." for q in asked if {q.first, q.second} <= pinned
    ][:5]
    if core.parent and core.parent.checkout and any(m.project not in (None, core.project) for m in rules):
        notices.append(f"This is a submodule, so the rules of {core.parent.checkout.root} apply too.")
    if core.waiting:
        notices.append(
            f"{plural(len(core.waiting), 'shared rule')} from .memory/ waiting for the user to accept in "
            "`memserver review`, and until then neither pinned nor enforced."
        )
    if core.skipped:
        notices.append(
            f"{plural(len(core.skipped), 'file')} in .memory/ skipped; `memserver doctor` says why."
        )
    return Briefing(rules, latest_handoff(core), pointers[:_POINTERS], notices, warnings_for(core))


def render(briefing: Briefing, now: datetime, max_tokens: int) -> str:
    page = Page(max_tokens * BYTES_PER_TOKEN)
    keep = min(page.room // 5, 200) if briefing.notices or briefing.handoff else 0
    page.add_rules(briefing.rules, keep=keep + min(page.room // 5, briefing.warning_room))
    briefing.add_rest(page, now)
    empty = not (briefing.rules or briefing.handoff or briefing.pointers)
    return page.text or clip(NOTHING if empty else "Nothing fits; raise max_tokens.", page.room)
