"""Compaction: what the summariser is told before it, and what returns to the agent after it."""

from dataclasses import replace

from memory_server.clients.protocol import Answer
from memory_server.conversation import edited_files, start
from memory_server.conversation.failures import Failure
from memory_server.conversation.hook_context import HookContext
from memory_server.conversation.quote_words import accepted_plan, quotations_within, user_turns
from memory_server.memory import BANNER, digest, size
from memory_server.render.briefing import add_learned, add_rest
from memory_server.render.budget import BudgetedText
from memory_server.store.conversations import Record
from memory_server.text.escape import clip, indented, one_line, plural, visible
from memory_server.text.secrets.redact import redacted_start

_MAX_SUMMARY = 200_000
_MAX_ERRORS, _MAX_POINTERS, _PATH_WIDTH = 5, 5, 200
_MINUTES_IN = {"day": 24 * 60, "hour": 60, "minute": 1}
_PLAN_TITLE = "The plan that the user accepted. The agent wrote it:"
# All rooms are in bytes.
_MIN_PLAN_ROOM, _MAX_PLAN_ROOM = 300, 4000
#: For a plan's line breaks, and the mark that shows it was cut.
_PLAN_MARKS_ROOM = 10
#: For the title above the user's words, and for what they get beyond a third of the reply.
_WORDS_TITLE_ROOM, _WORDS_EXTRA_ROOM = 120, 200
#: For the titles above the errors and the files, and for those two lists together.
_WORK_TITLES_ROOM, _MAX_WORK_ROOM = 200, 2200
#: What the user's words and the plan leave for a handoff, and what the list of files leaves for it.
_HANDOFF_ROOM, _MIN_HANDOFF_ROOM = 1000, 800
#: For the line that counts the files left out.
_COUNT_ROOM = 40
_FOR_THE_SUMMARISER = """\
In the summary, keep these word for word, because a paraphrase loses what they turn on:
- each rule or constraint from the user, with every exception and qualification, and any later change to it
- each decision, with its reason and the alternatives that were rejected
- each unresolved error, with its exact message and the command that gave it
- the signatures of functions and types that were added or changed
- the files that were touched
- each approach that failed, and why"""


def before_compaction(hook: HookContext) -> Answer:
    """Tell the summariser what to keep. If no event follows compaction, note that a restore is due."""
    abilities = hook.event.client.abilities
    if not hook.event.agent:
        hook.conversation.compacted_at = hook.now.timestamp()
    if abilities.restores_at != "event":
        (hook.view if hook.event.agent else hook.conversation).restore_pending = True
    instruct = abilities.instructs_summariser and hook.settings.compaction_notes
    return Answer(_FOR_THE_SUMMARISER if instruct else "")


def is_due_at_step(hook: HookContext) -> bool:
    """Whether to restore the context with this event. Where the client may drop the answer, it is tried only once."""
    if not (hook.is_compacted and hook.event.client.abilities.restores_at != "request"):
        return False
    attempt = f"restore {hook.conversation.compacted_at}"
    return not hook.event.may_be_dropped or hook.conversation.first_time(attempt)


def before_request(hook: HookContext) -> Answer:
    """Restore a compacted context in a request to the model. The event's text is the summary, if it is shown."""
    summary = digest(hook.event.text) if hook.event.text else ""
    if not (hook.is_compacted or hook.view.restored_rules or summary):
        return Answer()
    rules = digest(sorted([memory.id, memory.text, memory.why or ""] for memory in hook.pinned))
    is_current = not hook.is_compacted and (summary, rules) == (hook.view.summary, hook.view.restored_rules)
    if is_current and (earlier := _last_restore(hook)):
        return Answer(earlier, is_on_record=True)
    if summary and summary != hook.view.summary:
        hook.conversation.compacted_at = hook.now.timestamp()
        keep_summary(hook)
    answer = after_compaction(hook)
    hook.view.restored_rules, hook.view.summary = rules, summary
    return answer


def _last_restore(hook: HookContext) -> str:
    """The latest restore, repeated unchanged so that the model's cache holds. It is read from the records, which a purge cleans."""
    records = hook.recording.records() if hook.recording else []
    texts = [
        each.text for each in records if (each.kind, each.occasion) == ("injection", hook.event.occasion)
    ]
    return texts[-1].removeprefix(f"{BANNER} ") if texts else ""


