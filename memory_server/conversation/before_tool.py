"""Before a tool runs. Context given now would arrive only after the call, so the one way to warn is to deny."""

import os
from contextlib import suppress
from itertools import pairwise

from memory_server.conversation.events import Answer
from memory_server.conversation.hook_context import ROOM, Scene
from memory_server.core import Core
from memory_server.errors import InvalidInput, NotFound
from memory_server.guard import rules as guard
from memory_server.inputs import split_items
from memory_server.memory import Memory
from memory_server.search import relevant
from memory_server.search.briefing import Page
from memory_server.search.recall import mark_used
from memory_server.text.escape import one_line
from memory_server.text.excerpt import redacted_start

_RETIRING_COMMANDS = {"forget", "purge", "edit"}


def decide(scene: Scene) -> Answer:
    settings = scene.settings
    return (
        (settings.guard and _forbidden(scene))
        or (settings.confirm_changes and _weakens_rules(scene))
        or (settings.rule_before_edit and _unseen_rules(scene))
        or Answer()
    )


def _forbidden(scene: Scene) -> Answer | None:
    guarding = [memory for memory in scene.rules if memory.guards]
    if not guarding:
        return None
    if scene.core:
        broken = guard.violations_here(scene.core, guarding, scene.calls, scene.writes)
    else:
        broken = guard.violations(
            guarding, scene.calls, scene.writes, scene.checkout.root if scene.checkout else None
        )
    if not broken:
        return None
    page = Page(ROOM, shown=[violation.rule.id for violation in broken[:3]])
    if not any(page.section("Denied.", map(str, broken[:3]), keep=100)):
        page.add(f"Denied by the rule {broken[0].rule.id}; recall it by id.")
    page.add("Find a way that keeps the rule, or ask the user.")
    scene.ask(lambda core: mark_used(core, page.shown, wait=0.1))
    return Answer(scene.show(page), "deny")


def _targets(scene: Scene) -> tuple[list[str], bool]:
    """The ids that a call of ours would retire, and whether it writes in the global scope."""
    event, ids, is_global = scene.event, [], False
    if event.tool == "forget":
        ids = [str(event.arguments.get("id", ""))]
    elif event.tool == "remember":
        is_global = str(event.arguments.get("scope")).strip().lower() == "global"
        with suppress(ValueError):
            ids = split_items(event.arguments.get("replaces") or [])
    for call in scene.calls:
        if call.program in ("memserver", "memory_server"):
            words = [part for word in call.words[1:50] for part in word.split("=", 1)]
            is_global |= ("--scope", "global") in pairwise(words) and "list" not in words
            ids += [
                key for flag, value in pairwise(words) if flag == "--replaces" for key in value.split(",")
            ]
            if not _RETIRING_COMMANDS.isdisjoint(words):
                ids += [word for word in words if word.isalnum() and word not in _RETIRING_COMMANDS]
    return ids, is_global


def _protected(core: Core, ids: list[str]) -> list[Memory]:
    found = []
    with core.store.read() as tx:
        for key in ids:
            with suppress(NotFound, InvalidInput):
                found.append(core.find(tx, key))
    return [m for m in core.live(found) if m.pinned or m.guards or m.scope == "global"]


def _weakens_rules(scene: Scene) -> Answer | None:
    ids, is_global = _targets(scene)
    if ids and (protected := scene.ask(lambda core: _protected(core, ids))):
        page = Page(ROOM, ["The agent wants to forget, replace or edit a standing rule."])
        page.add_rules(protected, title="It reads:")
        return Answer(page.text, "ask")
    if is_global:
        text = one_line(
            redacted_start(str(scene.event.arguments.get("text") or scene.event.command), 8000), 2000
        )
        return Answer(f"The agent wants to store this for all of your projects: {text}", "ask")
    return None


def _unseen_rules(scene: Scene) -> Answer | None:
    # Without a record of having refused, the retry would be refused too.
    paths = [c.path for c in scene.writes if not os.path.isabs(c.path)][:20] if scene.ledger else []
    found = scene.ask(
        lambda core: {m.id: m for p in paths for m in relevant.about_file(core, p, "constraint")}
    )
    rules = scene.unseen(list((found or {}).values()))
    if not rules:
        return None
    page = Page(ROOM)
    title = "Not run yet: rules that were not shown before apply to this change."
    page.add_rules(rules, keep=100, title=title)
    page.add("If the edit keeps them, make the same call again and it will run.")
    page.shown = [memory.id for memory in rules]
    return Answer(scene.show(page), "deny")
