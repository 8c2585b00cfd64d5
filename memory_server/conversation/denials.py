"""Denying a tool call, or having the user confirm it.

Context given before a call would arrive only after it has run, so the one way to warn in time is to deny.
"""

from contextlib import suppress
from itertools import pairwise

from memory_server.clients.events import Answer
from memory_server.conversation import edited_files
from memory_server.conversation.hook_context import MARK_USED_SECONDS, HookContext
from memory_server.core import Core
from memory_server.errors import InvalidInput, NotFound
from memory_server.guard import rules as guard
from memory_server.memories.fading import mark_used
from memory_server.memory import Memory
from memory_server.render.budget import BudgetedText
from memory_server.search import relevant
from memory_server.text.escape import one_line
from memory_server.text.excerpt import redacted_start
from memory_server.text.lists import split_items

_OUR_PROGRAMS = ("memserver", "memory_server")
_RETIRING_COMMANDS = {"forget", "purge", "edit"}
_MAX_RULES_QUOTED, _MAX_WORDS_READ, _MAX_PATHS_CHECKED = 3, 50, 20
#: Bytes kept for the last line of a denial, which says what to do next.
_ADVICE_ROOM = 100
#: Of a global memory's text, the characters that are searched for secrets, and those that are shown.
_TEXT_READ, _TEXT_SHOWN = 8000, 2000


def before_tool(hook: HookContext) -> Answer:
    """Stop a call that breaks a rule, weakens the rules, or edits under a rule that was never shown."""
    settings = hook.settings
    edited_files.before_edit(hook)
    return (
        (settings.guard and _forbidden(hook))
        or (settings.confirm_changes and _weakens_rules(hook))
        or (settings.rule_before_edit and _unseen_rules(hook))
        or Answer()
    )


def _forbidden(hook: HookContext) -> Answer | None:
    guarding = [memory for memory in hook.rules if memory.guards]
    if not guarding:
        return None
    if hook.core:
        broken = guard.violations_here(hook.core, guarding, hook.calls, hook.writes)
    else:
        broken = guard.violations(
            guarding, hook.calls, hook.writes, hook.checkout.root if hook.checkout else None
        )
    if not broken:
        return None
    reply = BudgetedText(hook.room, shown=[violation.rule.id for violation in broken[:_MAX_RULES_QUOTED]])
    if not any(reply.section("Denied.", map(str, broken[:_MAX_RULES_QUOTED]), keep=_ADVICE_ROOM)):
        reply.add(f"Denied by the rule {broken[0].rule.id}; recall it by id.")
    reply.add("Find a way that keeps the rule, or ask the user.")
    hook.ask(lambda core: mark_used(core, reply.shown, wait=MARK_USED_SECONDS))
    return Answer(hook.show(reply), "deny")


def _targets(hook: HookContext) -> tuple[list[str], bool]:
    """The ids that a call of ours would retire, and whether it writes in the global scope."""
    event, ids, is_global = hook.event, [], False
    if event.tool == "forget":
        ids = [str(event.arguments.get("id", ""))]
    elif event.tool == "remember":
        is_global = str(event.arguments.get("scope")).strip().lower() == "global"
        with suppress(ValueError):
            ids = split_items(event.arguments.get("replaces") or [])
    for call in hook.calls:
        if call.program in _OUR_PROGRAMS:
            words = [part for word in call.words[1:_MAX_WORDS_READ] for part in word.split("=", 1)]
            is_global |= ("--scope", "global") in pairwise(words) and "list" not in words
            ids += [
                key for flag, value in pairwise(words) if flag == "--replaces" for key in value.split(",")
            ]
            if not _RETIRING_COMMANDS.isdisjoint(words):
                ids += [word for word in words if word.isalnum() and word not in _RETIRING_COMMANDS]
    return ids, is_global


def _protected(core: Core, ids: list[str]) -> list[Memory]:
    found = []
    with core.read() as tx:
        for key in ids:
            with suppress(NotFound, InvalidInput):
                found.append(core.find(tx, key))
    return [m for m in core.live(found) if m.pinned or m.guards or m.scope == "global"]


def _weakens_rules(hook: HookContext) -> Answer | None:
    if any(call.program in _OUR_PROGRAMS and "pause" in call.words[1:4] for call in hook.calls):
        return _ask_user(hook, "The agent wants to pause memory-server, which turns every guard off.")
    ids, is_global = _targets(hook)
    if ids and (protected := hook.ask(lambda core: _protected(core, ids))):
        reply = BudgetedText(hook.room, ["The agent wants to forget, replace or edit a standing rule."])
        reply.add_rules(protected, title="It reads:")
        return _ask_user(hook, reply.text)
    if is_global:
        text = one_line(
            redacted_start(str(hook.event.arguments.get("text") or hook.event.command), _TEXT_READ),
            _TEXT_SHOWN,
        )
        return _ask_user(hook, f"The agent wants to store this for all of your projects: {text}")
    return None


def _ask_user(hook: HookContext, question: str) -> Answer:
    if hook.event.client.abilities.can_ask_user:
        return Answer(question, "ask")
    return Answer(f"Denied, as only the user may decide this. {question}", "deny")


def _unseen_rules(hook: HookContext) -> Answer | None:
    # Without a record of having refused, the retry would be refused too.
    paths = [c.path for c in hook.writes_inside[:_MAX_PATHS_CHECKED]] if hook.records_tx else []
    found = hook.ask(
        lambda core: {m.id: m for p in paths for m in relevant.about_file(core, p, "constraint")}
    )
    rules = hook.unseen([memory for memory in (found or {}).values() if not memory.from_repository])
    if not rules:
        return None
    reply = BudgetedText(hook.room)
    title = "Not run yet: rules that were not shown before apply to this change."
    reply.add_rules(rules, keep=_ADVICE_ROOM, title=title)
    reply.add("If the edit keeps them, make the same call again and it will run.")
    reply.shown = [memory.id for memory in rules]
    return Answer(hook.show(reply), "deny")
