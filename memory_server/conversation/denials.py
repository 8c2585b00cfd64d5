"""What stops a tool call that the guard has let pass.

Context given before a call would arrive only after it has run, so the one way to warn in time is to deny.
"""

from memory_server.clients.events import Answer
from memory_server.conversation import edited_files, weakening
from memory_server.conversation.hook_context import HookContext
from memory_server.render.budget import BudgetedText
from memory_server.search import relevant

_MAX_PATHS_CHECKED = 20
#: Bytes kept for the last line of a denial, which says what to do next.
_ADVICE_ROOM = 100


def before_tool(hook: HookContext) -> Answer:
    """Stop a call that edits under a rule that was never shown, or that weakens the rules."""
    settings = hook.settings
    edited_files.before_edit(hook)
    return (
        (settings.rule_before_edit and _unseen_rules(hook))
        or (settings.confirm_changes and weakening.question(hook))
        or Answer()
    )


def _unseen_rules(hook: HookContext) -> Answer | None:
    # Without a record of having refused, the retry would be refused too.
    paths = [c.path for c in hook.writes_inside[:_MAX_PATHS_CHECKED]] if hook.records_tx else []
    found = hook.ask(
        lambda core: {m.id: m for p in paths for m in relevant.about_file(core, p, "constraint")}
    )
    rules = hook.unseen(
        [m for m in (found or {}).values() if not (m.from_repository or m.id in hook.settled)]
    )
    if not rules:
        return None
    reply = BudgetedText(hook.room)
    title = "Not run yet: rules that were not shown before apply to this change."
    reply.add_rules(rules, keep=_ADVICE_ROOM, title=title)
    reply.add("If the edit keeps them, make the same call again and it will run.")
    reply.shown = [memory.id for memory in rules]
    return Answer(hook.show(reply), "deny")
