"""Pauses: times in which nothing is recorded or injected. The guards stay on, unless the user says otherwise.

They are in a small file of their own, which a hook can read before it touches any database. A pause that is
over stays there, since `learn` must skip what was said during it.
"""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock

from memory_server.errors import BadFile
from memory_server.system.files import decode, private_folder, save_json
from memory_server.text.times import minute

_FILE = "pauses.json"
#: In seconds since 1970. A later time cannot be shown as a date.
_LATEST_TIME = 250e9
#: A pause whose real start is unknown is taken to have lasted a day at most.
_LONGEST_GUESS_SECONDS = 86_400


@dataclass(frozen=True)
class Pause:
    #: The clones that the paused project had. None for a pause of all projects.
    writers: tuple[str, ...] | None
    #: In seconds since 1970. Without an `end` it lasts until `resume`.
    start: float
    end: float | None = None
    #: The guards are off too.
    guards: bool = False
    #: The user ended it, so it is over whatever the clock says.
    resumed: bool = False
    #: Its `end` was seen to have passed, so a clock that is set back does not start it again.
    ran_out: bool = False

    def is_running(self, now: float) -> bool:
        """Whether it still lasts. A start in the future means a wrong clock, and does not keep it from running."""
        if self.resumed or self.end is None:
            return not self.resumed
        return now < self.end and (self.start <= now or not self.ran_out)

    def stops_guards(self, now: float) -> bool:
        """Whether the guards are off, given that it is running. In doubt they are on."""
        return self.guards and not self.ran_out and (self.end is None or self.start <= now)

    def reaches(self, writers: Collection[str]) -> bool:
        """Whether it is a pause of the project with these writers, or of all."""
        return self.writers is None or not set(self.writers).isdisjoint(writers)

    def __str__(self) -> str:
        where, flag = ("in this project", "") if self.writers else ("everywhere", " --all")
        until = f" until {minute(self.end)}" if self.end else ""
        effect = (
            "recorded, injected or guarded" if self.guards else "recorded or injected, and the guards stay on"
        )
        return f"Paused {where}{until}: nothing is {effect}. `memserver resume{flag}` ends that."


@dataclass(frozen=True)
class _Unreadable(Pause):
    """Stands for a list of pauses that cannot be read, since any of them may be running."""

    fault: str = ""

    def __str__(self) -> str:
        return f"Nothing is recorded or injected, and the guards stay on. {self.fault}"


def _time(given: float) -> float:
    if not 0 <= float(given) < _LATEST_TIME:
        raise ValueError(f"{given} is no time")
    return float(given)


def _pause(
    writers: list[str] | None,
    start: float,
    end: float | None,
    guards: object = False,
    resumed: object = False,
    ran_out: object = False,
    **unknown: object,
) -> Pause:
    """A later release may add fields. Such a pause still stops the recording, and turns no guard off."""
    if not isinstance(writers, list | None):
        raise TypeError("`writers` is no list")
    return Pause(
        None if writers is None else tuple(map(str, writers)),
        _time(start),
        None if end is None else _time(end),
        guards is True and not unknown,
        resumed is True,
        ran_out is True,
    )


def read_pauses(home: Path) -> list[Pause]:
    """Every pause there has been, in any project."""
    try:
        data = (home / _FILE).read_bytes()
        # We write ASCII. Anything else was saved by an editor, in an encoding that must be detected.
        if not isinstance(listed := json.loads(data if data.isascii() else decode(data)), list):
            raise TypeError("it is no list")
        return [_pause(**fields) for fields in listed]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, ValueError, TypeError, OverflowError) as error:
        advice = "Correct it, or delete it, after which `learn` reads what was said during pauses too."
        raise BadFile(home / _FILE, f"cannot be read ({error}). {advice}") from error


def running(home: Path, now: float) -> list[Pause]:
    """The pauses that last, in any project. A list that cannot be read counts as a pause of all projects."""
    try:
        pauses = read_pauses(home)
    except BadFile as error:
        return [_Unreadable(None, 0, fault=str(error))]
    return [replace(pause, guards=pause.stops_guards(now)) for pause in pauses if pause.is_running(now)]


def faults_in(pauses: Sequence[Pause]) -> list[str]:
    """What the user must be told at once, since they did not ask for that pause."""
    return [str(pause) for pause in pauses if isinstance(pause, _Unreadable)]


def current(home: Path, writers: Collection[str], now: float) -> Pause | None:
    """The pause that the project is in. Of two, the one that stops the guards, or else the one of all projects."""
    own = [pause for pause in running(home, now) if pause.reaches(writers)]
    return min(own, key=lambda pause: (not pause.guards, bool(pause.writers)), default=None)


@contextmanager
def _changing(home: Path) -> Iterator[list[Pause]]:
    with FileLock(private_folder(home) / "pauses.lock"):
        pauses = read_pauses(home)
        yield pauses
        save_json(home / _FILE, list(map(asdict, pauses)))


def begin(home: Path, pause: Pause) -> None:
    """Start a pause."""
    with _changing(home) as pauses:
        pauses.append(pause)


def divide(home: Path, sides: list[list[str]]) -> None:
    """A project parts into these groups of writers. Each gets the project's pauses as its own, to end by itself."""
    writers = {writer for side in sides for writer in side}
    if any(pause.writers and pause.reaches(writers) for pause in read_pauses(home)):
        with _changing(home) as pauses:
            for pause in [each for each in pauses if each.writers and each.reaches(writers)]:
                pauses.remove(pause)
                others = [writer for writer in pause.writers or () if writer not in writers]
                pauses += [replace(pause, writers=tuple(side)) for side in (*sides, others) if side]


def end(
    home: Path,
    now: float,
    chosen: Callable[[Pause], bool],
    recorded: Callable[[], Sequence[float]],
    spoken: Callable[[], Sequence[float]],
) -> tuple[int, float | None]:
    """End the chosen pauses that are running. Returns how many, and the start that was guessed, if one was.

    If a pause starts after `now`, the clock was wrong either then or now, so two periods stay out of the past.
    In case it is wrong now: from the pause's start to the last time in `spoken`, when a transcript changed.
    In case it was wrong then: from the last time in `recorded`, but a day ago at most, until now.
    """
    since = None
    with _changing(home) as pauses:
        ending = {n: pause for n, pause in enumerate(pauses) if pause.is_running(now) and chosen(pause)}
        for n, pause in ending.items():
            if pause.start <= now:
                pauses[n] = replace(pause, end=now, resumed=True)
            else:
                pauses[n] = replace(pause, end=max([pause.start, *spoken()]), resumed=True)
                since = max([now - _LONGEST_GUESS_SECONDS, *(at for at in recorded() if at <= now)])
                pauses.append(Pause(pause.writers, since, now, resumed=True))
    return len(ending), since


def note_run_out(home: Path, now: float) -> None:
    """Mark the pauses whose time is up."""

    def marked(pause: Pause) -> Pause:
        return pause if pause.resumed or pause.is_running(now) else replace(pause, ran_out=True)

    with suppress(BadFile, OSError):
        if any(marked(pause) != pause for pause in read_pauses(home)):
            with _changing(home) as pauses:
                pauses[:] = map(marked, pauses)
