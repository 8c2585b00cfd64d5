"""The calls that the user has let through a guard. An allowance holds on this machine, in every conversation."""

import os
from contextlib import suppress
from pathlib import Path

from memory_server.guard.notes import read_note, write_note
from memory_server.memory import digest
from memory_server.system.files import private_folder, save_json
from memory_server.system.home import GUARD_FOLDER

#: The second delivery of a call comes within this time. Later, the same command is another call.
_SAME_DELIVERY_SECONDS = 2


def _file(home: Path, rule: str) -> Path:
    return home / GUARD_FOLDER / "allowed" / digest(rule)


def _used_by(home: Path, rule: str, delivery: str) -> Path:
    return home / GUARD_FOLDER / "conversations" / digest(rule, delivery)


def grant(home: Path, rule: str, until: float, *, once: bool) -> None:
    """Let one call through, or all, until this time in seconds since 1970. It replaces an earlier allowance."""
    save_json(_file(home, rule), {"rule": rule, "until": until, "once": once})


def withdraw(home: Path, rule: str) -> None:
    """End the rule's allowance, if it has one."""
    _file(home, rule).unlink(missing_ok=True)


def _running(path: Path, now: float) -> dict[str, object]:
    allowance = read_note(path)
    return allowance if now < allowance.get("until", 0) else {}


def is_allowed(home: Path, rule: str, now: float, delivery: str = "") -> bool:
    """Whether a call may pass this rule. A client may deliver one call twice."""
    return bool(
        _running(_file(home, rule), now) or (delivery and _running(_used_by(home, rule, delivery), now))
    )


def use(home: Path, rule: str, now: float, delivery: str) -> bool:
    """Pass a call through this rule. Of parallel calls only one gets an allowance that is for one."""
    path, used = _file(home, rule), _used_by(home, rule, delivery)
    if not _running(path, now).get("once"):
        return is_allowed(home, rule, now, delivery)
    with suppress(OSError):
        os.replace(path, private_folder(used.parent) / used.name)
        write_note(used, {"until": now + _SAME_DELIVERY_SECONDS})
        return True
    return bool(delivery and _running(used, now))
