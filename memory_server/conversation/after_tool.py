"""After a tool has run or failed."""

import os
import re

from memory_server.clients.events import Answer
from memory_server.conversation import compaction, reminders
from memory_server.conversation.hook_context import MARK_USED_SECONDS, HookContext
from memory_server.conversation.state import LOOP
from memory_server.memories.fading import mark_used
from memory_server.render.budget import BudgetedText
from memory_server.render.entries import shortened
from memory_server.search import relevant
from memory_server.text.excerpt import redacted_ends, redacted_start
from memory_server.text.signature import Signature, signature

_ON_READ = 5
_MAX_WRITES_NOTED, _COMMAND_WIDTH = 20, 300
#: In bytes: the reply, one memory about a file, all such memories beside the rules, and one known failure.
_ROOM, _MEMORY_ROOM, _MEMORIES_ROOM, _FAILURE_ROOM = 7000, 500, 2800, 1500
#: How much is read from each end of a long output.
_HEAD, _TAIL = 10_000, 50_000
# These print what files hold, so an error in their output is not theirs, and exit 1 may just mean "no match".
_READERS = {
    "cat",
    "grep",
    "rg",
    "head",
    "tail",
    "less",
    "git",
    "gh",
    "echo",
    "sed",
    "awk",
    "ls",
    "find",
    "diff",
}
_READERS |= {"cd", "wc", "sort", "tee", "true", "test", "which", "jq", "memserver"}
_PLAINLY_FAILED = re.compile(
    r"^(?:Traceback \(|FAILED |FAIL\b|npm (?:ERR!|error)|error(?:\[\w+\])?: |[\w.]{0,80}(?:Error|Exception): |\*\* \("
    r"|\S{1,200}: error\b)"
    r"|\b[1-9]\d{0,5} (?:failed|failures?)\b",
    re.MULTILINE,
)
_WHOLE_RULE = re.compile(r"\[([\w.-]{4,64})\](?![^\n]{0,120}too long)")


def follow_up(hook: HookContext) -> Answer:
    """Note what the call did, and say what is remembered about its file or its error."""
    event, reply = hook.event, BudgetedText(min(_ROOM, hook.room))
    if event.call:
        hook.conversation.finished.append(event.call)
    if not event.failed:
        for change in hook.writes[:_MAX_WRITES_NOTED]:
            if not os.path.isabs(change.path):
                hook.conversation.edited(change)
    if hook.conversation.restore_pending:
        return compaction.after_compaction(hook)
    if event.command:
        _command(hook, reply)
    elif event.tool in ("remember", "recall", "briefing", "check"):
        reply.shown += _WHOLE_RULE.findall(event.text[: _HEAD + _TAIL])
    elif hook.settings.recall_on_read and not event.failed and (path := hook.relative(event.read)):
        _about(hook, reply, path)
    hook.view.calls += 1
    reply.lines += filter(None, [reminders.reminder(hook)])
    return Answer(hook.show(reply))


def _about(hook: HookContext, reply: BudgetedText, path: str) -> None:
    found = hook.unseen(hook.ask(lambda core: relevant.about_file(core, path)))
    rules, others = [m for m in found if m.kind == "constraint"], [m for m in found if m.kind != "constraint"]
    reply.add_rules(rules, keep=_MEMORIES_ROOM if others else 0, title="Rules for this file:")
    reply.section(
        "Remembered about this file:", (shortened(m, hook.now, _MEMORY_ROOM) for m in others[:_ON_READ])
    )
    if len(others) > _ON_READ:
        reply.add(f"{len(others) - _ON_READ} more: `recall` with this path.")
    reply.shown += [memory.id for memory in others]


def _signature(output: str) -> Signature:
    """Of the redacted output, which is the form that remembered errors have."""
    return signature(redacted_ends(output, _HEAD, _TAIL))


def _command(hook: HookContext, reply: BudgetedText) -> None:
    event, settings = hook.event, hook.settings
    only_reads = all(call.program in _READERS or "logs" in call.words[1:3] for call in hook.calls)
    # `failing | tail` exits with 0.
    hidden = len(hook.calls) > 1 and not only_reads
    if hidden and not (
        event.failed or _PLAINLY_FAILED.search(event.text[:_HEAD] + event.text[_HEAD:][-_TAIL:])
    ):
        hidden = bool(hook.conversation.failures) and _signature(event.text).key in hook.conversation.failures
    if not (event.failed or hidden):
        if (ended := hook.conversation.passed(event.command)) and settings.failure_loops:
            reply.add(
                f"`{ended.command}` passes after {ended.count} failures with: {ended.headline}\n"
                "`remember` with kind failure, the error and the fix would spare the next search."
            )
        return
    seen = _signature(event.text)
    if not seen.lines:
        if only_reads:
            return
        seen = signature(f"`{redacted_start(event.command, _COMMAND_WIDTH)}` failed without a message")
    failure = hook.conversation.failed(event.command, seen)
    # A file that was not there when looked for is no open error.
    failure.open = not all(call.program in _READERS - {"git", "gh"} for call in hook.calls)
    if settings.failure_fixes and (known := hook.ask(lambda core: relevant.known_failures(core, seen))):
        if failure.count <= LOOP or hook.unseen(known):
            reply.section(
                "This error is known:", (shortened(memory, hook.now, _FAILURE_ROOM) for memory in known)
            )
            reply.shown += [memory.id for memory in known]
            hook.ask(lambda core: mark_used(core, reply.shown, wait=MARK_USED_SECONDS))
    if settings.failure_loops and failure.count == LOOP:
        tried = "; ".join(failure.tried) or "nothing"
        reply.add(f"This is the third identical failure: {failure.headline}\nTried in between: {tried}.")
