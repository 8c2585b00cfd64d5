"""What is tracked through one conversation: what each agent was shown, what failed, what was edited."""

import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Self

from memory_server.conversation.failures import Failure
from memory_server.conversation.jobs import Job, counts_no_failure, failed_jobs, jobs_in, mentioned_in
from memory_server.guard.allowances import ROUTED_SECONDS
from memory_server.guard.shell.parse import steps
from memory_server.guard.shell.purpose import only_reads
from memory_server.guard.shell.writes import Write
from memory_server.past.fix_finder import Waiting
from memory_server.text.definitions import definitions
from memory_server.text.escape import one_line
from memory_server.text.secrets.redact import redacted_start
from memory_server.text.signature import Signature

_MAX_ERRORS, _MAX_TRIED, _MAX_FILES, _MAX_NAMES, _MAX_AGENTS = 30, 10, 150, 25, 30
_MAX_FINISHED, _MAX_DELIVERIES, _MAX_UNDER_WAY = 60, 30, 20
#: In characters, how much is searched: of a path, and of a command.
_PATH_READ, _COMMAND_READ = 400, 2000
#: In characters, how much is kept: of a step that was tried, of an error's headline, and of a command.
_STEP_WIDTH, _HEADLINE_WIDTH, _COMMAND_WIDTH = 100, 240, 300
#: Without a route, an event's second delivery comes within this time. Later, the same prompt was typed again.
_UNROUTED_SECONDS = 5
#: This many identical failures are a loop.
LOOP = 3


@dataclass
class View:
    """One agent's context, since it last started or was compacted."""

    shown: list[str] = field(default_factory=list)
    prompts: int = 0
    calls: int = 0
    #: Which pinned rule opens the next reminder.
    turn: int = 0
    #: What was given in an answer that the client may have dropped.
    offered: list[str] = field(default_factory=list)
    #: What was in an answer that its hook did not print. The pinned rules among it come with the next event.
    lost: list[str] = field(default_factory=list)
    #: For a subagent: as `Conversation.restore_pending`.
    restore_pending: bool = False
    #: For a client that restores the context in each request: a digest of the pinned rules in the last restore.
    restored_rules: str = ""
    #: A digest of the summary that opens the context, if the client shows it.
    summary: str = ""
    #: The origins of the imported files that were only named, as too long to give.
    named_files: list[str] = field(default_factory=list)


@dataclass
class Task:
    """A command that runs in the background."""

    command: str
    #: The number of the tool call that started it.
    call: int
    by_subagent: bool = False


