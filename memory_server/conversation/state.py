"""What is tracked through one conversation: what each agent was shown, what failed, what was edited."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from memory_server.guard.shell.writes import Write
from memory_server.past.fix_finder import Waiting
from memory_server.text.escape import one_line
from memory_server.text.excerpt import redacted_start
from memory_server.text.signature import Signature

_MAX_ERRORS, _MAX_TRIED, _MAX_FILES, _MAX_NAMES, _MAX_AGENTS = 30, 10, 150, 25, 30
_MAX_FINISHED, _MAX_DELIVERIES = 60, 20
#: In characters, how much is searched: of a path, of a command, and of the text that an edit adds.
_PATH_READ, _COMMAND_READ, _EDIT_READ = 400, 2000, 300_000
#: In characters, how much is kept: of a step that was tried, of an error's headline, and of a command.
_STEP_WIDTH, _HEADLINE_WIDTH, _COMMAND_WIDTH = 100, 240, 300
_SAME_DELIVERY_SECONDS = 5
#: This many identical failures are a loop.
LOOP = 3
_DEFINITION = re.compile(
    r"^[ \t]{0,16}(?:(?:export|default|public|private|protected|static|abstract|final|async|pub(?:\(\w+\))?) ){0,4}"
    r"(?:(?:defp?|defmodule|class|function\*?|fn|fun|func(?: \([^)\n]{0,80}\))?|struct|interface|enum|trait|module) (?:self\.)?(\w+)"
    r"|type (\w+) (?:struct|interface|=)|(?:const|let) (\w+)(?:: [^=\n]{1,60})? = (?:async )?(?:function|\([^\n]{0,200}=>|\w+ =>))"
    r"|^[ \t]{0,16}(?:public|private|protected) (?:[\w<>\[\],?]{1,60} ){1,4}(\w+)\(",
    re.MULTILINE,
)


@dataclass
class View:
    """One agent's context, since it last started or was compacted."""

    shown: list[str] = field(default_factory=list)
    prompts: int = 0
    calls: int = 0
    #: Which pinned rule opens the next reminder.
    turn: int = 0


@dataclass
class Failure:
    """One error, with how often it came and what was tried in between."""

    command: str
    headline: str
    count: int = 0
    tried: list[str] = field(default_factory=list)
    open: bool = True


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
    #: Files that the client loaded as instructions.
    loaded: list[str] = field(default_factory=list)
    #: Things that are said or recorded only once.
    said: list[str] = field(default_factory=list)
    #: When the latest events arrived.
    deliveries: dict[str, float] = field(default_factory=dict)
    #: A compaction happened, and the client gave no chance to speak after it.
    restore_pending: bool = False
    #: How far the transcript has been measured, and the measure.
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
    #: Its first prompt of substance has come; and how often the past was quoted for other prompts.
    opened: bool = False
    later_quotations: int = 0

    @classmethod
    def load(cls, saved: dict[str, Any]) -> Self:
        """Rebuild the state from what `dump` gave, in this version or an earlier one."""
        known = {name: value for name, value in saved.items() if name in cls.__dataclass_fields__}
        if "owed" in saved:  # The name under which earlier versions store it.
            known["restore_pending"] = saved["owed"]
        known["views"] = {key: View(**view) for key, view in saved.get("views", {}).items()}
        known["failures"] = {key: Failure(**item) for key, item in saved.get("failures", {}).items()}
        known["waiting"] = [Waiting(**item) for item in saved.get("waiting", [])]
        return cls(**known)

    def forget_oldest(self) -> None:
        """Keep each list within its limit."""
        for held, most in (
            (self.failures, _MAX_ERRORS),
            (self.files, _MAX_FILES),
            (self.deliveries, _MAX_DELIVERIES),
        ):
            for key in list(held)[:-most]:
                del held[key]
        for key in [key for key in self.views if key][:-_MAX_AGENTS]:
            del self.views[key]
        del self.finished[:-_MAX_FINISHED]

    def dump(self) -> dict[str, Any]:
        """The state as JSON values."""
        self.forget_oldest()
        # `asdict` would copy every list, which takes a hook longer than saving them.
        return vars(self) | {
            "waiting": list(map(vars, self.waiting)),
            "views": {key: vars(view) for key, view in self.views.items()},
            "failures": {key: vars(failure) for key, failure in self.failures.items()},
        }

    def first_time(self, what: str) -> bool:
        """True the first time that it is called with this key in the conversation."""
        if what in self.said:
            return False
        self.said.append(what)
        return True

    def delivered_again(self, delivery: str, now: datetime) -> bool:
        """Whether this event arrived a moment ago. If not, its arrival is noted."""
        if now.timestamp() - self.deliveries.get(delivery, 0) < _SAME_DELIVERY_SECONDS:
            return True
        self.deliveries[delivery] = now.timestamp()
        return False

    def edited(self, change: Write) -> None:
        """Note a change to a file, with the definitions that it adds or removes."""
        names = self.files.pop(change.path, [])
        added, removed = _definitions(change.added), _definitions(change.removed or "")
        names = [name for name in names if name in added or name not in removed]
        names += [name for name in added if name not in removed and name not in names]
        if not change.deletes:
            self.files[change.path] = names[-_MAX_NAMES:]
        path = one_line(redacted_start(change.path, _PATH_READ), _STEP_WIDTH)
        self._tried(f"{'removed' if change.deletes else 'edited'} {path}", "")

    def failed(self, command: str, seen: Signature) -> Failure:
        """Count a failure of a command, and return the record of that error."""
        command = _essence(command)
        self._ran(command)
        failure = self.failures.pop(seen.key, None) or Failure(
            command, one_line(seen.headline, _HEADLINE_WIDTH)
        )
        failure.command, failure.count, failure.open = command, failure.count + 1, True
        self.failures[seen.key] = failure
        return failure

    def passed(self, command: str) -> Failure | None:
        """Note that a command passed, and return the repeated failure that this ends, if any."""
        command = _essence(command)
        self._ran(command)
        # `pytest` covers `pytest tests/a.py`, but `npm` does not cover `npm test`.
        covered = re.compile(re.escape(command) + r"(?:$| (?:-|\S*[/.]))")
        ended = [
            self.failures.pop(key) for key, item in list(self.failures.items()) if covered.match(item.command)
        ]
        return next((failure for failure in ended if failure.count >= LOOP), None)

    def _ran(self, command: str) -> None:
        for failure in self.failures.values():
            failure.open = failure.open and failure.command != command
        self._tried(f"ran `{one_line(command, _STEP_WIDTH)}`", command)

    def _tried(self, step: str, command: str) -> None:
        for failure in self.failures.values():
            if failure.command != command and step not in failure.tried:
                failure.tried = [*failure.tried, step][-_MAX_TRIED:]


def _essence(command: str) -> str:
    """Without what only trims its output or quietens it, since reruns differ in that."""
    text = " ".join(redacted_start(command, _COMMAND_READ).split())
    return re.sub(r" 2>&1| -[qvx]{1,3}\b| ?\| ?(?:tail|head|cat|tee)\b.*", "", text)[:_COMMAND_WIDTH]


def _definitions(text: str) -> list[str]:
    return list(dict.fromkeys("".join(groups) for groups in _DEFINITION.findall(text[:_EDIT_READ])))
