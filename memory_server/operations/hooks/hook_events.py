"""Deciding who answers a hook's event: the guard from its snapshot, or the store.

A hook with no engine imports this, so it imports nothing that the store needs.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import NoReturn

from memory_server import __version__
from memory_server.clients import registry
from memory_server.clients.protocol import Answer, Event
from memory_server.memory import BANNER, digest, utc_now
from memory_server.operations.hooks.guarding import Guard, StoreSide
from memory_server.operations.hooks.hook_calls import CHECKUP, HookCall, read_event, receipt_for
from memory_server.operations.hooks.moves import followed
from memory_server.operations.hooks.subagents import with_parent
from memory_server.operations.hooks.workspaces import placed
from memory_server.settings import Settings, usable_settings
from memory_server.system.receipts import Receipt
from memory_server.system.shared_listing import Lister, lister_for
from memory_server.text.escape import one_line


def identity(settings: Settings) -> str:
    """Equal for two processes of one version that use one store."""
    return f"{BANNER} {digest(__version__, str(settings.home.resolve()), settings.database_url)}"


class _NeedsTheStore(Exception):
    """The snapshot is not enough for this event."""


def answer_without_engine(call: HookCall) -> bytes | None:
    """What the hook should print, if the guard's snapshot is enough to tell. Otherwise None."""

    def refuse(event: Event, lister: Lister, receipt: Receipt) -> NoReturn:
        raise _NeedsTheStore

    with suppress(_NeedsTheStore):
        return answer(call, *usable_settings(call.environ), utc_now(), refuse)
    return None


def answer_from_snapshot(call: HookCall) -> bytes:
    """What the hook prints before a tool call if the engine has failed. The last copy of the rules must do."""
    event, (settings, faults) = read_event(call), usable_settings(call.environ)
    assert event
    guard = Guard(
        followed(placed(event, settings.home), settings.home),
        settings,
        utc_now(),
        faults,
        None,
        cache(lister_for(accept_shared=settings.accept_shared)),
    )
    return event.client.format_reply(event, guard.answer())


def answer(
    call: HookCall,
    settings: Settings,
    faults: list[str],
    now: datetime,
    open_store: Callable[[Event, Lister, Receipt], StoreSide],
) -> bytes:
    """What the hook should print. `open_store` is called only if the snapshot is not enough."""
    if (event := read_event(call)) is None:
        return registry.sender_of_bytes(call.payload, call.client).empty_reply
    if event.conversation == CHECKUP:
        return event.client.format_reply(event, Answer(identity(settings)))
    event = with_parent(event, settings.home, now.timestamp())
    event = followed(placed(event, settings.home), settings.home)
    if call.client and not registry.is_known(call.client):
        faults.append(
            f"The hook's client {one_line(call.client, 40)!r} is unknown. Run `memserver install` again."
        )

    lister = cache(lister_for(accept_shared=settings.accept_shared))
    receipt = receipt_for(call, event, settings.home)

    store = cache(partial(open_store, event, lister, receipt))
    if event.moment == "before_tool":
        guard = Guard(event, settings, now, faults, store, lister)
        found = guard.answer()
    else:
        found = store().respond()
    if found.notice:
        receipt.note(notice=found.notice)
    return event.client.format_reply(event, found)
