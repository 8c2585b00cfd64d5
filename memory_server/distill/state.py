"""The state of distilling across all projects: the user's consent, the tokens spent, and each judge's failures."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import date

from filelock import FileLock
from pydantic import TypeAdapter

from memory_server.settings import Settings
from memory_server.system.files import private_folder, save_json
from memory_server.text.json_text import read_object

FILE = "distill.json"
#: After a failure, a judge is left alone for so long, twice as long after each further one, and a day at most.
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 900, 86_400


@dataclass(frozen=True)
class Failure:
    cause: str
    at: float
    #: How many there were in a row.
    count: int


@dataclass
class Call:
    """One prompt to a judge. Tokens are estimated from sizes, and lack what the judge's client adds."""

    #: In seconds since 1970.
    at: float
    project: str
    judge: str
    #: The ids of the conversations' episodes.
    episodes: list[str]
    unasked: bool
    sent: int
    received: int = 0


@dataclass
class State:
    #: None until the user has answered.
    on: bool | None = None
    #: The user agreed while a `distill_command` was set, which is no consent to use the clients' providers.
    for_command: bool = False
    #: The calls of the last `conversation_days`, the oldest first.
    calls: list[Call] = field(default_factory=list)
    #: By the name of each judge whose last call failed.
    failures: dict[str, Failure] = field(default_factory=dict)
    #: By the name of each judge, how many of its calls have succeeded.
    successes: dict[str, int] = field(default_factory=dict)
    #: By project, how many memories were learned unasked that the user has not heard of.
    untold: dict[str, int] = field(default_factory=dict)

    def sent_today(self, now: float, *, only_unasked: bool = False) -> int:
        """The tokens that were sent on this day of the user's calendar."""
        today = (each for each in self.calls if date.fromtimestamp(each.at) == date.fromtimestamp(now))
        return sum(each.sent for each in today if each.unasked or not only_unasked)

    def fail(self, judge: str, cause: str, now: float) -> None:
        """Note a failure. Background runs then leave the judge alone for a while."""
        count = self.failures[judge].count if judge in self.failures else 0
        self.failures[judge] = Failure(cause, now, count + 1)

    def succeed(self, judge: str) -> None:
        """Note a reply that was stored. Background runs may call the judge again."""
        self.failures.pop(judge, None)
        self.successes[judge] = self.successes.get(judge, 0) + 1

    def rests_until(self, judge: str, now: float) -> float | None:
        """The time before which the judge is not called unasked, if that is still to come."""
        if (failure := self.failures.get(judge)) is None:
            return None
        rest = _FIRST_REST_SECONDS * 2 ** min(failure.count - 1, 10)
        until = failure.at + min(rest, _LONGEST_REST_SECONDS)
        return until if failure.at <= now < until else None


_SAVED = TypeAdapter(State)


def _in_file(settings: Settings) -> State | None:
    """None if the file is damaged."""
    try:
        return _SAVED.validate_python(read_object((settings.home / FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return State()
    except (OSError, ValueError):
        return None


def is_damaged(settings: Settings) -> bool:
    """Whether the file is there, and cannot be used."""
    return _in_file(settings) is None


def last_saved(settings: Settings) -> State:
    """The state as it was saved. A missing or damaged file counts as no consent."""
    return _in_file(settings) or State()


def _unexpired(calls: list[Call], settings: Settings, now: float) -> list[Call]:
    since = now - settings.conversation_lifetime.total_seconds()
    return [each for each in calls if each.at >= since]


@contextmanager
def changing(settings: Settings, now: float) -> Iterator[State]:
    """The state, which is saved afterwards."""
    with FileLock(private_folder(settings.home) / "distill-state.lock"):
        state = last_saved(settings)
        state.calls = _unexpired(state.calls, settings, now)
        yield state
        save_json(settings.home / FILE, asdict(state))


def expire_calls(settings: Settings, now: float) -> None:
    """Drop the calls that are older than `conversation_days`, as every change does."""
    if (calls := last_saved(settings).calls) != _unexpired(calls, settings, now):
        with changing(settings, now):
            pass


def has_yes(settings: Settings) -> bool:
    """Whether the user wants it to run by itself. The setting `distill` decides, or else their answer to `install`."""
    return (last_saved(settings).on if settings.distill is None else settings.distill) is True


def is_on(settings: Settings) -> bool:
    """Whether distilling runs by itself. It does not if the user agreed to a `distill_command` that is no longer set."""
    return has_yes(settings) and bool(settings.distill_command or not last_saved(settings).for_command)


def take_untold(settings: Settings, project: str, now: float) -> int:
    """How many of the project's new memories the user is now to be told of."""
    if not last_saved(settings).untold.get(project):
        return 0
    with changing(settings, now) as state:
        return state.untold.pop(project, 0)
