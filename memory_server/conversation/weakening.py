"""Putting to the user a call that would end or weaken a rule, with the old wording and the new."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from memory_server.clients.protocol import Answer
from memory_server.conversation.hook_context import HookContext
from memory_server.core import Core
from memory_server.errors import InvalidInput, NotFound
from memory_server.guard.own_commands import Weakening, of_calls, of_changes, of_tool
from memory_server.guard.shell.writes import Write
from memory_server.memories import runs
from memory_server.memories.accepting import review_id, unaccepted
from memory_server.memory import SHARED_FOLDER, Memory, size
from memory_server.render.budget import BudgetedText
from memory_server.render.entries import entry
from memory_server.sharing.trust import acceptance
from memory_server.text.escape import one_line, plural
from memory_server.text.globs import is_exception
from memory_server.text.secrets.redact import redacted_start

#: Of the new wording, the characters that are searched for secrets, and those that are shown.
_WORDING_READ, _WORDING_SHOWN = 8000, 2000
_CLOSING_ROOM, _PATTERNS_SHOWN = 100, 300
_MAX_QUOTED, _MAX_CHANGES_READ = 5, 5000
#: So many characters from the end of an imported rule tell it in its file.
_RULE_ENDING = 40


def question(hook: HookContext) -> Answer | None:
    """The question for the user, or a denial where nobody would be asked. None if the call weakens nothing."""
    event, reply = hook.event, BudgetedText(hook.room)
    for each in (*of_tool(event.tool, event.arguments), *of_calls(hook.calls), *_by_files(hook)):
        rules = hook.ask(partial(_rules_named, weakening=each, by_tool=bool(event.tool)))
        # None means that it cannot be told which rules are meant.
        if rules != [] or not each.needs_rule:
            _describe(hook, reply, each, rules or [])
    if not reply.text:
        return None
    if event.can_ask:
        return Answer(reply.text, "ask")
    return Answer(
        f"Denied, as only the user may decide this. They can do it in a terminal. {reply.text}", "deny"
    )


def _describe(hook: HookContext, reply: BudgetedText, weakening: Weakening, rules: list[Memory]) -> None:
    lines = [
        one_line(redacted_start(line, _WORDING_READ), _WORDING_SHOWN) for line in weakening.wording if line
    ]
    wording, intent = "\n  ".join(lines), f"The agent wants to {weakening.intent}"
    if not rules:
        if not (wording and reply.add(f"{intent}: {wording}")):
            reply.add(f"{intent}.")
        return
    reply.add(f"{intent}.")
    if ending := _ending_guards(weakening, rules):
        reply.add(ending)
    quoted = [entry(memory, hook.now) for memory in rules[:_MAX_QUOTED]]
    left_out = len(rules) - sum(reply.section("The rule now:", quoted, keep=size(wording) + _CLOSING_ROOM))
    if left_out:
        reply.lines.append(f"And {plural(left_out, 'more rule')}.")
    if hook.core:
        reply.section(
            "Its file in .memory/ says:",
            (entry(m, hook.now) for m in _shared_rules_under_review(hook.core, weakening)),
        )
    if wording:
        reply.add(f"{'The command' if weakening.is_command else 'The new wording'}: {wording}")


def _ending_guards(weakening: Weakening, rules: list[Memory]) -> str | None:
    """A sentence that names the patterns which the rules forbid, and which the call would leave out."""
    ended = [
        f"`{pattern}`"
        for name, kept in weakening.guards.items()
        for memory in rules
        for pattern in getattr(memory, name)
        if pattern not in kept and not (name == "forbid_paths" and is_exception(pattern))
    ]
    if not ended:
        return None
    has_none = weakening.command == "remember" and not any(weakening.guards.values())
    ending = f"This ends the guard on {one_line(', '.join(dict.fromkeys(ended)), _PATTERNS_SHOWN)}."
    return f"The new wording has no guard. {ending}" if has_none else ending


def _shared_rules_under_review(core: Core, weakening: Weakening) -> list[Memory]:
    """The shared rule that a `review` command would answer for, as its file has it."""
    if weakening.command != "review" or not core.shared.waiting:
        return []
    waiting = (core.shared.unaccepted[key] for key in core.shared.waiting)
    return [memory for memory in waiting if acceptance(core, memory).id.startswith(tuple(weakening.ids[:1]))]


def _is_standing(memory: Memory) -> bool:
    return memory.kind == "constraint" or memory.pinned or memory.scope == "global"


def _learned_named(core: Core, weakening: Weakening) -> list[Memory]:
    """The learned memories that an `edit` or an answer in `review` might accept in the user's place."""
    if weakening.command not in ("edit", "review"):
        return []
    named = tuple(weakening.ids[:1])
    return [m for m in unaccepted(core) if m.id.startswith(named) or review_id(m).startswith(named)]


def _rules_named(core: Core, weakening: Weakening, *, by_tool: bool) -> list[Memory] | None:
    """The standing rules that the call bears on. None if a command names an id that may be another project's."""
    if learned := _learned_named(core, weakening):
        return learned
    found = []
    if weakening.command == "undo":
        with suppress(NotFound, InvalidInput):
            run = next(iter(weakening.ids), None) or runs.latest_run(core)
            found = [memory for _, memory in runs.changes(core, run, _MAX_CHANGES_READ)] if run else []
    with core.read() as tx:
        if weakening.command == "import":
            found = [memory for memory in tx.memories.pinned_or_guarding(core.spaces) if memory.origin]
        elif weakening.command == "review":
            asked = [
                q for q in tx.reviews.in_spaces(core.spaces) if q.id.startswith(tuple(weakening.ids[:1]))
            ]
            keys = [key for q in asked for key in (q.first, q.second) if key]
            found = list(
                tx.memories.get(
                    [*keys, *(m.id for m in _shared_rules_under_review(core, weakening))]
                ).values()
            )
        elif weakening.command != "undo":
            for key in weakening.ids:
                try:
                    found.append(core.holder_of(tx, key).find(tx, key))
                except (NotFound, InvalidInput):
                    if not by_tool:
                        return None
    return list({memory.id: memory for memory in core.live(found) if _is_standing(memory)}.values())


def _by_files(hook: HookContext) -> Iterator[Weakening]:
    """Changes to our own files, to the shared file of a rule, and to the words of an imported rule that guards."""
    yield from of_changes(hook.writes, hook.settings.home, hook.checkout.root if hook.checkout else None)
    for change in hook.writes_inside:
        shared = [m.id for m in hook.rules if m.shared and _is_its_shared_file(hook, change, m)]
        imported = [m.id for m in hook.rules if m.origin and m.guards and _rewords(change, m)]
        if shared or imported:
            intent = f"{'remove' if change.deletes else 'change'} the file of a standing rule"
            yield Weakening("file", intent, shared + imported, needs_rule=True, wording=[change.added])


def _is_its_shared_file(hook: HookContext, change: Write, memory: Memory) -> bool:
    file = hook.core.shared_file(memory.id) if hook.core else None
    name = f"{SHARED_FOLDER}/{file.name}" if file else None
    return change.path == name or (change.deletes and change.path == SHARED_FOLDER)


def _rewords(change: Write, memory: Memory) -> bool:
    """Whether the change takes the words of an imported rule out of its file."""
    if change.path != memory.rule_file or change.deletes:
        return False
    ending = memory.text.rpartition(": ")[2][-_RULE_ENDING:]
    removed = change.removed
    is_touched = removed is None or ending in removed or (removed != "" and removed in memory.text)
    return is_touched and memory.text.rpartition(": ")[2] not in change.added
