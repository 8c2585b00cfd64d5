"""Answering one event of a client's hook.

The app is imported only for an event that needs an answer, since a hook without a server pays for each import.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from memory_server.clients import registry
from memory_server.clients.events import Event
from memory_server.settings import load_settings
from memory_server.system.fault_log import FaultHandler
from memory_server.text.json_text import read_object

if TYPE_CHECKING:
    from memory_server.app import App

#: A server answers a hook only if they agree on these settings.
_SHARED_SETTINGS = ("database_url", "model_name", "backend")


@dataclass(frozen=True)
class HookCall:
    """What a hook's process was given."""

    payload: bytes
    environ: Mapping[str, str]
    cwd: str
    #: The client that the command names. Without one, the payload tells.
    client: str = ""


def read_event(call: HookCall) -> Event | None:
    """The event in the call, or None if it needs no answer. Raises `InvalidInput` if there is none."""
    payload = read_object(call.payload) or {}
    client = registry.sender_of(payload, call.client)
    event = client.read_event(payload, call.cwd, registry.client_folder(call.environ))
    if event and event.moment == "subagent" and not client.abilities.briefs_subagents:
        return None
    return event


def empty_reply(payload: bytes, client: str) -> bytes:
    """What the hook prints when it has no answer to give."""
    return registry.empty_reply(payload, client)


def warm_up() -> None:
    """Import all that an answer needs, so that a server's first one is quick."""
    import_module("memory_server.operations.responding")


def answer_in_server(app: "App", call: HookCall) -> bytes | None:
    """What the hook should print, or None if the hook is set up for another store or model than the app."""
    from memory_server.operations.responding import respond

    settings = load_settings(call.environ, home=app.settings.home)
    if any(getattr(settings, name) != getattr(app.settings, name) for name in _SHARED_SETTINGS):
        return None
    if (event := read_event(call)) is None:
        return empty_reply(call.payload, call.client)
    return event.client.format_reply(event, respond(app, settings, event))


def answer_without_server(call: HookCall) -> bytes:
    """What the hook should print, worked out in its own process."""
    settings = load_settings(call.environ)
    logging.getLogger("memory_server").addHandler(FaultHandler(settings.home))
    if (event := read_event(call)) is None:
        return empty_reply(call.payload, call.client)
    from memory_server.app import App
    from memory_server.operations.responding import respond

    app = App(settings, wait_for_download=False)
    return event.client.format_reply(event, respond(app, settings, event, alone=True))
