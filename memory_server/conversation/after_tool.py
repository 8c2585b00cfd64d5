"""After a tool has run or failed."""

import re

from memory_server.clients.background import UNNAMED, result_of
from memory_server.clients.protocol import Answer
from memory_server.conversation import (
    compaction,
    edited_files,
    feed_past,
    quote_past,
    reminders,
    tool_memories,
)
from memory_server.conversation.failures import Failure
from memory_server.conversation.hook_context import MARK_USED_SECONDS, HookContext
from memory_server.conversation.state import LOOP
from memory_server.guard.shell import purpose
from memory_server.guard.shell.parse import steps
from memory_server.guard.shell.purpose import HEAD, READERS, TAIL, plainly_failed
from memory_server.guard.shell.wrappers import inside
from memory_server.memories.fading import mark_used
from memory_server.memory import digest, new_id, size
from memory_server.past.fix_finder import FixFinder
from memory_server.past.fixes import SAME_ERROR, earlier_cure, stored_failures
from memory_server.past.turns import failure_text, kept_command, without_output
from memory_server.render.budget import BudgetedText
from memory_server.render.entries import shortened
from memory_server.render.past import excerpts_text
from memory_server.text.signature import Signature

#: In bytes: the reply, and one known failure.
_ROOM, _FAILURE_ROOM = 7000, 1500
_CURED_BEFORE = "An error like this came up in an earlier conversation. A dated record of what was run then:"
# Programs whose exit code 1 is as often an answer as a failure, even though some can change things.
_READERS = READERS | {"git", "gh"}
_OUR_TOOLS = ("remember", "recall", "briefing", "check", "forget", "handoff")
#: Matches the id of a memory that one of our tools has shown in full.
_WHOLE_RULE = re.compile(r"\[([\w.-]{4,64})\](?![^\n]{0,160}(?:too long|needs max_tokens|excerpt))")


def follow_up(hook: HookContext) -> Answer:
    """Note what the call did, and say what is remembered about its file or its error."""
    event, reply = hook.event, BudgetedText(min(_ROOM, hook.room))
    if event.call:
        hook.conversation.finished.append(event.call)
    if not event.agent:
        hook.conversation.called()
    if event.tool in _OUR_TOOLS and not event.names_other_server:
        hook.record("tool reply", f"The reply of `{event.tool}`.", size(event.text))
    if not event.failed:
        edited_files.after_edit(hook)
        if event.writes:
            FixFinder(hook.conversation.waiting).give_up()
    if event.task:
        hook.conversation.started(event.task, event.command, by_subagent=bool(event.agent))
        hook.conversation.background.pop(UNNAMED, None)
    elif event.command:
        _after_command(hook, reply)
    if compaction.is_due_at_step(hook):
        hook.roles.clear()  # The restore takes the place of the reply so far.
        return compaction.after_compaction(hook)
    if event.tool in ("remember", "recall", "briefing", "check"):
        reply.shown += _WHOLE_RULE.findall(event.text[: HEAD + TAIL])
    elif hook.settings.recall_on_read and not event.failed:
        for path in filter(None, map(hook.relative, event.reads)):
            tool_memories.add_for_file(hook, reply, path)
    if not event.failed:
        quote_past.add_for_files(
            hook, reply, [*filter(None, map(hook.relative, event.reads)), *hook.edited_paths]
        )
    tool_memories.add_for_command(hook, reply)
    hook.view.calls += 1
    reply.lines += filter(None, [reminders.reminder(hook)])
    reminders.add_newly_due(hook, reply)
    return Answer(hook.show(reply))


def note_endings(hook: HookContext) -> list[str]:
    """Take in the results of background commands that a prompt announces. Returns what the agent is told."""
    state, lines = hook.conversation, []
    for ending in hook.event.endings:
        task = state.background.pop(ending.task, None)
        if task is None or task.by_subagent or (failed := result_of(task.command, ending)) is None:
            continue
        fix = None
        if not failed:
            fix = FixFinder(state.waiting if hook.keeps_past else []).passed(task.command, "")
            lines += _end_of_loop(hook, state.passed(task.command, task.call))
        elif not state.still_fails(task.command, hook.now.timestamp()):
            state.failed(
                task.command, without_output(task.command, "in the background"), hook.now.timestamp()
            )
        feed_past.keep_result(hook, task.command, failed=failed, fix=fix)
    return lines


