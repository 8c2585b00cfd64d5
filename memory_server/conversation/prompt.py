"""When the user sends a prompt."""

from collections.abc import Callable
from functools import partial

from memory_server.clients.events import Answer
from memory_server.conversation import compaction, quote_past, reminders
from memory_server.conversation.hook_context import HookContext
from memory_server.conversation.quote_past import Quotation
from memory_server.memory import Memory, digest
from memory_server.past.fix_finder import FixFinder
from memory_server.render.budget import BudgetedText
from memory_server.render.entries import shortened
from memory_server.search import relevant
from memory_server.search.candidates import keyword_query, prepare_query
from memory_server.text.prompts import PASTED, is_lasting_rule, statements, users_text
from memory_server.text.speakers import Passage
from memory_server.text.terms import terms

_MAX_MATCHES = 3
_MODEL_SECONDS, _OPENING_SECONDS = 2.0, 1.0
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
    subject = subject.replace(PASTED, "")
    if not hook.settings.recall_on_prompt:
        return partial(_answer, words=words, matches=[], quotation=Quotation())
    quotes, query, matches = (
        quote_past.wants_quotation(hook, subject),
        keyword_query(subject[:_QUERY_LENGTH]),
        None,
    )
    is_specific = len(query.terms) >= 2 or bool(query.exact)
    if is_specific or (quotes and query.terms):
        # The opening of a conversation comes only once, so it is worth a wait for a server that has just started.
        wait = _MODEL_SECONDS if alone else _OPENING_SECONDS * (quotes and not hook.conversation.opened)
        if hook.core and hook.core.embedder.wait(wait):
            query = hook.ask(partial(prepare_query, text=query.text)) or query
    if is_specific:
        matches = hook.ask(lambda core: relevant.strong_matches(core, query, 2 * _MAX_MATCHES))
    quotation = quote_past.find_quotation(hook, subject, query) if quotes else Quotation()
    return partial(_answer, words=words, matches=matches or [], quotation=quotation)


def _answer(hook: HookContext, words: str, matches: list[Memory], quotation: Quotation) -> Answer:
    FixFinder(hook.conversation.waiting).give_up()
    if hook.conversation.restore_pending:
        return compaction.after_compaction(hook)
    hook.view.prompts += 1
    reply = BudgetedText(min(_ROOM, hook.room), list(filter(None, [reminders.reminder(hook)])))
    fresh = hook.unseen(matches)[:_MAX_MATCHES]
    added = reply.section(
        "Remembered, and likely relevant:", (shortened(m, hook.now, _room(m)) for m in fresh)
    )
    reply.shown += [memory.id for memory, fits in zip(fresh, added, strict=True) if fits]
    reply.room += hook.room - min(_ROOM, hook.room)  # A quotation has a budget of its own.
    quote_past.add_quotation(hook, reply, quotation)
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
