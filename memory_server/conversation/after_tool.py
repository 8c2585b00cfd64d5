"""After a tool has run or failed."""

import os
import re

from memory_server.conversation import briefings
from memory_server.conversation.events import Answer
from memory_server.conversation.hook_context import Scene
from memory_server.conversation.state import LOOP
from memory_server.render.entries import shortened
from memory_server.search import relevant
from memory_server.search.briefing import Page
from memory_server.search.recall import mark_used
from memory_server.text.excerpt import redacted_ends, redacted_start
from memory_server.text.signature import Signature, signature

_ON_READ = 5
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


def follow_up(scene: Scene) -> Answer:
    event, page = scene.event, Page(7000)
    if event.call:
        scene.conversation.finished.append(event.call)
    if not event.failed:
        for change in scene.writes[:20]:
            if not os.path.isabs(change.path):
                scene.conversation.edited(change)
    if scene.conversation.owed:
        return briefings.after_compaction(scene)
    if event.command:
        _command(scene, page)
    elif event.tool in ("remember", "recall", "briefing", "check"):
        page.shown += _WHOLE_RULE.findall(event.text[: _HEAD + _TAIL])
    elif scene.settings.recall_on_read and not event.failed and (path := scene.relative(event.read)):
        _about(scene, page, path)
    scene.view.calls += 1
    page.lines += filter(None, [briefings.reminder(scene)])
    return Answer(scene.show(page))


def _about(scene: Scene, page: Page, path: str) -> None:
    found = scene.unseen(scene.ask(lambda core: relevant.about_file(core, path)))
    rules, others = [m for m in found if m.kind == "constraint"], [m for m in found if m.kind != "constraint"]
    page.add_rules(rules, keep=2800 if others else 0, title="Rules for this file:")
    page.section("Remembered about this file:", (shortened(m, scene.now, 500) for m in others[:_ON_READ]))
    if len(others) > _ON_READ:
        page.add(f"{len(others) - _ON_READ} more: `recall` with this path.")
    page.shown += [memory.id for memory in others]


def _signature(output: str) -> Signature:
    """Of the redacted output, which is the form that remembered errors have."""
    return signature(redacted_ends(output, _HEAD, _TAIL))


def _command(scene: Scene, page: Page) -> None:
    event, settings = scene.event, scene.settings
    only_reads = all(call.program in _READERS or "logs" in call.words[1:3] for call in scene.calls)
    # `failing | tail` exits with 0.
    hidden = len(scene.calls) > 1 and not only_reads
    if hidden and not (
        event.failed or _PLAINLY_FAILED.search(event.text[:_HEAD] + event.text[_HEAD:][-_TAIL:])
    ):
        hidden = (
            bool(scene.conversation.failures) and _signature(event.text).key in scene.conversation.failures
        )
    if not (event.failed or hidden):
        if (ended := scene.conversation.passed(event.command)) and settings.failure_loops:
            page.add(
                f"`{ended.command}` passes after {ended.count} failures with: {ended.headline}\n"
                "`remember` with kind failure, the error and the fix would spare the next search."
            )
        return
    seen = _signature(event.text)
    if not seen.lines:
        if only_reads:
            return
        seen = signature(f"`{redacted_start(event.command, 300)}` failed without a message")
    failure = scene.conversation.failed(event.command, seen)
    # A file that was not there when looked for is no open error.
    failure.open = not all(call.program in _READERS - {"git", "gh"} for call in scene.calls)
    if settings.failure_fixes and (known := scene.ask(lambda core: relevant.known_failures(core, seen))):
        if failure.count <= LOOP or scene.unseen(known):
            page.section("This error is known:", (shortened(memory, scene.now, 1500) for memory in known))
            page.shown += [memory.id for memory in known]
            scene.ask(lambda core: mark_used(core, page.shown, wait=0.1))
    if settings.failure_loops and failure.count == LOOP:
        tried = "; ".join(failure.tried) or "nothing"
        page.add(f"This is the third identical failure: {failure.headline}\nTried in between: {tried}.")
