"""Filling the past, and turning it on and off."""

import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from memory_server.app import App
from memory_server.clients import reading
from memory_server.clients.install import registrations
from memory_server.clients.transcript import ID_MARK, Transcript, Wanted
from memory_server.core import Core, Progress, no_progress
from memory_server.embedding import hub
from memory_server.errors import BadFile, InvalidInput, ModelUnavailable, StoreError
from memory_server.operations.caller import Caller
from memory_server.operations.past import distilling
from memory_server.operations.past.pausing import current_pause
from memory_server.past import fixes, history, learning, switch, vectors
from memory_server.past.browsing import project_filter
from memory_server.past.learning import Learner
from memory_server.past.learning_run import Learned
from memory_server.past.ownership import former_roots, with_worktrees
from memory_server.settings import Settings
from memory_server.store.database import LOCK_SECONDS
from memory_server.store.past import PastStore
from memory_server.store.schema import PAST
from memory_server.system import environment
from memory_server.text.escape import plural

_LEASE_SECONDS = 0.5
#: Is given the name of a stage, and shows its progress.
Stages = Callable[[str], AbstractContextManager[Progress]]


def _silently(stage: str) -> AbstractContextManager[Progress]:
    return nullcontext(no_progress)


def choose_past(app: App, wanted: bool | None) -> str:
    """For `install`: turn the past on or off, or by default on unless it was turned off. Says what is kept."""
    settings = app.settings
    # Hooks keep their records in this file even with the past off, and creating it would slow the first one.
    with suppress(StoreError), app.past.read():
        pass
    if wanted is not None or switch.is_undecided(settings):
        switch.choose(settings, wanted is not False, app.clock().timestamp())
    if settings.past is not None and wanted not in (None, settings.past):
        state = "on" if settings.past else "off"
        return f"Warning: the past stays {state}, because the setting `past` says so. Remove that setting."
    if not switch.is_on(settings):
        return "The past is off: no conversation is kept for a later one. `memserver learn` turns it on."
    learning.reading_since(app.past, app.clock().timestamp())
    steps = "`--no-past` turns it off, and `memserver learn` adds earlier work."
    return f"The past is on in every project: {_what_is_kept(settings)} {steps}"


def _what_is_kept(settings: Settings) -> str:
    """The end of a sentence that says what the past holds, and where."""
    words = "your words, accepted plans, " if settings.user_words else ""
    where = f"{settings.home / PAST.file}, and in its backups"
    if settings.past_in_database:
        where = "the PostgreSQL database, in tables that belong to your login"
    return (
        f"{words}the agent's closing messages, the commands that it ran, names of edited files and commit messages "
        f"are kept in {where}. Secrets are redacted where they are recognised."
    )


def what_stays(app: App) -> str:
    """For `uninstall`: what is still stored, and how to erase it."""
    if app.settings.past_in_database:
        return (
            "Memories, the past and conversation records stay in the database, and backups stay in "
            f"{app.settings.home}. `memserver purge --past` erases a project's past and records."
        )
    past = "the past, " if app.past.is_in_use() else ""
    return (
        f"Memories, {past}conversation records and backups stay in {app.settings.home}. `memserver purge --past` "
        "erases a project's past and records, and deleting that folder erases everything on this machine."
    )


def what_learning_keeps(caller: Caller) -> str:
    """What `learn` first says, unless the past is on already. Raises an error if nothing can be learned here."""
    settings = caller.core.settings
    caller.core.require_project()
    if settings.past is False:
        raise InvalidInput(
            f"The setting `past` is off. Remove it from {settings.home / 'config.toml'}, or unset MEMORY_SERVER_PAST."
        )
    if switch.was_turned_on(settings):
        return ""
    return f"{'Once the past is on,' if caller.dry_run else 'The past is on in every project:'} {_what_is_kept(settings)}"


def was_turned_off(caller: Caller) -> bool:
    """Whether the user chose to keep no past, which `learn` would reverse."""
    return not (switch.is_on(caller.core.settings) or switch.is_undecided(caller.core.settings))


