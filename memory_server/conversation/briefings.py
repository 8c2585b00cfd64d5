"""Filling a context that is new, was compacted, or has grown long."""

from dataclasses import replace

from memory_server.conversation.events import Answer
from memory_server.conversation.hook_context import ROOM, HookContext
from memory_server.conversation.state import View
from memory_server.conversation.user_words import accepted_plan, recollect, user_turns
from memory_server.memory import BYTES_PER_TOKEN, size
from memory_server.render.briefing import add_rest, warning_room
from memory_server.render.budget import BudgetedText
from memory_server.render.entries import rule
from memory_server.search.briefing import Briefing, brief, warnings_for
from memory_server.store.conversations import Record
from memory_server.text.escape import clip, indented, one_line, visible
from memory_server.text.excerpt import redacted_start
from memory_server.text.prompts import BANNER

_START_ROOM = 1500 * BYTES_PER_TOKEN
_REMINDER_ROOM = 400 * BYTES_PER_TOKEN - len(BANNER) - 1
_MAX_SUMMARY = 200_000
_PLAN_TITLE = "The plan that the user accepted. The agent wrote it:"
_MIN_PLAN_ROOM, _MAX_PLAN_ROOM = 300, 4000
_FOR_THE_SUMMARISER = """\
In the summary, keep these word for word, because a paraphrase loses what they turn on:
- each rule or constraint from the user, with every exception and qualification, and any later change to it
- each decision, with its reason and the alternatives that were rejected
- each unresolved error, with its exact message and the command that gave it
- the signatures of functions and types that were added or changed
- the files that were touched
- each approach that failed, and why"""


def _briefing(hook: HookContext) -> Briefing:
    if not hook.settings.briefing:
        return Briefing([])
    return hook.ask(lambda core: brief(core, skip=hook.loaded_by_client)) or Briefing(hook.pinned)


def _fresh(hook: HookContext) -> BudgetedText:
    if hook.event.source != "resume":
        hook.conversation.views[hook.event.agent] = View()
    return BudgetedText(ROOM)


def at_start(hook: HookContext) -> Answer:
    reply, briefing = _fresh(hook), _briefing(hook)
    keep = 1200 if briefing.handoff else 250 * bool(briefing.notices)
    reply.add_rules(briefing.rules, keep=keep + warning_room(briefing))
    # Rules may take all the room. The rest gets what the usual budget leaves.
    reply.room = min(reply.room, max(_START_ROOM - size(reply.text), 1200))
    add_rest(briefing, reply, hook.now)
    warnings = briefing.warnings if hook.settings.briefing else hook.ask(warnings_for) or []
    return Answer(hook.show(reply), notice="\n".join(f"{BANNER} {warning}" for warning in warnings))


def for_subagent(hook: HookContext) -> Answer:
    reply = _fresh(hook)
    reply.add_rules(hook.pinned if hook.settings.briefing else [])
    return Answer(hook.show(reply))


def before_compaction(hook: HookContext) -> Answer:
    if hook.event.client == "cursor":
        hook.conversation.owed = True
        return Answer()
    return Answer(_FOR_THE_SUMMARISER if hook.settings.compaction_notes else "")


def _records(hook: HookContext) -> list[Record]:
    if not (hook.records_tx and hook.settings.user_words):
        return []
    records = hook.records_tx.records(hook.event.conversation)
    # A prompt that is being submitted reaches the agent by itself.
    while hook.event.moment == "prompt" and records and records[-1].occasion == "prompt":
        if records[-1].text not in hook.event.text:
            break
        records.pop()
    return records


def _add_plan(reply: BudgetedText, plan: str, keep: int) -> None:
    """As much of the plan as the room allows, leaving `keep` bytes."""
    room = min(reply.room - keep - size(_PLAN_TITLE) - 10, _MAX_PLAN_ROOM)
    if plan and room >= _MIN_PLAN_ROOM:
        text = "  " + indented(plan)
        reply.add(_PLAN_TITLE, text if size(text) <= room else clip(text, room) + " …")


def after_compaction(hook: HookContext) -> Answer:
    if hook.event.agent:
        return for_subagent(hook)
    reply, briefing, state = _fresh(hook), _briefing(hook), hook.conversation
    state.owed = False
    records = _records(hook)
    prompts, leads = user_turns(records)
    plan = accepted_plan(records)
    errors = [f"- `{f.command}`: {f.headline}" for f in reversed(state.failures.values()) if f.open][:5]
    files = [
        f"- {one_line(path, 200)}" + (f": {', '.join(names)}" if names else "")
        for path, names in state.files.items()
    ]
    if not hook.settings.working_state:
        errors = files = []

    quoted = sum(size(text) + 2 * text.count("\n") + 3 for text in (*prompts, *leads.values()))
    third = min(quoted, ROOM // 3 + 200) + 120
    reply.add_rules(briefing.rules, keep=third if prompts else 0)
    rest = min(sum(size(line) + 1 for line in errors + files) + 200, 2200) + 1000 * bool(briefing.handoff)
    if prompts:
        spare = reply.room - rest - 2 * _MIN_PLAN_ROOM * bool(plan)
        lines, whole = recollect(prompts, max(spare, min(third, reply.room)) - 120, leads)
        which = "What the user typed" if whole else "The opening request and the rules that the user typed"
        reply.section(f"{which} in this conversation, verbatim, oldest first:", lines)
    _add_plan(reply, plan, keep=rest)
    reply.section("Errors still open:", map(visible, errors))
    added = reply.section(
        "Files edited, with the definitions added:", reversed(files), 40 + 800 * bool(briefing.handoff)
    )
    if not all(added):
        reply.add(f"- and {added.count(False)} more")
    add_rest(replace(briefing, pointers=briefing.pointers[:5]), reply, hook.now)
    return Answer(hook.show(reply))


def keep_summary(hook: HookContext) -> Answer:
    if hook.settings.keep_summaries:
        hook.record("summary", redacted_start(hook.event.text, _MAX_SUMMARY))
    return Answer()


def note_loaded(hook: HookContext) -> Answer:
    if (path := hook.relative(hook.event.read)) and path not in hook.conversation.loaded:
        hook.conversation.loaded.append(path)
    return Answer()


def reminder(hook: HookContext) -> str:
    """The pinned rules again, when it is time. If they do not all fit, they take turns."""
    view, settings, rules = hook.view, hook.settings, hook.pinned
    due = 0 < settings.remind_prompts <= view.prompts or 0 < settings.remind_tool_calls <= view.calls
    if not (settings.reminders and due and rules):
        return ""
    view.prompts = view.calls = 0
    reply = BudgetedText(_REMINDER_ROOM, ["Rules still in force:"])
    reply.room -= len(reply.text)
    for memory in rules[view.turn % len(rules) :] + rules[: view.turn % len(rules)]:
        if size(text := rule(memory)) > _REMINDER_ROOM - 40:
            text = f"[{memory.id}] (too long to repeat here; recall it by id)"
        if not reply.add(text):
            break
        reply.shown += [memory.id] if text == rule(memory) else []
        view.turn += 1
    return hook.show(reply)
