"""When the user sends a prompt."""

from collections.abc import Callable
from functools import partial

from memory_server.clients.events import Answer
from memory_server.conversation import compaction, reminders
from memory_server.conversation.hook_context import HookContext
from memory_server.core import Core
from memory_server.memory import Memory, digest
from memory_server.render.budget import BudgetedText
from memory_server.render.entries import shortened
from memory_server.search import relevant
from memory_server.search.candidates import keyword_query, prepare_query
from memory_server.text.prompts import PASTED, is_lasting_rule, statements, users_text
from memory_server.text.speakers import Passage
from memory_server.text.terms import terms

_MAX_MATCHES = 3
_MODEL_SECONDS = 2.0
#: How many characters of a prompt are searched for, and how many are read for rules.
_QUERY_LENGTH, _RULES_LENGTH = 1000, 20_000
#: In bytes: the reply, one constraint, and one memory of another kind.
_ROOM, _CONSTRAINT_ROOM, _MEMORY_ROOM = 6000, 3000, 500
#: A stated rule is known already if one memory holds this share of its terms.
_KNOWN_SHARE = 0.7


def prepare(hook: HookContext, passages: list[Passage], alone: bool) -> Callable[[HookContext], Answer]:
    """Search for the prompt's subject, and return the handler that shows what was found."""
    words = users_text(passages)
    # A plan or a scheduled prompt sets the agent's task just as the user's words do.
    subject = words or "\n".join(each.text for each in passages if each.kind in ("plan", "scheduled"))
    matches = None
    if hook.settings.recall_on_prompt:
        matches = hook.ask(lambda core: _matches(core, subject.replace(PASTED, "")[:_QUERY_LENGTH], alone))
    return partial(_answer, words=words, matches=matches or [])


def _matches(core: Core, text: str, alone: bool) -> list[Memory]:
    plain = keyword_query(text)
    if len(plain.terms) < 2 and not plain.exact:
        return []
    ready = core.embedder.wait(_MODEL_SECONDS if alone else 0)
    return relevant.strong_matches(core, prepare_query(core, text) if ready else plain, 2 * _MAX_MATCHES)


def _answer(hook: HookContext, words: str, matches: list[Memory]) -> Answer:
    if hook.conversation.restore_pending:
        return compaction.after_compaction(hook)
    hook.view.prompts += 1
    reply = BudgetedText(min(_ROOM, hook.room), list(filter(None, [reminders.reminder(hook)])))
    fresh = hook.unseen(matches)[:_MAX_MATCHES]
    added = reply.section(
        "Remembered, and likely relevant:", (shortened(m, hook.now, _room(m)) for m in fresh)
    )
    reply.shown += [memory.id for memory, fits in zip(fresh, added, strict=True) if fits]
    if hook.settings.suggest_rules:
        known = [set(terms(memory.text)) for memory in (*hook.rules, *matches)]
        for said in filter(is_lasting_rule, statements(words[:_RULES_LENGTH])):
            stated = set(terms(said))
            new = not any(len(stated & other) >= _KNOWN_SHARE * len(stated) for other in known)
            if new and hook.conversation.first_time(digest(said)):
                reply.add(
                    "The prompt seems to state a lasting rule; if so, `remember` keeps it as a constraint."
                )
                break
    return Answer(hook.show(reply))


def _room(memory: Memory) -> int:
    return _CONSTRAINT_ROOM if memory.kind == "constraint" else _MEMORY_ROOM
