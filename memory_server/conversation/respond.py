"""From an event to its answer."""

import logging
import os
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from memory_server.app import App
from memory_server.conversation import after_tool, before_tool, briefings, prompt, words
from memory_server.conversation.events import Answer, Event
from memory_server.conversation.hook_context import Scene
from memory_server.conversation.size_warning import size_warning
from memory_server.conversation.state import Conversation
from memory_server.core import Core
from memory_server.errors import StoreError, StoreUnreachable
from memory_server.memory import STORED_FIELDS, Memory, stamp
from memory_server.search import relevant
from memory_server.settings import Settings
from memory_server.system.checkout import Checkout
from memory_server.system.fault_log import describe
from memory_server.text.prompts import BANNER, worth_keeping
from memory_server.text.speakers import Passage, split_by_speaker

_STORE_SECONDS = 0.8
_WORDS_SECONDS = 0.9
_HANDLERS: dict[str, Callable[[Scene], Answer]] = {
    "start": briefings.at_start,
    "subagent": briefings.for_subagent,
    "before_compact": briefings.before_compaction,
    "after_compact": briefings.after_compaction,
    "summary": briefings.keep_summary,
    "loaded": briefings.note_loaded,
    "before_tool": before_tool.decide,
    "after_tool": after_tool.follow_up,
}
log = logging.getLogger(__name__)


def respond(app: App, settings: Settings, event: Event, *, alone: bool = False) -> Answer:
    """`alone` is for a hook's own process, which has no model loaded."""
    passages = _take_down(app, settings, event)
    if event.moment == "after_batch":
        return Answer()
    if alone and event.moment == "prompt" and settings.recall_on_prompt:
        app.embedder.start_if_cached()
    checkout = _checkout(app, settings, event)
    scene = Scene(
        event=event,
        settings=settings,
        now=app.clock(),
        checkout=checkout,
        core=None,
        rules=[],
        conversation=Conversation(),
    )
    outage = False
    try:
        scene.core, scene.rules = _consult(app, settings, checkout)
    except StoreError as error:
        log.warning("hook: %s", error)
        outage = isinstance(error, StoreUnreachable)
    # A search runs before the records are locked, since parallel hooks wait for that lock.
    handle = prompt.prepare(scene, passages, alone) if event.moment == "prompt" else _HANDLERS[event.moment]
    answer = None
    try:
        if event.conversation:
            with app.conversations.open(write=True, wait=0.5) as scene.ledger:
                answer = _recorded(scene, handle, outage)
    except StoreError as error:
        log.warning("hook: %s", error)
        scene.ledger = None
    if answer is None:
        answer = _signed(handle(scene))
    return answer


def _take_down(app: App, settings: Settings, event: Event) -> list[Passage]:
    """Record what was said, first of all: a hook that runs out of time later must not lose it."""
    if words.concerns_words(event):
        try:
            with app.conversations.open(write=True, wait=_WORDS_SECONDS) as ledger:
                return words.take_down(ledger, settings, event, app.clock())
        except StoreError as error:
            log.warning("hook: %s", error)
    return worth_keeping(split_by_speaker(event.text)) if event.moment == "prompt" else []


def _signed(answer: Answer) -> Answer:
    return replace(answer, text=f"{BANNER} {answer.text}") if answer.text else answer


def _recorded(scene: Scene, handle: Callable[[Scene], Answer], outage: bool) -> Answer:
    event, ledger = scene.event, scene.ledger
    assert ledger
    scene.conversation = Conversation.load(ledger.state(event.conversation))
    if scene.settings.database_url:
        place = scene.checkout.place if scene.checkout else ""
        if scene.core:
            ledger.set_last_known(place, [[getattr(m, n) for n in STORED_FIELDS] for m in scene.rules])
        elif outage:
            known = (
                Memory(**dict(zip(STORED_FIELDS, row, strict=False))) for row in ledger.last_known(place)
            )
            scene.rules = [memory for memory in known if not memory.expired(scene.now)]
    may_repeat = event.delivery and event.moment != "before_tool"
    if may_repeat and scene.conversation.delivered_again(event.delivery, scene.now):
        return Answer()
    answer = _signed(handle(scene))
    answer = replace(answer, notice=answer.notice or size_warning(scene))
    scene.record({"deny": "denial", "ask": "question", None: "injection"}[answer.decision], answer.text)
    project = scene.core.project if scene.core else None
    writer = scene.checkout.writer if scene.checkout else None
    ledger.save(
        event.conversation, project, event.client, stamp(scene.now), scene.conversation.dump(), writer
    )
    return answer


def _checkout(app: App, settings: Settings, event: Event) -> Checkout | None:
    folder = settings.project or event.folder
    project = app.checkout(folder, chosen=bool(settings.project)) if os.path.isdir(folder) else None
    if project and project.marks and event.cwd != project.root and os.path.isdir(event.cwd):
        # The agent may have moved into a worktree, from whose root its paths then count.
        if (here := app.checkout(event.cwd)) and here.marks[:1] == project.marks[:1]:
            return here
    return project


def _consult(app: App, settings: Settings, checkout: Checkout | None) -> tuple[Core, list[Memory]]:
    """On a thread, so that a store that hangs cannot hold the agent up."""
    if not app.store.engine.exists():
        raise StoreError(f"There is no store at {app.store.engine.location} yet. Run `memserver doctor`.")
    outcome: queue.SimpleQueue[tuple[Core, list[Memory]] | StoreError] = queue.SimpleQueue()

    def work() -> None:
        try:
            core = app.core(checkout, settings)
            outcome.put((core, relevant.standing(core)))
        except Exception as error:  # noqa: BLE001 - the thread's edge
            outcome.put(error if isinstance(error, StoreError) else StoreError(describe(error)))

    threading.Thread(target=work, daemon=True).start()
    for _ in range(4):
        used = time.process_time()
        try:
            result = outcome.get(timeout=_STORE_SECONDS)
        except queue.Empty:
            if time.process_time() - used < _STORE_SECONDS / 8:
                break  # Waiting, and not just slow.
            continue
        if isinstance(result, StoreError):
            raise result
        return result
    silent = StoreUnreachable if settings.database_url else StoreError
    raise silent(f"The store at {app.store.engine.location} is locked or did not answer in time.")
