"""Stopping all recording, injecting and guarding for a while."""

from memory_server.operations.caller import Caller
from memory_server.past import pauses
from memory_server.past.pauses import Pause
from memory_server.projects.writers import writers_of
from memory_server.text.periods import read_duration


def pause(caller: Caller, *, everywhere: bool, duration: str | None) -> Pause:
    """Pause the caller's project, or all. It replaces a pause of the same reach that is running."""
    now, home = caller.now(), caller.app.settings.home
    end = (now + read_duration(duration)).timestamp() if duration is not None else None
    begun = Pause(None if everywhere else caller.core.require_project()[1].writer, now.timestamp(), end)
    pauses.end(home, [None] if everywhere else writers_of(caller.core), begun.start)
    pauses.begin(home, begun)
    return begun


def resume(caller: Caller, *, everywhere: bool) -> int:
    """End the pause of the caller's project, or every pause. Returns how many ended."""
    if not everywhere:
        caller.core.require_project()
    writers = None if everywhere else writers_of(caller.core)
    return pauses.end(caller.app.settings.home, writers, caller.now().timestamp())


def current_pause(caller: Caller) -> Pause | None:
    """The pause that the caller is in. The store is asked only while some other folder is paused."""
    home, now = (caller.settings or caller.app.settings).home, caller.now().timestamp()
    if not any(each.covers(now) for each in pauses.read_pauses(home)):
        return None
    own = [caller.checkout.writer] if caller.checkout else []
    return pauses.current(home, own, now) or pauses.current(home, writers_of(caller.core), now)