def after_compaction(hook: HookContext) -> Answer:
    """Give back, in this order: the rules, the user's words, what was learned, the plan, errors, edited files, the handoff."""
    if hook.event.agent:
        return start.for_subagent(hook)
    reply, briefing = start.begin_context(hook), start.current_briefing(hook)
    hook.conversation.restore_pending = hook.event.may_be_dropped
    hook.conversation.briefing_due = ""
    records = _records(hook)
    prompts, leads = user_turns(records)
    plan = accepted_plan(records)
    errors, files = _working_state(hook)

    # Each part leaves room for those that follow it.
    words_room = _room_for_words([*prompts, *leads.values()], hook.room) if prompts else 0
    work_room = min(sum(size(line) + 1 for line in errors + files) + _WORK_TITLES_ROOM, _MAX_WORK_ROOM)
    closing_room = work_room + (_HANDOFF_ROOM if briefing.handoff else 0)
    plan_room = 2 * _MIN_PLAN_ROOM if plan else 0

    reply.add_rules(briefing.rules, keep=words_room)
    hook.roles["restored"] += reply.shown
    if prompts:
        spare = reply.room - closing_room - plan_room
        _add_words(reply, prompts, leads, room=max(spare, min(words_room, reply.room)))
    add_learned(reply, briefing.learned, keep=work_room)
    _add_plan(reply, plan, keep=closing_room)
    reply.section("Errors still open:", map(visible, errors))
    _add_files(reply, files, keep=_MIN_HANDOFF_ROOM if briefing.handoff else 0)
    add_rest(replace(briefing, pointers=briefing.pointers[:_MAX_POINTERS], learned=[]), reply, hook.now)
    return Answer(hook.show(reply))


def keep_summary(hook: HookContext) -> Answer:
    """Record the summary that replaced the context."""
    if hook.settings.keep_summaries and not hook.conversation.has_gap:
        hook.record("summary", redacted_start(hook.event.text, _MAX_SUMMARY))
    return Answer()


def _records(hook: HookContext) -> list[Record]:
    if not (hook.recording and hook.settings.user_words):
        return []
    records = hook.recording.records()
    # A prompt that is being submitted reaches the agent by itself.
    while hook.event.moment == "prompt" and records and records[-1].occasion == "prompt":
        if records[-1].text not in hook.event.text:
            break
        records.pop()
    return records


def _add_plan(reply: BudgetedText, plan: str, keep: int) -> None:
    """As much of the plan as the room allows, leaving `keep` bytes."""
    room = min(reply.room - keep - size(_PLAN_TITLE) - _PLAN_MARKS_ROOM, _MAX_PLAN_ROOM)
    if plan and room >= _MIN_PLAN_ROOM:
        text = "  " + indented(plan)
        reply.add(_PLAN_TITLE, text if size(text) <= room else clip(text, room) + " …")


def _working_state(hook: HookContext) -> tuple[list[str], list[str]]:
    """A line for each open error, the latest first, and a line for each edited file."""
    if not hook.settings.working_state:
        return [], []
    state = hook.conversation
    errors = [
        f"- `{each.command}`: {each.headline}{_age(hook, each)}"
        for each in reversed(state.failures.values())
        if each.likely_open
    ]
    files = [
        f"- {one_line(path, _PATH_WIDTH)}" + (f": {', '.join(names)}" if names else "")
        for path, names in edited_files.still_on_disk(hook)
    ]
    return errors[:_MAX_ERRORS], files


def _age(hook: HookContext, failure: Failure) -> str:
    """How long ago the error last came, if that is known."""
    if not failure.at:
        return ""
    calls, minutes = hook.conversation.calls - failure.call, int(hook.now.timestamp() - failure.at) // 60
    spans = [plural(minutes // length, unit) for unit, length in _MINUTES_IN.items() if minutes >= length][:1]
    spans += [plural(calls, "tool call")] if calls else []
    return f" ({' and '.join(spans)} ago)" if spans else " (under a minute ago)"


def _room_for_words(texts: list[str], whole_room: int) -> int:
    """The room that is reserved for the user's words: what they need, up to about a third of the reply."""
    needed = sum(size(text) + len("  ") * text.count("\n") + len("> \n") for text in texts)
    return min(needed, whole_room // 3 + _WORDS_EXTRA_ROOM) + _WORDS_TITLE_ROOM


def _add_words(reply: BudgetedText, prompts: list[str], leads: dict[int, str], room: int) -> None:
    lines, whole = quotations_within(prompts, room - _WORDS_TITLE_ROOM, leads)
    which = "What the user typed" if whole else "The opening request and the rules that the user typed"
    reply.section(f"{which} in this conversation, verbatim, oldest first:", lines)


def _add_files(reply: BudgetedText, files: list[str], keep: int) -> None:
    added = reply.section("Files edited, with the definitions added:", reversed(files), _COUNT_ROOM + keep)
    if not all(added):
        reply.add(f"- and {added.count(False)} more")
