"""Whether the past is kept. The setting `past` decides; without it, what `install` or `learn` last chose."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from memory_server.settings import Settings
from memory_server.store.schema import PAST
from memory_server.system.files import private_folder, replace_file
from memory_server.text.json_text import read_object


@dataclass(frozen=True)
class _Choice:
    #: None until the user has run `install` or `learn`.
    on: bool | None = None
    #: When the past was last turned on, in seconds since 1970. Only `learn` reads what is older.
    since: float | None = None
    #: The user has been told that the past exists.
    told: bool = False


def _file(settings: Settings) -> Path:
    return settings.home / "past.json"


def _read(settings: Settings) -> _Choice:
    """A file that is missing or damaged leaves the past off."""
    with suppress(OSError, TypeError):
        return _Choice(**read_object(_file(settings).read_bytes()) or {})
    return _Choice()


def _change(settings: Settings, new: _Choice) -> None:
    if new != _read(settings):
        private_folder(settings.home)
        replace_file(_file(settings), json.dumps(asdict(new)).encode(), private=True)


def is_on(settings: Settings) -> bool:
    """Whether conversations and commits are being kept."""
    return bool(_read(settings).on) if settings.past is None else settings.past


def is_undecided(settings: Settings) -> bool:
    """Whether the user has neither turned the past on nor off."""
    return settings.past is None and _read(settings).on is None


def turn(settings: Settings, on: bool, now: float) -> None:
    """Record the user's choice."""
    _change(settings, _Choice(on, (_read(settings).since or now) if on else None, told=True))


def on_since(settings: Settings, now: float) -> float | None:
    """When the past was turned on, or None if it is off. This is also where a changed setting is noticed."""
    choice = _read(settings)
    since = (choice.since or now) if is_on(settings) else None
    _change(settings, replace(choice, since=since))
    return since


def first_telling(settings: Settings) -> bool:
    """True once only, so that the user hears of the past a single time."""
    choice = _read(settings)
    _change(settings, replace(choice, told=True))
    return not choice.told


def what_is_kept(settings: Settings) -> str:
    """One line that says what the past holds, and where."""
    words = "your words, accepted plans, " if settings.user_words else ""
    return (
        f"The past is on: {words}the agent's closing messages, failed commands, names of edited files and "
        f"commit messages are kept, without secrets, in {settings.home / PAST.file}."
    )
