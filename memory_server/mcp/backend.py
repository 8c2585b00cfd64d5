"""The store, the model and the background work behind a server.

Nothing here is imported or started until the client has had its first answer.
"""

import gc
import logging
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from memory_server.errors import MemoryServerError, ModelUnavailable
from memory_server.settings import Settings, load_settings
from memory_server.system.checkout import Checkout
from memory_server.system.fault_log import describe

if TYPE_CHECKING:
    from memory_server.app import App
    from memory_server.hooks.channel import Channel

_SETTLE_SECONDS, _ROUND_SECONDS, _RETRY_SECONDS = 3, 60, 600
log = logging.getLogger(__name__)


class Backend:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        #: Set once the handshake is over.
        self.greeted = threading.Event()
        self._lock = threading.Lock()
        self._app: App | None = None
        self._channel: Channel | None = None
        #: The folder that the client's roots named.
        self.root: str | None = None

    @property
    def app(self) -> "App":
        with self._lock:
            if self._app is None:
                from memory_server.app import App

                self._app = App(self.settings, wait_for_download=False)
                self._app.embedder.start()
            return self._app

    def checkout(self) -> Checkout | None:
        return self.app.served_checkout() or (self.app.checkout(self.root) if self.root else None)

    def start(self) -> None:
        # A tool call gives up the GIL at every query. At the default 5 ms, upkeep would slow it tenfold.
        sys.setswitchinterval(0.0005)
        threading.Thread(target=self._work, daemon=True, name="background").start()

    def stop(self) -> None:
        if self._channel:
            self._channel.close()
        if self._app:
            self._app.close()

    def _work(self) -> None:
        self.greeted.wait(1)
        self._quietly(self._warm_up)
        time.sleep(_SETTLE_SECONDS)
        while True:
            self._quietly(self._fill_vectors)
            worked = self._quietly(self._upkeep)
            time.sleep(min(_ROUND_SECONDS, self.settings.upkeep_hours * 3600) if worked else _RETRY_SECONDS)

    def _quietly(self, job: Callable[[], object]) -> bool:
        try:
            job()
        except ModelUnavailable:
            return False  # Logged where it failed, and told to every caller.
        except Exception as error:  # noqa: BLE001 - the thread's edge
            log.warning("server: %s", describe(error))
            return False
        return True

    def _warm_up(self) -> None:
        app = self.app
        from memory_server.inputs import Draft, Query
        from memory_server.mcp import tools  # noqa: F401

        Query.read({}), Draft.read({"text": "."})
        try:
            app.core(self.checkout())
        except MemoryServerError as error:
            log.warning("server: %s", error)
        from memory_server.hooks.channel import Channel

        self._channel = Channel(app)
        gc.freeze()  # Or every full collection would walk all that the imports made.
        if app.reranker:
            app.embedder.get(wait_for_download=True)
            app.reranker.start()

    def _fill_vectors(self) -> None:
        from memory_server.memories import vectors

        core = self.app.core(self.checkout())
        with core.store.read() as tx:
            missing = tx.index.count_unembedded(core.spaces)
        if missing:
            self.app.embedder.get()
            with core.store.engine.lease("vectors") as ours:
                if ours:
                    vectors.fill(core, core.spaces)

    def _upkeep(self) -> None:
        from memory_server.upkeep.expiry import expire_records
        from memory_server.upkeep.job import is_due, upkeep

        # Read again, so that switching upkeep off needs no restart.
        wanted = load_settings(home=self.settings.home)
        settings = replace(self.settings, upkeep=wanted.upkeep)
        if is_due(core := self.app.core(self.checkout(), settings)):
            for problem in upkeep(core, if_due=True).problems[:5]:
                log.warning("upkeep: %s", problem)
        elif not settings.upkeep:
            expire_records(core)
