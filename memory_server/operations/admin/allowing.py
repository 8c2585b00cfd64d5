"""Letting calls through a guard, on the user's word."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from memory_server.errors import InvalidInput, StoreError
from memory_server.guard import allowances
from memory_server.guard.in_force import from_snapshot
from memory_server.memories.notices import not_in_force
from memory_server.memory import Memory, stamp
from memory_server.operations.caller import Caller
from memory_server.store.queries.history import Change
from memory_server.text.periods import read_duration

#: An allowance for one call that nobody uses must not open the guard weeks later.
_UNUSED_LIFETIME = timedelta(days=1)


@dataclass(frozen=True)
class Allowed:
    rules: list[Memory]
    until: datetime
    notices: list[str]


def allow(caller: Caller, keys: Sequence[str], duration: str | None) -> Allowed:
    """Let the next call through each of these guards, or all calls for a while."""
    until = caller.now() + (_UNUSED_LIFETIME if duration is None else read_duration(duration))
    reach = "one call" if duration is None else f"all calls until {stamp(until)[:16]} UTC"
    rules, notices = _noted(caller, keys, "allowed", reach)
    for memory in rules:
        allowances.grant(caller.app.settings.home, memory.id, until.timestamp(), once=duration is None)
        notices += [
            f"[{memory.id}] denies nothing now. {cause}" for cause in not_in_force(memory, caller.now())
        ]
    return Allowed(rules, until, notices)


def withdraw(caller: Caller, keys: Sequence[str]) -> list[Memory]:
    """End the allowances of these guards."""
    rules, _ = _noted(caller, keys, "guarded again", None)
    for memory in rules:
        allowances.withdraw(caller.app.settings.home, memory.id)
    return rules


def _noted(
    caller: Caller, keys: Sequence[str], action: str, reason: str | None
) -> tuple[list[Memory], list[str]]:
    """The named rules, with the action in their history; and a notice if that could not be written."""
    try:
        rules = _guards(caller, keys)
        _note_in_history(caller, rules, action, reason)
    except StoreError as error:
        # The guard still denies from its snapshot while the store is down, so allowing must still work too.
        root = caller.checkout.root if caller.checkout else None
        copy = from_snapshot(caller.app.store.snapshot, root, caller.now(), caller.listing)
        rules = [m for each in (copy.chain if copy else []) for m in each.rules.all if m.id in keys]
        if len({memory.id for memory in rules}) < len(set(keys)):
            raise
        return rules, [f"This is not in the history. {error}"]
    return rules, []


def _guards(caller: Caller, keys: Sequence[str]) -> list[Memory]:
    core, rules = caller.core, []
    for key in keys:
        with core.read() as tx:
            holder = core.holder_of(tx, key)
        with holder.read() as tx:
            # A denial may come from the rule of a second repository, and names it by its whole id.
            exact = tx.memories.get([key]).get(key)
            rules.append(exact if exact and core.may_see(core.space_of(exact)) else holder.find(tx, key))
        if not rules[-1].guards:
            raise InvalidInput(
                f"[{rules[-1].id}] has no guard, so it denies nothing. A denial names the id to give."
            )
    return rules


def _note_in_history(caller: Caller, rules: Sequence[Memory], action: str, reason: str | None) -> None:
    core = caller.core
    cause, spaces = core.cause(), [core.space_of(memory) for memory in rules]
    with core.store.write(spaces) as tx:
        changes = (Change(**vars(cause), memory=memory.id, action=action, reason=reason) for memory in rules)
        tx.history.add(zip(spaces, changes, strict=True))
