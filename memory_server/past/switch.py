"""Whether the past is kept. The setting `past` decides; without it, what `install` or `learn` last chose."""

import json
import math
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from memory_server.errors import BadFile
from memory_server.settings import Settings
from memory_server.store.schema import PAST
from memory_server.system.files import private_folder, replace_file
from memory_server.text.json_text import read_object

#: From when until when, in seconds since 1970. One that still lasts has no end.
Gap = tuple[float, float | None]

_MAX_GAPS = 200
#: A prompt is in the transcript a moment before its hook can notice that it is not to be kept.
_NOTICED_AFTER_SECONDS = 2


@dataclass(frozen=True)
class _Choice:
    #: None until the user has run `install` or `learn`.
    on: bool | None = None
    #: The user has been told that the past exists.
    told: bool = False
    #: When the past was turned off, and when `user_words` was. Only `learn` reads what was said then.
    off: tuple[Gap, ...] = ()
    without_words: tuple[Gap, ...] = ()


def _file(settings: Settings) -> Path:
    return settings.home / "past.json"


def _read(settings: Settings) -> _Choice:
    """A file that is missing or damaged leaves the past off."""
    with suppress(OSError, TypeError, ValueError):
        saved = read_object(_file(settings).read_bytes()) or {}
        for name in ("off", "without_words"):
            saved[name] = tuple((float(start), end and float(end)) for start, end in saved.get(name, ()))
        return _Choice(**saved)
    return _Choice()


def _change(settings: Settings, new: _Choice) -> None:
    if new != _read(settings):
        private_folder(settings.home)
        replace_file(_file(settings), json.dumps(asdict(new)).encode(), private=True)


def _wanted(settings: Settings) -> bool | None:
    return _read(settings).on if settings.past is None else settings.past


def is_on(settings: Settings) -> bool:
    """Whether conversations and commits are being kept."""
    return bool(_wanted(settings))


def is_undecided(settings: Settings) -> bool:
    """Whether the user has neither turned the past on nor off."""
    return _wanted(settings) is None


def turn(settings: Settings, on: bool, now: float) -> None:
    """Record the user's choice."""
    _change(settings, replace(_read(settings), on=on, told=True))
    notice_changes(settings, now)


def _with_state(gaps: tuple[Gap, ...], in_gap: bool, now: float) -> tuple[Gap, ...]:
    if in_gap == bool(gaps and gaps[-1][1] is None):
        return gaps
    return (
        (*gaps[-_MAX_GAPS:], (now - _NOTICED_AFTER_SECONDS, None))
        if in_gap
        else (*gaps[:-1], (gaps[-1][0], now))
    )


def notice_changes(settings: Settings, now: float) -> None:
    """Note it if the past or `user_words` has been turned off or on since the last call."""
    if (wanted := _wanted(settings)) is not None:
        choice = _read(settings)
        off = _with_state(choice.off, not wanted, now)
        without_words = _with_state(choice.without_words, not settings.user_words, now)
        with suppress(OSError, BadFile):  # Where this cannot be written, neither can the past.
            _change(settings, replace(choice, off=off, without_words=without_words))


def gaps(settings: Settings) -> tuple[list[tuple[float, float]], list[tuple[float, float]]]:
    """The times in which the past was off, and those in which `user_words` was."""
    choice = _read(settings)
    off, without_words = (
        [(a, b or math.inf) for a, b in each] for each in (choice.off, choice.without_words)
    )
    return off, without_words


def first_telling(settings: Settings) -> bool:
    """True once only, so that the user hears of the past a single time."""
    choice = _read(settings)
    _change(settings, replace(choice, told=True))
    return not choice.told


def what_is_kept(settings: Settings) -> str:
    """The end of a sentence that says what the past holds, and where."""
    words = "your words, accepted plans, " if settings.user_words else ""
    return (
        f"{words}the agent's closing messages, failed commands, names of edited files and commit messages "
        f"are kept, without secrets, in {settings.home / PAST.file}."
    )
