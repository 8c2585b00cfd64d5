"""What an agent is told when its context starts: a session, a resumed session or a subagent."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from memory_server.clients.protocol import Answer, Event
from memory_server.conversation import quote_past
from memory_server.conversation.hook_context import HookContext
from memory_server.conversation.state import View
from memory_server.core import Core
from memory_server.errors import BadFile
from memory_server.memories import file_notices
from memory_server.memory import BANNER, BYTES_PER_TOKEN, digest, size
from memory_server.past import switch
from memory_server.past.pauses import Pause
from memory_server.render.briefing import add_learned, add_rest, warning_room
from memory_server.render.budget import BudgetedText
from memory_server.search.briefing import Briefing, always_shown, brief, warnings_for
from memory_server.store.schema import PREDATES_THE_PAST

_PAST_EXISTS = (
    "This version can keep earlier conversations and commits on this machine, and quote them when they matter. "
    "That is off until you run `memserver install` again; `memserver learn` then adds earlier work."
)
#: Another event has brought the briefing, so a start that comes late does not repeat it.
_STOOD_IN = "briefed without a start"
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


def _is_first_here(hook: HookContext, chance: str = "briefed") -> bool:
    """Whether this agent has not had this chance in the event's folder, with a client that may skip its start."""
    event = hook.event
    is_tracked = event.client.abilities.may_skip_start and hook.recording is not None
    return is_tracked and hook.conversation.first_time(f"{chance} {digest(event.agent, event.folder)}")


def _has_moved(hook: HookContext) -> bool:
    """Note the clone that the conversation is in, and tell whether it was in another before."""
    if not (hook.event.client.abilities.can_move and hook.checkout) or hook.event.agent:
        return False
    before, hook.conversation.clone = hook.conversation.clone, hook.checkout.writer
    return before not in ("", hook.checkout.writer)


def _in_place_of_start(hook: HookContext) -> Answer:
    """The briefing, if no start has brought it. After an answer that may have been dropped, it comes once more."""
    event, state = hook.event, hook.conversation
    if event.may_be_dropped:
        is_briefed = f"briefed {digest(event.agent, event.folder)}" in state.said
        is_due = not is_briefed and _is_first_here(hook, "offered")
    else:
        is_due = _is_first_here(hook)
    if not is_due or hook.is_compacted:
        return Answer()
    hook.sort_rules()
    if event.agent:
        return _subagents_rules(hook, BudgetedText(hook.room))
    if not event.may_be_dropped:
        state.first_time(_STOOD_IN)
    return give_briefing(hook, "startup")


def at_start(hook: HookContext) -> Answer:
    """Brief the agent, or note that this is due at the first prompt."""
    _has_moved(hook)
    if not _is_first_here(hook) and _STOOD_IN in hook.conversation.said:
        hook.conversation.said.remove(_STOOD_IN)
        return Answer()
    begin_context(hook)
    if hook.event.client.abilities.briefs_at_start or not hook.recording:
        return give_briefing(hook, hook.event.source)
    hook.conversation.briefing_due = hook.event.source or "startup"
    return Answer()


def give_briefing(hook: HookContext, source: str) -> Answer:
    """Give the agent the briefing, and the user any warning that memories have stopped applying."""
    reply, briefing = BudgetedText(hook.room), current_briefing(hook)
    hook.conversation.briefing_due = ""
    file_changes = hook.ask(partial(file_notices.tell, to_user=True)) or []
    briefing = (
        replace(briefing, warnings=[*briefing.warnings, *file_changes])
        if hook.settings.briefing
        else briefing
    )
    keep = _HANDOFF_ROOM if briefing.handoff else _NOTICES_ROOM if briefing.notices else 0
    reply.add_rules(briefing.rules, keep=keep + warning_room(briefing))
    # Rules may take all the room. The rest gets what the usual budget leaves.
    spare = max(reply.room - max(_USUAL_ROOM - size(reply.text), _HANDOFF_ROOM), 0)
    reply.room -= spare
    add_rest(briefing, reply, hook.now)
    reply.room += spare
    if source not in ("resume", "fork"):
        quote_past.add_last_conversation(hook, reply, briefing.handoff)
    warnings = (
        briefing.warnings if hook.settings.briefing else [*(hook.ask(warnings_for) or []), *file_changes]
    )
    if hook.ask(_must_tell_of_past):
        warnings = [*warnings, _PAST_EXISTS]
        if not hook.event.client.abilities.shows_notices:
            reply.add(f"For the user: {_PAST_EXISTS}")
    return Answer(hook.show(reply), notice="\n".join(f"{BANNER} {warning}" for warning in warnings))


def with_what_is_due(hook: HookContext, handle: Callable[[HookContext], Answer]) -> Answer:
    """The handler's answer, after a briefing that is still due and the notices that were lost.

    The text of a lost answer is not kept. It is worked out anew from what is stored by now.
    """
    event, state = hook.event, hook.conversation
    if event.moment not in ("prompt", "after_tool"):
        return handle(hook)
    briefing, notices = Answer(), list[str]()
    if event.moment == "prompt" and _has_moved(hook) and not hook.is_compacted:
        state.briefing_due = "startup"
    is_sure_to_arrive = not (event.may_be_dropped or event.agent)
    if is_sure_to_arrive:
        notices, state.lost_notices = state.lost_notices, []
    if state.briefing_due and (is_sure_to_arrive or event.moment == "prompt") and not hook.is_compacted:
        briefing = give_briefing(hook, state.briefing_due)
        _is_first_here(hook)
    else:
        briefing = _in_place_of_start(hook)
    # A client that is always briefed with the first prompt takes both at their full size.
    if briefing.text and (event.client.abilities.briefs_at_start or event.moment != "prompt"):
        hook.room_taken = size(briefing.text) + 1
    answer = handle(hook)
    notices += [*briefing.notice.splitlines(), *answer.notice.splitlines()]
    return Answer(
        "\n".join(filter(None, [briefing.text, answer.text])), notice="\n".join(dict.fromkeys(notices))
    )


def while_paused(event: Event, pause: Pause) -> Answer:
    """All that a paused project's hooks say: at each start, that it is paused."""
    if event.moment != "start":
        return Answer()
    text = f"{BANNER} {pause}"
    return Answer(notice=text) if event.client.abilities.shows_notices else Answer(text)


def _must_tell_of_past(core: Core) -> bool:
    """Whether this is the one time to tell the owner of an older store that the past exists."""
    if not switch.is_undecided(core.settings):
        return False
    with core.read() as tx, suppress(OSError, BadFile):
        return bool(tx.meta.get(PREDATES_THE_PAST)) and switch.mark_user_told(core.settings)
    return False


def for_subagent(hook: HookContext) -> Answer:
    """Give a subagent the pinned rules, and what was learned for every conversation."""
    _is_first_here(hook)
    hook.sort_rules()
    return _subagents_rules(hook, begin_context(hook))


def _subagents_rules(hook: HookContext, reply: BudgetedText) -> Answer:
    if hook.settings.briefing:
        reply.add_rules(hook.pinned)
        add_learned(reply, hook.ask(lambda core: always_shown(core, hook.muted)) or [])
    return Answer(hook.show(reply))


def note_loaded(hook: HookContext) -> Answer:
    """Note that the client loaded a rule file, so that its rules are not shown a second time."""
    loaded = hook.conversation.loaded
    loaded += [path for path in map(hook.relative, hook.event.reads) if path and path not in loaded]
    return Answer()