@dataclass
class Conversation:
    """The state that is saved between the events of one conversation."""

    views: dict[str, View] = field(default_factory=dict)
    #: By signature.
    failures: dict[str, Failure] = field(default_factory=dict)
    #: The failed commands whose cure may still come.
    waiting: list[Waiting] = field(default_factory=list)
    #: Each edited file, with the definitions added to it.
    files: dict[str, list[str]] = field(default_factory=dict)
    #: For each file that is about to be written whole, those of the written definitions that it holds already.
    overwritten: dict[str, list[str]] = field(default_factory=dict)
    #: The edited files that are dropped once they are missing. A tool may also write to a disk that we cannot see.
    on_disk: list[str] = field(default_factory=list)
    #: By the client's id, the commands whose result is yet to come.
    background: dict[str, Task] = field(default_factory=dict)
    #: How many tool calls the main agent has made.
    calls: int = 0
    #: Files that the client loaded as instructions.
    loaded: list[str] = field(default_factory=list)
    #: The keys that `first_time` has been given, for what is said or recorded only once.
    said: list[str] = field(default_factory=list)
    #: For each of the latest events: when it last arrived, and how often by each route.
    arrivals: dict[str, tuple[float, dict[str, int]]] = field(default_factory=dict)
    #: A compaction happened, and the client gave no chance to speak after it.
    restore_pending: bool = False
    #: Why the context started, if its briefing is yet to come.
    briefing_due: str = ""
    #: For a client in which the user can move it: the clone that it was in at its latest start or prompt.
    clone: str = ""
    #: The lines for the user that a hook did not print. They come with the next event.
    lost_notices: list[str] = field(default_factory=list)
    #: The token counts so far, and how far the transcript has been read for them.
    usage: dict[str, Any] = field(default_factory=dict)
    #: The ids of the latest calls that ran. Their results are a tool's output, whatever they look like.
    finished: list[str] = field(default_factory=list)
    #: By id, the calls that seem rejected and that the transcript has yet to confirm: the call, the reason.
    rejections: dict[str, list[str]] = field(default_factory=dict)
    #: How many bytes of the transcript have been searched for rejections.
    transcript_read: int = 0
    #: It began with `/clear` or as a fork, so what the agent scheduled before may still arrive.
    continues_another: bool = False
    #: When it was forked, if it is a fork.
    forked_at: str = ""
    #: What was said before the fork is in its records.
    inherited: bool = False
    #: In seconds since 1970: when a hook last listened for words, and when the context was last compacted.
    heard_at: float = 0
    compacted_at: float = 0
    #: Part of it lay in a pause or was purged, and its summaries may tell of that part.
    has_gap: bool = False
    #: The turn that is under way lay in a pause in part, so the agent's reply may tell of that.
    prompted_in_pause: bool = False
    #: It was purged since its last event, so what its transcript holds until the next is not to be read.
    just_purged: bool = False
    #: By agent, the key of the moment at which it was offered a fix, until its next command has ended.
    offered_fixes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, saved: dict[str, Any]) -> Self:
        """Rebuild the state from what `dump` gave, in this version or an earlier one."""
        known = {name: value for name, value in saved.items() if name in cls.__dataclass_fields__}
        known["views"] = {key: View(**view) for key, view in saved.get("views", {}).items()}
        known["failures"] = {key: Failure.load(item) for key, item in saved.get("failures", {}).items()}
        known["waiting"] = [Waiting(**item) for item in saved.get("waiting", [])]
        known["background"] = {key: Task(**item) for key, item in saved.get("background", {}).items()}
        return cls(**known)

    def forget_oldest(self) -> None:
        """Keep each list within its limit."""
        for held, most in (
            (self.failures, _MAX_ERRORS),
            (self.files, _MAX_FILES),
            (self.arrivals, _MAX_DELIVERIES),
            (self.overwritten, _MAX_UNDER_WAY),
            (self.background, _MAX_UNDER_WAY),
            (self.offered_fixes, _MAX_AGENTS),
        ):
            for key in list(held)[:-most]:
                del held[key]
        for key in [key for key in self.views if key][:-_MAX_AGENTS]:
            del self.views[key]
        del self.finished[:-_MAX_FINISHED]
        self.on_disk = [path for path in dict.fromkeys(self.on_disk) if path in self.files]

    def dump(self) -> dict[str, Any]:
        """The state as JSON values."""
        self.forget_oldest()
        return asdict(self)

    def first_time(self, what: str) -> bool:
        """True the first time that it is called with this key in the conversation."""
        if what in self.said:
            return False
        self.said.append(what)
        return True

    def delivered_again(self, delivery: str, now: datetime, route: str = "") -> bool:
        """Whether this is a second delivery of an event that arrived a moment ago.

        With a `route`, only if another route has delivered it more often. Otherwise the event itself happened twice.
        """
        at = now.timestamp()
        self.arrivals = {k: each for k, each in self.arrivals.items() if at - each[0] < ROUTED_SECONDS}
        then, counts = self.arrivals.pop(delivery, (at, {}))
        if not route and at - then >= _UNROUTED_SECONDS:
            counts = {}
        is_repeat = counts.get(route, 0) < max(counts.values(), default=0) if route else bool(counts)
        self.arrivals[delivery] = (then if is_repeat else at, counts | {route: counts.get(route, 0) + 1})
        return is_repeat

    def called(self) -> None:
        """Count a tool call of the main agent."""
        self.calls += 1
        for failure in self.failures.values():
            failure.idle_calls += 1

    def prompted(self) -> None:
        """Count a prompt of the user."""
        for failure in self.failures.values():
            failure.idle_prompts += 1

    def edited(self, change: Write, already_there: Collection[str] = ()) -> None:
        """Note a change to a file, with the definitions that it adds or removes."""
        names = self.files.pop(change.path, [])
        added, removed = definitions(change.added), {*definitions(change.removed or ""), *already_there}
        names = [name for name in names if name in added or name not in removed]
        names += [name for name in added if name not in removed and name not in names]
        if not change.deletes:
            self.files[change.path] = names[-_MAX_NAMES:]
        for failure in self.failures.values():
            failure.note_edit(change.path)
        path = one_line(redacted_start(change.path, _PATH_READ), _STEP_WIDTH)
        self._tried(f"{'removed' if change.deletes else 'edited'} {path}", "")

    def started(self, task: str, command: str, *, by_subagent: bool) -> None:
        """Note a command that goes on in the background."""
        self.background[task] = Task(redacted_start(command, _COMMAND_READ), self.calls, by_subagent)
        self._tried(f"started `{one_line(_normalised(command), _STEP_WIDTH)}`", _normalised(command))

    def failed(self, command: str, seen: Signature, at: float = 0, *, hidden: bool = False) -> Failure:
        """Count a failure of a command, and return the record of that error."""
        command = redacted_start(command, _COMMAND_READ)
        jobs = failed_jobs(command, seen)
        again = any(each.open and each.is_repeated_by(jobs) for each in self.failures.values())
        only_logged = hidden and counts_no_failure(seen)
        self._ran(
            command,
            list(self.failures.values()),
            jobs_in(command) if only_logged else jobs,
            passed=only_logged,
        )
        failure = self.failures.pop(seen.key, None) or Failure("", one_line(seen.headline, _HEADLINE_WIDTH))
        failure.command, failure.count = _normalised(command), failure.count + 1
        failure.jobs, failure.mentions = list(map(str, jobs)), mentioned_in(seen)
        failure.hidden, failure.at, failure.call = hidden and not again, at, self.calls
        # A file that was not there when looked for is no open error.
        failure.open = not (only_logged or only_reads(steps(command)))
        failure.renew()
        self.failures[seen.key] = failure
        return failure

    def still_fails(self, command: str, at: float) -> bool:
        """For a failure with unknown output, refresh the command's open error. Returns False if it has none."""
        known = [
            each for each in self.failures.values() if each.open and each.command == _normalised(command)
        ]
        for failure in known:
            failure.at, failure.call = at, self.calls
            failure.renew()
        return bool(known)

    def passed(self, command: str, started_at_call: int | None = None) -> Failure | None:
        """Note that a command passed, and return the repeated failure that this ends, if any.

        One that ran in the background says nothing of the failures that came after its start.
        """
        earlier = {
            key: failure
            for key, failure in self.failures.items()
            if started_at_call is None or failure.call <= started_at_call
        }
        if not earlier:
            return None
        command = redacted_start(command, _COMMAND_READ)
        self._ran(command, list(earlier.values()), jobs_in(command), passed=True)
        # `pytest` covers `pytest tests/a.py`, but `npm` does not cover `npm test`.
        covered = re.compile(re.escape(_normalised(command)) + r"(?:$| (?:-|\S*[/.]))")
        ended = [self.failures.pop(key) for key, item in earlier.items() if covered.match(item.command)]
        return next((failure for failure in ended if failure.count >= LOOP), None)

    def _ran(self, command: str, failures: list[Failure], jobs: list[Job], *, passed: bool) -> None:
        normalised, acts = _normalised(command), not only_reads(steps(command))
        for failure in failures:
            failure.open = failure.open and failure.command != normalised
            if acts and failure.open:
                failure.note_run(jobs, passed=passed)
        self._tried(f"ran `{one_line(normalised, _STEP_WIDTH)}`", normalised)

    def _tried(self, step: str, command: str) -> None:
        for failure in self.failures.values():
            if failure.command != command and step not in failure.tried:
                failure.tried = [*failure.tried, step][-_MAX_TRIED:]


def _normalised(command: str) -> str:
    """The command without what only trims or quietens its output, since reruns differ in that."""
    text = " ".join(redacted_start(command, _COMMAND_READ).split())
    return re.sub(r" 2>&1| -[qvx]{1,3}\b| ?\| ?(?:tail|head|cat|tee)\b.*", "", text)[:_COMMAND_WIDTH]
