"""The Python API: the tools and commands as methods. See docs/python.md."""

from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from memory_server.app import App
from memory_server.core import Core
from memory_server.guard.check import Checked, check
from memory_server.inputs import Draft, Forgetting, Handoff, Listing, Query, Step, Task
from memory_server.memories import browse, lifecycle, remember
from memory_server.memories.fading import mark_used
from memory_server.memories.handoff import hand_off
from memory_server.memories.undo import Undone, undo
from memory_server.memory import STATUSES, Memory, utc_now
from memory_server.render import replies
from memory_server.render.briefing import briefing_text
from memory_server.search import briefing, recall
from memory_server.settings import load_settings
from memory_server.transfer.import_paths import import_paths
from memory_server.transfer.records import Imported
from memory_server.upkeep.job import upkeep
from memory_server.upkeep.journal import Report


class Hits(list[recall.Hit]):
    """What a search found, the best first."""

    #: What the tool's reply would add, such as that the model is missing and only keywords were searched.
    notices: list[str]


class Memories:
    """One project's memories, with the global ones. Safe to share between threads."""

    def __init__(self, app: App) -> None:
        self._app = app

    def _core(self, *, read_only: bool = False) -> Core:
        return self._app.core(self._app.checkout(), read_only=read_only)

    def remember(self, text: str, **fields: Any) -> remember.Remembered:
        """Takes the arguments of the `remember` tool."""
        return remember.remember(self._core(), Draft.read({"text": text, **fields}), source="python")

    def recall(self, query: str | None = None, **filters: Any) -> Hits:
        """Takes the arguments of the `recall` tool, and gives whole memories whatever the budget."""
        core = self._core()
        found = recall.recall(core, Query.read({"query": query, **filters}))
        mark_used(core, [hit.memory.id for hit in found.hits])
        hits = Hits(found.hits)
        hits.notices = replies.notices(found)
        return hits

    def briefing(self, task: str | None = None, max_tokens: int = 1500) -> str:
        asked, core = Task.read({"task": task, "max_tokens": max_tokens}), self._core()
        return briefing_text(briefing.brief(core, asked.task), core.clock(), asked.max_tokens)

    def check(
        self, plan: str | None = None, command: str | None = None, paths: Sequence[str] = ()
    ) -> Checked:
        return check(self._core(), Step.read({"plan": plan, "command": command, "paths": paths}))

    def handoff(self, goal: str, **parts: Any) -> Memory:
        return hand_off(self._core(), Handoff.read({"goal": goal, **parts}), "python").memory

    def get(self, id: str) -> Memory:
        return browse.show(self._core(), id).memory

    def edit(self, id: str, **fields: Any) -> Memory:
        return lifecycle.edit(self._core(), id, fields).memory

    def forget(self, id: str, reason: str | None = None) -> Memory:
        asked = Forgetting.read({"id": id, "reason": reason})
        return lifecycle.forget(self._core(), asked.id, asked.reason)

    def restore(self, id: str) -> Memory:
        return lifecycle.restore(self._core(), id).memory

    def import_paths(
        self, *paths: str | Path, keep_projects: bool = False, dry_run: bool = False
    ) -> Imported:
        """A bad file does not raise; it is named in the result's `errors`."""
        return import_paths(
            self._core(read_only=dry_run),
            list(map(Path, paths)),
            keep_projects=keep_projects,
            dry_run=dry_run,
        )

    def upkeep(self, *, dry_run: bool = False) -> Report:
        return upkeep(self._core(read_only=dry_run), dry_run=dry_run)

    def undo(self, run: str | None = None) -> Undone:
        return undo(self._core(), run)

    def list(self, *, all: bool = False, **filters: Any) -> list[Memory]:
        """The newest first; with `all`, of every status. Filters: kind, tags, paths, limit, offset."""
        wanted = Listing.read(filters).model_dump()
        return browse.listing(self._core(), statuses=STATUSES if all else ["active"], **wanted)[0]

    def close(self) -> None:
        self._app.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_memories(
    project: str | Path | None = None, *, clock: Callable[[], datetime] = utc_now, **settings: Any
) -> Memories:
    """Open the store as the command would. Keyword arguments override settings, `home` among them."""
    return Memories(App(load_settings(project=project and str(project), **settings), clock=clock))
