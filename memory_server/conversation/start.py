"""What an agent is told when its context starts: a session, a resumed session or a subagent."""

from memory_server.clients.events import Answer
from memory_server.conversation.hook_context import HookContext
from memory_server.conversation.state import View
from memory_server.memory import BYTES_PER_TOKEN, size
from memory_server.render.briefing import add_rest, warning_room
from memory_server.render.budget import BudgetedText
from memory_server.search.briefing import Briefing, brief, warnings_for
from memory_server.text.prompts import BANNER

# All sizes are in bytes.
_USUAL_ROOM = 1500 * BYTES_PER_TOKEN
#: What the rules must leave for a handoff, or without one for the notices.
_HANDOFF_ROOM, _NOTICES_ROOM = 1200, 250


def current_briefing(hook: HookContext) -> Briefing:
    """The briefing, without what the client loads itself. If the store is out of reach, the pinned rules."""
    if not hook.settings.briefing:
        return Briefing([])
    return hook.ask(lambda core: brief(core, skip=hook.loaded_by_client)) or Briefing(hook.pinned)


def begin_context(hook: HookContext) -> BudgetedText:
    """Forget what the agent was shown, unless it resumes, and return an empty reply."""
    if hook.event.source != "resume":
        hook.conversation.views[hook.event.agent] = View()
    return BudgetedText(hook.room)


def at_start(hook: HookContext) -> Answer:
    """Give the agent the briefing, and the user any warning that memories have stopped applying."""
    reply, briefing = begin_context(hook), current_briefing(hook)
    keep = _HANDOFF_ROOM if briefing.handoff else _NOTICES_ROOM if briefing.notices else 0
    reply.add_rules(briefing.rules, keep=keep + warning_room(briefing))
    # Rules may take all the room. The rest gets what the usual budget leaves.
    reply.room = min(reply.room, max(_USUAL_ROOM - size(reply.text), _HANDOFF_ROOM))
    add_rest(briefing, reply, hook.now)
    warnings = briefing.warnings if hook.settings.briefing else hook.ask(warnings_for) or []
    return Answer(hook.show(reply), notice="\n".join(f"{BANNER} {warning}" for warning in warnings))


def for_subagent(hook: HookContext) -> Answer:
    """Give a subagent the pinned rules."""
    reply = begin_context(hook)
    reply.add_rules(hook.pinned if hook.settings.briefing else [])
    return Answer(hook.show(reply))


def note_loaded(hook: HookContext) -> Answer:
    """Note that the client loaded a rule file, so that its rules are not shown a second time."""
    if (path := hook.relative(hook.event.read)) and path not in hook.conversation.loaded:
        hook.conversation.loaded.append(path)
    return Answer()
