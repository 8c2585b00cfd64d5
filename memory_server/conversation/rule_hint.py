"""The one line that points the agent to what may be a lasting rule. The agent judges; nothing is stored here."""

from collections.abc import Sequence
from dataclasses import dataclass

from memory_server.conversation.hook_context import HookContext
from memory_server.memory import Memory
from memory_server.past.typed import typed_before
from memory_server.search import relevant
from memory_server.text.escape import one_line, plural
from memory_server.text.instructions import Instruction, cue_in, instructions, is_held_in, whole_statement
from memory_server.text.prompts import statements
from memory_server.text.repeats import Typed
from memory_server.text.speakers import without_live_tags

#: How many characters of a prompt are read for rules, and how many of its instructions are looked up.
_READ_CHARS, _LOOKED_UP = 20_000, 6
#: After so many hints that led to no memory, an instruction gets no more.
_PASSED_OVER = 2
_QUOTED_WIDTH = 60
_SEEMS = "The prompt seems to state a lasting rule; if so, `remember` keeps it as a constraint."
_LINES = {
    "asks to remember": "The user asks to have this remembered. `remember` keeps it, as a constraint if it is a lasting rule.",
    "corrects": "The prompt seems to be a correction; if it holds a lasting rule, `remember` keeps that as a constraint.",
}


@dataclass(frozen=True)
class Hint:
    """A line about one instruction of the prompt."""

    line: str
    #: The instruction's key, and then those of its other wordings. Empty for a hint that is never withheld.
    keys: Sequence[str] = ()


def possible_hints(hook: HookContext, words: str, matches: Sequence[Memory]) -> list[Hint]:
    """The hints that the user's words could get, the best first."""
    cued = [(said, cue) for said in statements(words[:_READ_CHARS]) if (cue := cue_in(said))]
    if any(cue == "asks to remember" for _, cue in cued):
        return [Hint(_LINES["asks to remember"])]
    known = [*hook.rules, *matches]
    asked = [each for each in instructions(words) if not _is_known(each, known)][:_LOOKED_UP]
    earlier = (
        hook.ask_past(lambda core: typed_before(core, asked, hook.event.conversation)) if asked else None
    )
    counted = [
        (len({each.conversation for each in times}), own, [each.instruction.key for each in times])
        for own, times in (earlier or {}).items()
        if _is_repeat(own, times)
    ]
    hints = [
        Hint(_repeated(own, count), [own.key, *keys])
        for count, own, keys in sorted(counted, key=lambda each: -each[0])
        if not _is_stored(hook, own)
    ]
    repeated = {own.statement for _, own, _ in counted}
    for said, cue in cued:
        # The key is that of the clause, so that these hints count with those for its repeats.
        clauses = (each for each in asked if each.statement == said and cue_in(each.clause))
        own = next(clauses, None) or whole_statement(said)
        if said not in repeated and not _is_known(own, known):
            hints.append(Hint(_LINES.get(cue, _SEEMS), [own.key]))
    return hints


def _is_repeat(own: Instruction, times: Sequence[Typed]) -> bool:
    """One earlier conversation is enough only for the same words, or for those of a rule."""
    if len({each.conversation for each in times}) > 1:
        return True
    return any(each.instruction.key == own.key or cue_in(own.clause) for each in times)


def _is_known(instruction: Instruction, memories: Sequence[Memory]) -> bool:
    return any(is_held_in(instruction.gist, memory.text) for memory in memories)


def _is_stored(hook: HookContext, own: Instruction) -> bool:
    """The prompt's matches may not hold a memory about one of its clauses."""
    return bool(
        hook.ask(lambda core: relevant.by_keywords(core, own.clause, None, lambda m: _is_known(own, [m])))
    )


def _repeated(instruction: Instruction, count: int) -> str:
    words = without_live_tags(one_line(instruction.clause, _QUOTED_WIDTH))
    return (
        f'The user typed "{words}", or nearly that, in {plural(count, "earlier conversation")} too; '
        "if it is a lasting rule, `remember` keeps it as a constraint."
    )


def choose_hint(hook: HookContext, hints: Sequence[Hint]) -> str:
    """The line of the first hint that this conversation has not had, and that was not passed over twice."""
    project, records_tx = (hook.core and hook.core.project) or "", hook.records_tx
    for hint in hints:
        if not (hint.keys and records_tx):
            return hint.line
        given_in = records_tx.hinted_in(project, hint.keys)
        if hook.event.conversation not in given_in and len(given_in) < _PASSED_OVER:
            records_tx.add_hint(project, hint.keys[0], hook.event.conversation)
            return hint.line
    return ""
