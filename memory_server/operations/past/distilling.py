"""Distilling: on request, unasked once the user has said yes, or through the agent at hand."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from memory_server.app import App
from memory_server.core import Core, Progress, no_progress
from memory_server.distill import backlog, evidence, prompt, state
from memory_server.distill.judge import OWN_COMMAND, Judge
from memory_server.distill.run import Distiller, Report, first_batch
from memory_server.errors import InvalidInput, MemoryServerError
from memory_server.memory import BANNER, tokens
from memory_server.operations.caller import Caller
from memory_server.operations.past.episodes import why_empty
from memory_server.operations.past.pausing import agents_pause, current_pause
from memory_server.past import learning, switch
from memory_server.past.browsing import project_filter
from memory_server.settings import Settings, usable_settings
from memory_server.system import environment
from memory_server.system.fault_log import log_fault
from memory_server.system.files import private_folder
from memory_server.text.escape import plural
from memory_server.text.times import minute

#: The tokens of digests on one page of the prompt `learn`.
_PAGE_TOKENS = 4000
#: A run that nobody asked for waits so long for another project's run.
_QUEUE_SECONDS = 600
_RETRY_SECONDS = 0.5
_COMMAND_IS_MISSING = (
    "Nothing is distilled unasked, because you said yes with a `distill_command`, and none is set here. Put it in "
    "config.toml, or run `memserver install --distill` to let each conversation's own agent be the judge."
)


def _lock(settings: Settings, name: str = "distill") -> FileLock:
    return FileLock(private_folder(settings.home) / f"{name}.lock")


@contextmanager
def _alone_among_machines(core: Core, tell: Callable[[str], None] | None = None) -> Iterator[bool]:
    """Whether no other machine that shares the past is distilling this project. With `tell`, wait until none is."""
    if not core.settings.past_in_database:
        yield True
        return
    has_told = False
    while True:
        with core.past.database.lease(f"distill {core.project}") as ours:
            if ours or not tell:
                yield ours
                return
        if not has_told:
            tell("Waiting for a run of distill on another machine to finish.")
            has_told = True
        time.sleep(_RETRY_SECONDS)


def distill(
    caller: Caller, tell: Callable[[str], None], progress: Progress = no_progress, *, retry: bool = False
) -> Report:
    """Distil the project's finished conversations that are new or have grown. `tell` gets lines for the user."""
    core = caller.core
    core.require_project()
    if core.past.is_in_use() and not (caller.dry_run or current_pause(caller)):
        learning.catch_up(core)
    if not _has_conversations(core):
        raise InvalidInput("There is no conversation to distil. Run `memserver learn` first.")
    if caller.dry_run:
        return Distiller(core, unasked=False, retry=retry).run(progress)
    lock = _lock(core.settings)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        tell("Waiting for another run of distill to finish.")
        lock.acquire()
    try:
        with _alone_among_machines(core, tell):
            distiller = Distiller(core, unasked=False, retry=retry)
            if judges := distiller.judges():
                waiting = plural(distiller.report.waiting, "conversation")
                tell(f"Sending digests of {waiting} to {', '.join(judges)}.")
            return distiller.run(progress)
    finally:
        lock.release()


def _has_conversations(core: Core) -> bool:
    if not core.past.is_in_use():
        return False
    with core.past.read() as tx:
        return bool(tx.episodes.find(project_filter(core, kinds=["conversation"]), 1))


def _is_wanted(caller: Caller) -> bool:
    """Whether a background run may go on. The settings are read again, so that turning it off takes effect at once."""
    settings = usable_settings(environment.variables(), home=caller.app.settings.home)[0]
    is_on = state.is_on(settings) and switch.is_on(settings)
    return bool(caller.checkout) and is_on and not current_pause(caller)


def distill_unasked(caller: Caller) -> None:
    """Distil in the engine's background. At most one run for each project waits for its turn."""
    if not _is_wanted(caller):
        return
    core = caller.core
    waiting, running = _lock(core.settings, f"distill-{core.project}"), _lock(core.settings)
    try:
        with waiting.acquire(blocking=False):
            running.acquire(timeout=_QUEUE_SECONDS)
    except Timeout:
        return
    try:
        # Consent through the setting `distill` bypasses `install`, so note here that it was given for a command.
        if core.settings.distill_command and not state.last_saved(core.settings).on:
            with state.changing(core.settings, core.clock().timestamp()) as saved:
                saved.for_command = True
        caller.app.move_past_in(core)
        learning.catch_up(core)
        with _alone_among_machines(core) as alone:
            if alone:
                Distiller(core, unasked=True).run(no_progress, lambda: _is_wanted(caller))
    except MemoryServerError as error:  # Nobody is there to be told.
        log_fault(core.settings.home, f"distill: {error}")
    finally:
        running.release()


