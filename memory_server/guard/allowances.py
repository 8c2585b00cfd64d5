"""The calls that the user has let through a guard. An allowance holds on this machine, in every conversation."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from memory_server.guard.notes import read_note, write_note
from memory_server.memory import digest
from memory_server.system.files import private_folder, save_json
from memory_server.system.home import GUARD_FOLDER, GUARD_NOTES_FOLDER

#: How long after an event it may still come through another route. A client runs its sets of hooks one after another,
#: and each may take five seconds. A second event is told by its coming through the same route again.
ROUTED_SECONDS = 20
#: Without a route, the second delivery of a call comes within this time. Later, the same command is another call.
_SAME_CALL_SECONDS = 2
#: How long the second delivery waits for the first to write down its route.
_NOTING_SECONDS = 0.1


class Delivery(NamedTuple):
    """One arrival of a call. `key` is equal for two arrivals of it, or empty. `route` is the hook that it came through."""

    key: str
    route: str


def _file(home: Path, rule: str) -> Path:
    return home / GUARD_FOLDER / "allowed" / digest(rule)


def _used_by(home: Path, rule: str, delivery: Delivery) -> Path:
    return home / GUARD_NOTES_FOLDER / digest(rule, delivery.key)


def grant(home: Path, rule: str, until: float, *, once: bool) -> None:
    """Let one call through, or all, until this time in seconds since 1970. It replaces an earlier allowance."""
    save_json(_file(home, rule), {"rule": rule, "until": until, "once": once})


def withdraw(home: Path, rule: str) -> None:
    """End the rule's allowance, if it has one."""
    _file(home, rule).unlink(missing_ok=True)


def _unexpired(path: Path, now: float) -> dict[str, object]:
    allowance = read_note(path)
    return allowance if now < allowance.get("until", 0) else {}


def _has_just_passed(home: Path, rule: str, now: float, delivery: Delivery) -> bool:
    """Whether this is the second delivery of the call that used the allowance."""
    path = _used_by(home, rule, delivery)
    if not (delivery.key and (used := _unexpired(path, now))):
        return False
    if "routes" not in used:  # The call that got the allowance has yet to note its route.
        time.sleep(_NOTING_SECONDS)
    return not delivery.route or delivery.route not in read_note(path).get("routes", [])


def is_allowed(home: Path, rule: str, now: float, delivery: Delivery) -> bool:
    """Whether a call may pass this rule. A client may deliver one call twice."""
    return bool(_unexpired(_file(home, rule), now)) or _has_just_passed(home, rule, now, delivery)


def use(home: Path, rule: str, now: float, delivery: Delivery) -> bool:
    """Pass a call through this rule. If the allowance is for a single call, only one of several parallel calls gets it."""
    path, used = _file(home, rule), _used_by(home, rule, delivery)
    if allowance := _unexpired(path, now):
        if not allowance.get("once"):
            return True
        with suppress(OSError):
            os.replace(path, private_folder(used.parent) / used.name)
            seconds = ROUTED_SECONDS if delivery.route else _SAME_CALL_SECONDS
            write_note(used, {"until": now + seconds, "routes": [delivery.route]})
            return True
    if is_same_call := _has_just_passed(home, rule, now, delivery):
        noted = read_note(used)
        write_note(used, noted | {"routes": [*noted.get("routes", []), delivery.route]})
    return is_same_call