def _end_of_loop(hook: HookContext, ended: Failure | None) -> list[str]:
    if not (ended and hook.settings.failure_loops):
        return []
    return [
        f"`{ended.command}` passes after {ended.count} failures with: {ended.headline}\n"
        "`remember` with kind failure, the error and the fix would spare the next search."
    ]


def _after_command(hook: HookContext, reply: BudgetedText) -> None:
    """Note whether the command passed, and say what is known of its error."""
    event, settings = hook.event, hook.settings
    found = steps(event.command)
    only_reads = all(call.program in _READERS or "logs" in call.words[1:3] for call in found)
    # `failing | tail` exits with 0, so there the output decides.
    may_hide_failure, known = len(found) > 1 and not only_reads, hook.conversation.failures
    has_failed = event.failed or (
        may_hide_failure and (plainly_failed(event.text) or (bool(known) and hook.error.key in known))
    )
    finder = FixFinder(hook.conversation.waiting if hook.keeps_past and not event.agent else [])
    hook.fix = None if event.failed else finder.passed(event.command, event.text, lambda: hook.error)
    _note_what_followed_a_fix(hook, has_failed=has_failed)
    if not has_failed:
        for line in _end_of_loop(hook, hook.conversation.passed(event.command)):
            reply.add(line)
        return
    seen = hook.error
    if event.failed:
        finder.failed(event.command, seen)
    printed = seen
    if not seen.lines:
        if only_reads:
            return
        seen = without_output(event.command, "without a message")
    failure = hook.conversation.failed(event.command, seen, hook.now.timestamp(), hidden=not event.failed)
    # A subagent deals with its own errors, or reports them.
    failure.open = failure.open and not event.agent
    if settings.failure_fixes:
        _offer_fix(hook, reply, printed if printed.runners else seen)
    if settings.failure_loops and failure.count == LOOP:
        tried = "; ".join(failure.tried) or "nothing"
        reply.add(f"This is the third identical failure: {failure.headline}\nTried in between: {tried}.")


def _note_what_followed_a_fix(hook: HookContext, *, has_failed: bool) -> None:
    """Looking at a file, also through a wrapper, neither bears a fix out nor refutes it."""
    event, offered = hook.event, hook.conversation.offered_fixes
    if event.agent not in offered:
        return
    if not purpose.only_reads(call for call in hook.calls if not (call.words and any(inside(call)))):
        outcome = "failed" if has_failed else "passed"
        hook.record(outcome, kept_command(event.command), moment=offered.pop(event.agent))


def _offer_fix(hook: HookContext, reply: BudgetedText, seen: Signature) -> None:
    """Once for each error, show the stored failures that match it. If none has a fix for it, quote an earlier cure."""
    occasion = f"fix {digest(hook.event.agent, sorted(seen.forms))}"
    is_first = occasion not in hook.conversation.said
    with_command = tool_memories.about_command(hook)
    by_title = hook.ask(lambda core: stored_failures(core, seen)) or {}
    known = [memory for memories in by_title.values() for memory in memories]
    # One that came in the briefing is given again, since the error shows that it was not heeded.
    new = hook.unseen(known)
    passed_over = {*(m.id for m in with_command if tool_memories.came_with_command(hook, m)), *hook.muted}
    due = []
    for title, memories in by_title.items():
        wanted = [
            memory for memory in memories if memory in new or (is_first and memory.id not in passed_over)
        ]
        due += reply.add_memories(title, wanted, lambda m: shortened(m, hook.now, _FAILURE_ROOM))
    if due:
        hook.ask(lambda core: mark_used(core, reply.shown, wait=MARK_USED_SECONDS))
    offered = [memory.id for memory in due if memory.fix]
    if is_first and not any(memory.fix for memory in by_title.get(SAME_ERROR, ())):
        cure = hook.ask_past(lambda core: earlier_cure(core, seen, hook.event.conversation))
        if cure and not any(map(cure.is_told_by, [*with_command, *known])):
            if reply.add(excerpts_text(_CURED_BEFORE, [cure.excerpt])):
                offered.append(cure.excerpt.episode.id)
    if due or offered:
        hook.conversation.first_time(occasion)
    if offered:
        hook.roles["fixes"] += offered
        moment = hook.conversation.offered_fixes[hook.event.agent] = new_id()
        hook.record("call", failure_text(hook.event.command, hook.error), moment=moment)
