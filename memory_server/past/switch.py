"""Whether the past is kept. The setting `past` decides; without it, what `install` or `learn` last chose."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from memory_server.errors import BadFile
from memory_server.settings import Settings, usable_settings
from memory_server.system.files import private_folder, save_json
from memory_server.text.json_text import read_object


class Gap(NamedTuple):
    """A time in which a setting was off. Only `learn` reads what was said then."""

    setting: str
    #: The one conversation whose environment turned it off. "" if it was off for all.
    conversation: str
    #: In seconds since 1970. One that still lasts has no end.
    start: float
    end: float | None


#: So many gaps of single conversations are remembered.
_MAX_GAPS = 500
_LOCK_SECONDS = 1
#: A prompt is in the transcript a moment before its hook can notice that it is not to be kept.
_NOTICED_AFTER_SECONDS = 2


@dataclass(frozen=True)
class _Choice:
    #: None until the user has run `install` or `learn`.
    on: bool | None = None
    #: The user has been told that the past exists.
    told: bool = False
    gaps: tuple[Gap, ...] = ()


def _file(settings: Settings) -> Path:
    return settings.home / "past.json"


def _read(settings: Settings) -> _Choice:
    """A file that is missing or damaged leaves the past off."""
    with suppress(OSError, TypeError, ValueError):
        saved = read_object(_file(settings).read_bytes()) or {}
        listed = saved.get("gaps", ())
        saved["gaps"] = tuple(
            Gap(name, key, float(start), end and float(end)) for name, key, start, end in listed
        )
        return _Choice(**saved)
    return _Choice()


def _change(settings: Settings, changed: Callable[[_Choice], _Choice]) -> None:
    """Change the file under a lock, so that a hook's note of a gap cannot undo the user's choice."""
    if changed(choice := _read(settings)) != choice:
        with FileLock(private_folder(settings.home) / "past.lock", timeout=_LOCK_SECONDS):
            save_json(_file(settings), asdict(changed(_read(settings))))


def was_turned_on(settings: Settings) -> bool:
    """Whether `install` or `learn` has turned it on, whatever the setting says."""
    return bool(_read(settings).on)


def _wanted(settings: Settings) -> bool | None:
    return _read(settings).on if settings.past is None else settings.past


def is_on(settings: Settings) -> bool:
    """Whether conversations and commits are being kept."""
    return bool(_wanted(settings))


def is_undecided(settings: Settings) -> bool:
    """Whether the user has neither turned the past on nor off."""
    return _wanted(settings) is None


def choose(settings: Settings, on: bool, now: float) -> None:
    """Record the user's choice."""
    _change(settings, lambda choice: replace(choice, on=on, told=True))
    notice_changes(settings, now)


def _turned_off(settings: Settings, choice: _Choice) -> set[str]:
    states = {
        "past": choice.on if settings.past is None else settings.past,
        "user_words": settings.user_words,
    }
    return {name for name, on in states.items() if on is False}


def notice_changes(settings: Settings, now: float, conversation: str = "") -> None:
    """Note it if `past` or `user_words` has been turned off or on since the last call."""
    if _wanted(settings) is None:
        return
    from_file = usable_settings({}, home=settings.home)[0]

    def noticed(choice: _Choice) -> _Choice:
        # A variable holds for one process only, and other conversations may go on beside it.
        for_all = _turned_off(from_file, choice)
        own = _turned_off(settings, choice) - for_all if conversation else set()
        off = {(name, "") for name in for_all} | {(name, conversation) for name in own}
        return replace(choice, gaps=_updated(choice.gaps, off, conversation, now))

    with suppress(OSError, BadFile):  # Where this cannot be written, neither can the past.
        _change(settings, noticed)


def _updated(
    known: tuple[Gap, ...], off: set[tuple[str, str]], conversation: str, now: float
) -> tuple[Gap, ...]:
    """The gaps, with one open for each setting and conversation in `off`, and this conversation's others ended."""
    ours = ("", conversation)
    # After a wrong clock, a gap is cut off at the present. One that ended and lies wholly ahead stays as it is.
    known = tuple(
        gap
        if gap.end and gap.start > now
        else gap._replace(start=min(gap.start, now), end=gap.end and min(gap.end, now))
        for gap in known
    )
    updated = [
        gap._replace(end=now) if not gap.end and gap.conversation in ours and gap[:2] not in off else gap
        for gap in known
    ]
    begun = off - {gap[:2] for gap in updated if gap.end is None}
    updated += [Gap(*which, now - _NOTICED_AFTER_SECONDS, None) for which in sorted(begun)]
    oldest = [gap for gap in updated if gap.conversation][:-_MAX_GAPS]
    return tuple(gap for gap in updated if gap not in oldest)


def gaps(settings: Settings) -> tuple[Gap, ...]:
    """The times in which the past or `user_words` was off."""
    return _read(settings).gaps


def mark_user_told(settings: Settings) -> bool:
    """Note that the user is told that the past exists. Returns whether this is the first time."""
    choice = _read(settings)
    _change(settings, lambda choice: replace(choice, told=True))
    return not choice.told