def is_due(caller: Caller) -> bool:
    """Whether a conversation has lain idle, and is to be distilled unasked."""
    return _is_wanted(caller) and Distiller(caller.core, unasked=True).has_work()


def is_undecided(settings: Settings) -> bool:
    """Whether the user has yet to say if it may run by itself. Without the past there is nothing to decide."""
    return settings.distill is None and state.last_saved(settings).on is None and switch.is_on(settings)


def what_is_sent(settings: Settings) -> str:
    """What the user must know before they say yes."""
    own_agent = "the agent and provider that held it, under your own login and on its quota"
    whom = Judge.of(None, settings).name if settings.distill_command else own_agent
    return (
        "Distilling turns finished conversations into a few memories. A redacted digest of each (your words, the "
        f"agent's closing messages, its commands and their errors) goes, with related memories, to {whom}. "
        f"That is about 2,000 tokens for a conversation, and at most {settings.distill_daily_tokens:,} a day."
    )


def choose(app: App, wanted: bool | None) -> str:
    """For `install`: record the user's answer, if they gave one, and say what holds now."""
    settings = app.settings
    if wanted is not None:
        with state.changing(settings, app.clock().timestamp()) as saved:
            saved.on, saved.for_command = wanted, bool(settings.distill_command)
    if settings.distill is not None and wanted not in (None, settings.distill):
        return f"Warning: distilling stays {'on' if settings.distill else 'off'}, because the setting `distill` says so."
    if state.has_yes(settings) and not state.is_on(settings):
        return _COMMAND_IS_MISSING
    if not state.is_on(settings):
        return "Distilling is off. `memserver install --distill` turns it on, and `memserver distill` runs it once."
    return "Distilling is on in every project that has a past. `--no-distill` turns it off."


def status(app: App) -> tuple[str, list[str]]:
    """A line on whether it is on, when it last ran and what it spent; and a line for each thing that stops it."""
    settings, now = app.settings, app.clock().timestamp()
    saved, parts = state.last_saved(settings), ["on" if state.is_on(settings) else "off"]
    if saved.calls:
        parts.append(f"last ran {minute(saved.calls[-1].at)}; {saved.sent_today(now):,} tokens sent today")
    if state.is_on(settings):
        unasked = saved.sent_today(now, only_unasked=True)
        parts.append(f"{unasked:,} of the daily {settings.distill_daily_tokens:,} used unasked")
    return "; ".join(parts), [*_obstacles(settings), *_failures(settings, saved, now)]


def _obstacles(settings: Settings) -> Iterator[str]:
    if state.is_damaged(settings):
        yield f"{settings.home / state.FILE} is damaged. `memserver install --distill` or `--no-distill` writes it anew."
    if not state.is_on(settings):
        if state.has_yes(settings):
            yield _COMMAND_IS_MISSING
        return
    if settings.distill_command and (obstacle := Judge.of(None, settings).obstacle()):
        yield obstacle
    if 0 < settings.distill_daily_tokens <= tokens(prompt.for_judge([], [], [])):
        yield "`distill_daily_tokens` is less than the smallest prompt, so nothing is sent unasked. Raise it."


def _failures(settings: Settings, saved: state.State, now: float) -> Iterator[str]:
    """A line for the last failure of each judge that is in use."""
    own = Judge.of(None, settings).name if settings.distill_command else None
    for judge, failure in saved.failures.items():
        if judge == own or not (own or judge.endswith(OWN_COMMAND)):
            until = state.is_on(settings) and saved.rests_until(judge, now)
            step = f"It is tried again after {minute(until)}, or now by" if until else "To try again, run"
            yield f"Failed {minute(failure.at)}: {failure.cause} ({step} `memserver distill`.)"


def count_waiting(caller: Caller) -> tuple[int, int]:
    """How many of the project's finished conversations are still to be distilled, and how many were given up."""
    found = backlog.backlog(caller.core)
    return len(found.judges), len(found.given_up)


def next_page(caller: Caller, page: str) -> str:
    """The text of the prompt `learn`. What it holds counts as handed out; the `page` "again" gives it once more."""
    page = page.strip().lower()
    if page not in ("", "again", "next") and not page.isdigit():
        raise InvalidInput("Leave `page` out for the next page, or give `again` for the last one.")
    nothing = f"{BANNER} There is nothing to read. {{}} Tell me so."
    if obstacle := agents_pause(caller) or why_empty(caller):
        return nothing.format(obstacle)
    core = caller.core
    if page == "again":
        backlog.take_back_page(core)
    waiting = backlog.backlog(core, backlog.AGENT).digests
    if not (digests := first_batch(waiting, _PAGE_TOKENS)):
        return nothing.format("Every finished conversation of this project has been read.")
    repeats, memories = evidence.Repeats(core).lines(digests), evidence.related_memories(core, digests)
    backlog.mark_page(core, digests)
    return prompt.for_agent(digests, repeats, memories, len(waiting) - len(digests))
