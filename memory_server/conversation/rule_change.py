"""Noticing that a prompt may change a rule or a decision. The agent judges, and records the change."""

from collections.abc import Sequence
from dataclasses import replace

from memory_server.conversation.hook_context import HookContext
from memory_server.memories.conflicts import rejected_option_in
from memory_server.memory import Memory
from memory_server.render.budget import BudgetedText
from memory_server.render.entries import shortened
from memory_server.search import relevant
from memory_server.text.stance import goes_against, stance

_MAX_NAMED, _RULE_ROOM = 2, 2400
_DOUBTED = "may be changed "
#: Stands among a rule's conflicts, where the others are ids.
_THE_PROMPT = "what the user said in this conversation"


def changed_by(hook: HookContext, words: str) -> list[Memory]:
    """The rules and decisions that the user's words may go against."""

    def is_opposed(memory: Memory) -> bool:
        if memory.kind not in ("constraint", "decision") and not memory.pinned:
            return False
        is_lifted = goes_against(words, memory.text, memory.forbid_commands)
        return is_lifted or goes_against(memory.text, words) or bool(rejected_option_in(words, memory))

    said = stance(words)
    found = [memory for memory in hook.rules if hook.reaches(memory) and is_opposed(memory)]
    # What is not pinned is searched only for words that plainly take a side.
    if said.allowed or said.lifted or said.adopted or said.ruled_out:
        found += hook.ask(lambda core: relevant.by_keywords(core, words, None, is_opposed)) or []
    return list({memory.id: memory for memory in found}.values())[:_MAX_NAMED]


def add_changes(hook: HookContext, reply: BudgetedText, changed: Sequence[Memory]) -> bool:
    """Say, once for each rule, that the prompt may change it and how to record that. Returns whether any was named."""
    new = [memory for memory in changed if hook.conversation.first_time(_DOUBTED + memory.id)]
    entries = [shortened(memory, hook.now, _RULE_ROOM) for memory in new]
    advice = (
        "If the user means the change to last, `remember` the whole new wording with `replaces` and that id, "
        "or `forget` it. Until then it stands."
    )
    if new and reply.add("This prompt may change a stored rule or decision:", *entries, advice):
        reply.shown += [memory.id for memory in new]
    return bool(new)


def with_doubts(hook: HookContext, rules: Sequence[Memory]) -> list[Memory]:
    """The rules, with a mark on those that a prompt of this conversation may have changed."""
    said = set(hook.conversation.said)
    return [
        replace(m, conflicts=(*m.conflicts, _THE_PROMPT)) if _DOUBTED + m.id in said else m for m in rules
    ]
