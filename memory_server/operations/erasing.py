"""Erasing for good, in steps, so that a front end can ask the user between them."""

from collections.abc import Sequence

from memory_server.errors import InvalidInput
from memory_server.memories import purge as purging
from memory_server.memories.purge import Plan, Purged
from memory_server.operations.caller import Caller


def plan(caller: Caller, keys: Sequence[str], *, archived: bool = False) -> Plan:
    """What would be erased, and which other memories hold some of it. Changes nothing."""
    if not (keys or archived):
        raise InvalidInput("Name the ids to erase, or pass --archived.")
    return purging.plan_purge(caller.core, keys, archived=archived)


def with_related(caller: Caller, planned: Plan) -> Plan:
    """The plan, widened to the memories that it names as related."""
    return purging.with_related(caller.core, planned)


def purge(caller: Caller, planned: Plan) -> Purged:
    """Erase what the plan names, unless that has changed since, and report where the text is left."""
    return purging.purge(caller.core, planned)


def delete_backups(purged: Purged) -> None:
    """Delete the backups that still hold what was erased."""
    purging.delete_backups(purged)
