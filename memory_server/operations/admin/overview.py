"""How things stand in a folder. Looking creates no store, and records no project."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from memory_server.app import App
from memory_server.clients.install import registrations
from memory_server.errors import BadFile, GitFailed, StoreError
from memory_server.operations.admin import reviewing
from memory_server.operations.caller import Caller
from memory_server.operations.past import distilling, episodes
from memory_server.operations.past.learning import count_unembedded
from memory_server.operations.past.pausing import current_pause
from memory_server.past import history, switch
from memory_server.past.pauses import Pause
from memory_server.transfer.discover import has_rule_file


@dataclass
class Overview:
    #: The checkout's root. None outside a project.
    folder: Path | None
    #: By the name of each client that is set up, whether it has the hooks.
    clients: dict[str, bool] = field(default_factory=dict)
    #: The active memories by kind, the global ones too.
    kinds: Counter[str] = field(default_factory=Counter)
    pinned: int = 0
    guards: int = 0
    past_is_on: bool = False
    past_is_undecided: bool = False
    episodes: int = 0
    #: The turns that are so far found by keyword only.
    unembedded: int = 0
    has_learned: bool = False
    #: The state of distilling, why judges failed, and how many finished conversations wait for it.
    distilling: str = ""
    distill_failures: list[str] = field(default_factory=list)
    undistilled: int = 0
    given_up: int = 0
    #: The items in the review queue.
    waiting: int = 0
    #: Whether the folder has a rule file that `import` would read.
    has_rule_file: bool = False
    pause: Pause | None = None
    #: Why the rest could not be read.
    fault: str | None = None


def overview(app: App) -> Overview:
    """The state of the project around the working folder, or outside one of what holds everywhere."""
    checkout = app.checkout()
    found = Overview(checkout.root if checkout else None)
    for each in registrations(found.folder):
        found.clients[each.client.name] = bool(each.hooks) or found.clients.get(each.client.name, False)
    caller = Caller(app, checkout, "cli", dry_run=True)
    try:
        found.has_rule_file = bool(checkout and has_rule_file(checkout.root))
        found.past_is_on = switch.is_on(app.settings)
        found.past_is_undecided = switch.is_undecided(app.settings)
        found.distilling, found.distill_failures = distilling.status(app)
        if app.store.database.exists():
            _count(caller, found)
        found.pause = current_pause(caller)
    except (StoreError, BadFile, GitFailed) as error:
        found.fault = str(error)
    return found


def _count(caller: Caller, found: Overview) -> None:
    core = caller.core
    with core.read() as tx:
        for status, kind, count in tx.memories.tally(core.spaces):
            if status == "active":
                found.kinds[kind] += count
        rules = core.live(tx.memories.pinned_or_guarding(core.spaces))
    found.pinned, found.guards = sum(m.pinned for m in rules), sum(m.guards for m in rules)
    found.waiting = len(reviewing.queue(caller))
    if core.project:
        found.episodes = episodes.list_episodes(caller, limit=1)[1]
        found.unembedded = count_unembedded(caller) if found.episodes else 0
        found.undistilled, found.given_up = distilling.count_waiting(caller)
        # Without git, a `learn` that found nothing leaves no trace, and would be advised for ever.
        has_git = bool(core.checkout and core.checkout.git_dir)
        found.has_learned = bool(found.episodes) or not has_git or history.was_read_whole(core)
