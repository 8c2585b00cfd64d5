"""When the user sends a prompt."""

from collections.abc import Callable
from functools import partial

from memory_server.clients.protocol import Answer
from memory_server.conversation import after_tool, compaction, quote_past, reminders
from memory_server.conversation.hook_context import HookContext
from memory_server.episode import Excerpt
from memory_server.memories import file_notices
from memory_server.memory import BANNER, Memory
from memory_server.past.fix_finder import FixFinder
from memory_server.render.budget import BudgetedText
from memory_server.render.entries import in_brief
from memory_server.search import relevant
from memory_server.search.candidates import keyword_query, prepare_query
from memory_server.text.speech.prompts import PASTED, asks_to_remember, users_text
from memory_server.text.speech.speakers import Passage

_MAX_MATCHES = 3
#: How long to wait for the model in an engine that has just started.
_MODEL_SECONDS = 1.5
#: How many characters of a prompt are searched for.
_QUERY_LENGTH = 1000
#: In bytes: the reply, one constraint, and one memory of another kind.
_ROOM, _CONSTRAINT_ROOM, _MEMORY_ROOM = 6000, 3000, 500
_HINT = "The user asks to have this remembered. `remember` keeps it, as a constraint if it is a lasting rule."


def prepare(hook: HookContext, passages: list[Passage]) -> Callable[[HookContext], Answer]:
    """Search for the prompt's subject, and return the handler that shows what was found."""
    words = users_text(passages)
    # A plan or a scheduled prompt sets the agent's task just as the user's words do.
    subject = words or "\n".join(each.text for each in passages if each.kind in ("plan", "scheduled"))
    subject = subject.replace(PASTED, "")
    matches, quotation = _search(hook, subject) if hook.settings.recall_on_prompt else ([], [])
    hint = hook.settings.suggest_rules and asks_to_remember(words)
    return partial(_answer, matches=matches, quotation=quotation, hint=hint)


def _search(hook: HookContext, subject: str) -> tuple[list[Memory], list[Excerpt]]:
    query = keyword_query(subject[:_QUERY_LENGTH])
    # One plain word is a reply or a nudge, and no subject.
    if not (query.exact or (query.terms and len(query.text.split()) > 1)):
        return [], []
    if hook.core and hook.core.embedder.wait(_MODEL_SECONDS):
        query = hook.ask(partial(prepare_query, text=query.text)) or query
    matches = hook.ask(lambda core: relevant.strong_matches(core, query, _MAX_MATCHES))
    return matches or [], quote_past.for_prompt(hook, query)


def _answer(hook: HookContext, matches: list[Memory], quotation: list[Excerpt], hint: bool) -> Answer:
    results = after_tool.note_endings(hook)
    # What is run from now on follows the prompt, and no earlier error or fix.
    FixFinder(hook.conversation.waiting).give_up()
    hook.conversation.offered_fixes.pop(hook.event.agent, None)
    if compaction.is_due_at_step(hook):
        return compaction.after_compaction(hook)
    hook.view.prompts += 1
    reply = BudgetedText(min(_ROOM, hook.room), results)
    reply.lines += filter(None, [reminders.reminder(hook)])
    reminders.add_newly_due(hook, reply)
    fresh = [memory for memory in hook.unseen(matches) if memory.id not in reply.shown]
    added = reply.add_memories(
        "Remembered, and likely relevant:", fresh, lambda m: in_brief(m, hook.now, _room(m))
    )
    hook.roles["brought"] += [memory.id for memory in added]
    reply.room += hook.room - min(_ROOM, hook.room)  # A quotation has a budget of its own.
    quote_past.add(hook, reply, quotation)
    if hint:
        reply.add(_HINT)
    file_changes = (
        [] if hook.event.may_be_dropped else hook.ask(partial(file_notices.tell, to_user=True)) or []
    )
    reply.section("An imported file has changed:", file_changes)
    return Answer(hook.show(reply), notice="\n".join(f"{BANNER} {each}" for each in file_changes))


def _room(memory: Memory) -> int:
    return _CONSTRAINT_ROOM if memory.kind == "constraint" else _MEMORY_ROOM
