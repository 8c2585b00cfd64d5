"""Handling an event in the hook's own process, when no server answers."""

import logging
import os

from memory_server.clients import adapters
from memory_server.settings import load_settings
from memory_server.system.fault_log import FaultHandler


def answer_here(data: bytes) -> bytes:
    event = adapters.parse(data, os.environ, os.getcwd())
    if event is None:
        return b""
    settings = load_settings()
    logging.getLogger("memory_server").addHandler(FaultHandler(settings.home))
    from memory_server.app import App
    from memory_server.conversation.respond import respond

    return adapters.render(
        event, respond(App(settings, wait_for_download=False), settings, event, alone=True)
    )