def learn(
    caller: Caller,
    paths: Sequence[str | Path],
    stages: Stages = _silently,
    *,
    embeds_later: Callable[[], bool] = lambda: False,
) -> Learned:
    """Read these transcripts, or without any the project's own and its commits. Keywords first, then vectors.

    `embeds_later` is asked to have the engine do the embedding. If it does not, that is done here.
    """
    what_learning_keeps(caller)
    core, now = caller.core, caller.now().timestamp()
    if not caller.dry_run:
        switch.choose(core.settings, True, now)
        learning.reading_since(core.past, now)
    with ExitStack() as stack:
        if caller.dry_run and not core.past.exists():
            core = replace(core, past=PastStore(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
            stack.callback(core.past.close)
        learner = Learner(core)
        with stages("Reading conversations") as progress:
            learner.read_transcripts(_transcripts(core, paths, learner), progress, own_only=not paths)
        if not paths:
            with stages("Reading commits") as progress:
                history.read_whole(learner, progress)
    if not caller.dry_run:
        learner.report.promoted = [memory.id for memory in fixes.promote(core, wait=LOCK_SECONDS)]
        try:
            # A download is done here, where the user sees how it goes.
            left = count_unembedded(caller)
            if left and hub.local_folder(core.settings.model_name) and embeds_later():
                learner.report.unembedded = left
            else:
                with stages("Embedding (keywords work already)") as progress:
                    learner.report.embedded = embed(caller, progress)
        except ModelUnavailable as error:
            learner.report.notices.append(f"Found by keyword only for now. {error}")
        learner.report.unread = distilling.count_waiting(caller)[0]
    learner.report.notices += _install_advice(core)
    return learner.report


def embed(caller: Caller, progress: Progress = no_progress) -> int:
    """Embed the project's turns that lack vectors, and give their number. If another is doing so, wait for that."""
    core, total = caller.core, count_unembedded(caller)
    while left := count_unembedded(caller):
        with _lease(core) as ours:
            if ours:
                return total - left + vectors.fill(core, project_filter(core).spaces, progress)
        progress(max(total - left, 0), total)
        time.sleep(_LEASE_SECONDS)
    return total


def _lease(core: Core) -> AbstractContextManager[bool]:
    return core.past.database.lease(f"past-{core.require_project()[1].writer}")


def count_unembedded(caller: Caller) -> int:
    """How many of the project's turns can so far be found by keyword only."""
    with caller.core.past.read() as tx:
        return tx.index.count_unembedded(project_filter(caller.core).spaces)


def _install_advice(core: Core) -> list[str]:
    """What the user must still do for new conversations to be kept as they happen."""
    hooked = [each for each in registrations(core.require_project()[1].root) if each.has_hooks]
    if not hooked:
        return ["Run `memserver install`, so that new conversations are kept and the past is quoted."]
    outdated = dict.fromkeys(each.client.name for each in hooked if each.missing_events)
    return [
        f"Run `memserver install {name}` again: its hooks do not report all events yet." for name in outdated
    ]


def _transcripts(core: Core, paths: Sequence[str | Path], learner: Learner) -> list[Transcript]:
    complain = learner.report.errors.append
    if not paths:
        roots = (*with_worktrees(core.require_project()[1]), *former_roots(core))
        return reading.find(Wanted(tuple(dict.fromkeys(roots)), strays=True), complain)
    found = []
    for path in (Path(environment.expand_user(given)) for given in paths):
        files = reading.files_in(path) if os.path.isdir(path) else [path]
        if not files:
            complain(f"{path}: holds no .jsonl, .jsonl.gz or .jsonl.zst file. Name a folder of transcripts.")
        for file in files:
            try:
                found += _without_other_projects(file, learner)
            except BadFile as error:
                complain(str(error))
    return found


def _without_other_projects(file: Path, learner: Learner) -> list[Transcript]:
    """Whoever names a file that holds all projects' conversations does not mean to pool them."""
    held = reading.named(file)
    own = [t for t in held if not (t.shares_file and t.path == file and learner.is_of_another_project(t))]
    if len(own) < len(held):
        learner.report.notices.append(
            f"Left out {plural(len(held) - len(own), 'conversation')} of other projects. "
            f"To read one, name it as {file}{ID_MARK}ID."
        )
    return own


def keep_up(caller: Caller, *, reads: bool) -> list[str]:
    """In the engine's background: embed new turns, after it `reads` transcripts and commits. Gives any problems."""
    settings = caller.settings or caller.app.settings
    switch.notice_changes(settings, caller.now().timestamp())
    if not (caller.checkout and switch.is_on(settings)) or current_pause(caller):
        return []
    core = caller.core
    caller.app.move_past_in(core, wait=False)
    with _lease(core) as ours:
        if not ours:
            return []
        problems = learning.catch_up(core).errors if reads else []
        fixes.promote(core, wait=LOCK_SECONDS)
        vectors.fill(core, project_filter(core).spaces)
    return problems
