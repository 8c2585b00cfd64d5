"""All that is known while one event is answered."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from memory_server.clients.protocol import Event
from memory_server.conversation.state import Conversation, View
from memory_server.core import Core, within_reach
from memory_server.episode import Fix
from memory_server.errors import BadFile, Locked, StoreError
from memory_server.guard.changes import locate, shell_writes
from memory_server.guard.shell.parse import Call
from memory_server.guard.shell.writes import Write
from memory_server.memories.fading import LOADED_BY
from memory_server.memories.muting import muted
from memory_server.memory import Memory, stamp
from memory_server.past import switch
from memory_server.past.recording import Recording
from memory_server.past.turns import error_in
from memory_server.render.budget import BudgetedText
from memory_server.search import relevant
from memory_server.settings import Settings
from memory_server.store.past import PastStore
from memory_server.system.checkout import Checkout, place_of
from memory_server.system.receipts import Receipt
from memory_server.text.signature import Signature
from memory_server.text.speech.hidden import Hidden

T = TypeVar("T")
#: How long a hook waits for the store to note that a memory was used.
MARK_USED_SECONDS = 0.1
log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class HookContext:
    """The event, with the store, the rules and the state of its conversation."""

    event: Event
    settings: Settings
    now: datetime
    checkout: Checkout | None
    #: None while the store is out of reach.
    core: Core | None
    #: With `past_in_database`, a core that has not asked the store, and is enough to leave turns waiting.
    offline_core: Core | None = None
    past: PastStore
    #: Pinned or guarding, whatever their limits. The most salient come first, but in a tool's event only after `sort_rules`.
    rules: list[Memory]
    conversation: Conversation
    #: What must stay out of all that is kept of the conversation.
    hidden: Hidden
    #: The ids of the rules that the guard has let this call past, or puts to the user.
    settled: Sequence[str] = ()
    #: Lists what the answer contains, so that it can be given again if the hook fails to print it.
    receipt: Receipt
    #: Set while the handler runs, unless the conversation cannot be recorded.
    recording: Recording | None = None
    #: The cure that the event's command has shown, for the past.
    fix: Fix | None = None
    #: The event has arrived before, through another hook.
    is_repeat: bool = False
    #: How many bytes of the answer go to a briefing that was due.
    room_taken: int = 0
    #: The ids that the answer gives, by their role. They go into its record, see `Record.about`.
    roles: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    _past_is_busy: bool = False
    #: For each origin asked about, whether the client loads all of that file.
    _loads: dict[str, bool] = field(default_factory=dict)

    @property
    def room(self) -> int:
        """How many bytes the client takes from this event's handler."""
        return max(self.event.client.abilities.size_cap - self.room_taken, 0)

    @property
    def view(self) -> View:
        """The context of the agent that the event is about."""
        return self.conversation.views.setdefault(self.event.agent, View())

    @property
    def pinned(self) -> list[Memory]:
        """The pinned rules that apply on this branch and in the event's folder, and are not muted."""
        return [m for m in self.rules if m.pinned and self.reaches(m) and m.id not in self.muted]

    @cached_property
    def muted(self) -> frozenset[str]:
        """The ids of the memories and episodes that must not arrive unasked."""
        return muted(self.past)

    def sort_rules(self) -> None:
        """Fetch the rules in order and with their stale marks. Until then, a tool's event has them from the snapshot."""
        if self.event.is_frequent:
            self.rules = self.ask(relevant.pinned_or_guarding) or self.rules

    @cached_property
    def places(self) -> tuple[Path, ...]:
        """The event's working folder, and the files that its tool reads or edits."""
        files = [*self.event.reads, *(change.path for change in self.event.writes)]
        return tuple(place_of(path, self.checkout, self.event.cwd) for path in [".", *files] if path)

    def reaches(self, memory: Memory) -> bool:
        """Whether the memory's limits let it apply to this event."""
        if not (memory.only_on or memory.only_in):
            return True
        if self.core:
            return self.core.at(self.places).reaches(memory)
        return within_reach(memory, self.checkout, self.places)

    @property
    def calls(self) -> list[Call]:
        """The programs that the event's shell command runs."""
        return self.event.calls

    @cached_property
    def writes(self) -> list[Write]:
        """The changes to files that the event's tool or shell command makes."""
        root = self.checkout.root if self.checkout else None
        return locate([*self.event.writes, *shell_writes(self.calls)], self.event.cwd, root)

    @property
    def writes_inside(self) -> list[Write]:
        """Those of the changes that are in this checkout. Their paths count from its root."""
        return [change for change in self.writes if not os.path.isabs(change.path)]

    @property
    def edited_paths(self) -> list[str]:
        """The files of this checkout that the event's own tool changes, as opposed to a command."""
        return [change.path for change in self.writes_inside] if self.event.writes else []

    @cached_property
    def error(self) -> Signature:
        """The error that the tool's output states, or else its last lines."""
        return error_in(self.event.text)

    def relative(self, path: str) -> str | None:
        """The path from the project's root, or None if it is outside."""
        return self.checkout.relative(path, self.event.cwd) if self.checkout and path else None

    def ask(self, question: Callable[[Core], T]) -> T | None:
        """Run a query on the store. If that fails, return None, and do without the store for the rest of this event."""
        try:
            return question(self.core.at(self.places)) if self.core else None
        except StoreError as error:
            log.warning("hook: %s", error)
            self.core = None
            return None

    @cached_property
    def keeps_past(self) -> bool:
        """Whether the past is on, and this event has a project for it."""
        return self.checkout is not None and switch.is_on(self.settings)

    def ask_past(self, question: Callable[[Core], T]) -> T | None:
        """Run a query on the past. Returns None if the past is off or fails, so that the memories are still shown."""
        try:
            return question(self.core) if self.core and self.keeps_past else None
        except (StoreError, BadFile) as error:
            log.warning("hook: %s", error)
            self.keeps_past = False
            return None

    def add_to_past(self, add: Callable[[Core], None]) -> None:
        """Keep turns. If the past is in a database that has failed, they wait on this machine."""
        if not self.offline_core:
            self.ask_past(add)
        elif switch.is_on(self.settings):
            try:
                add(self.core or self.offline_core)
            except (StoreError, BadFile) as error:
                log.warning("hook: %s", error)

    def write_past_unless_busy(self, write: Callable[[Core], object]) -> None:
        """Do a write that a later event would repeat anyway. After one finds the past locked, this event skips the rest."""

        def unless_busy(core: Core) -> None:
            try:
                write(core)
            except Locked:
                self._past_is_busy = True

        if not self._past_is_busy:
            self.ask_past(unless_busy)

    def loaded_by_client(self, memory: Memory) -> bool:
        """Whether the client has given the agent this imported text itself, and the user has no pin or guard on it."""
        if not (memory.origin and self.checkout) or memory.pinned or memory.guards:
            return False
        if memory.origin not in self._loads:
            self._loads[memory.origin] = self._loads_whole(self.checkout, memory)
        # The tag was set at import, and accounts for links, includes, copies in other files and cut-off long files.
        is_tagged = bool(memory.rule_file) and LOADED_BY + self.event.client.name in memory.tags
        return is_tagged or self._loads[memory.origin] or memory.rule_file in self.conversation.loaded

    def _loads_whole(self, checkout: Checkout, memory: Memory) -> bool:
        files, name = self.event.client.rule_files, memory.rule_file
        if not name:
            return files.loads_from_home(Path((memory.origin or "").partition(":")[2]))
        return files.loads(checkout.root / name, name) and files.lines_read(checkout.root / name) == math.inf

    @property
    def is_compacted(self) -> bool:
        """Whether the agent's context was compacted, and has yet to be restored."""
        return self.view.restore_pending if self.event.agent else self.conversation.restore_pending

    def unseen(self, memories: list[Memory] | None) -> list[Memory]:
        """Those of the memories that are not in the agent's context yet, and are not muted."""
        seen = [*self.view.shown, *self.view.offered] if self.event.may_be_dropped else self.view.shown
        new = (m for m in memories or [] if m.id not in seen and not self.loaded_by_client(m))
        return [m for m in new if m.id not in self.muted]

    def show(self, reply: BudgetedText) -> str:
        """Note the reply's memories as shown, and return its text."""
        noted = self.view.offered if self.event.may_be_dropped else self.view.shown
        noted += [key for key in reply.shown if key not in noted]
        return reply.text

    def record(self, kind: str, text: str, size: int = 0, **about: Any) -> None:
        """Add to the conversation's records, if it is being recorded."""
        if self.recording and text:
            self.recording.add(stamp(self.now), kind, self.event.occasion, text, size, **about)
