"""Recording the state of the work for a fresh context."""

from memory_server.core import Core
from memory_server.inputs import Draft, Handoff
from memory_server.memories.remember import Remembered, remember
from memory_server.memory import Memory

# If the briefing must cut a handoff, it is the end that goes.
_TITLES = {
    "next": "Next",
    "open_errors": "Open errors",
    "verbatim": "Verbatim",
    "done": "Done",
    "paths": "Files",
}


def hand_off(core: Core, state: Handoff, source: str) -> Remembered:
    """It supersedes this author's last one on this branch, so the older ones form a chain."""
    lines = [f"Goal: {state.goal}"]
    for name, title in _TITLES.items():
        if items := getattr(state, name):
            lines += (
                [f"{title}: {items[0]}"] if len(items) == 1 else [f"{title}:", *(f"- {i}" for i in items)]
            )
    previous = latest_handoff(core)
    draft = {"text": "\n".join(lines), "kind": "handoff", "replaces": [previous.id] if previous else []}
    return remember(core, Draft.read(draft), source=source, handoff=state.model_dump())


def latest_handoff(core: Core) -> Memory | None:
    """This author's, on this branch."""
    if core.project is None or core.checkout is None:
        return None
    with core.read() as tx:
        handoffs = core.live(tx.memories.find(core.filter(spaces=[core.project], kind="handoff"), 500))
    branch = core.checkout.branch
    return next((m for m in handoffs if m.author in (core.author, None) and m.branch in (branch, None)), None)
