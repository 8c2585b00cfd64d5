"""Settings in, a wired core out."""

import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

from memory_server.core import Core, is_placeholder, login_name, named_author
from memory_server.embedding import Embedder, Reranker, transformer
from memory_server.embedding.lazy import LazyModel
from memory_server.errors import GitFailed, InvalidInput, StoreError
from memory_server.memory import utc_now
from memory_server.projects.identity import resolve_project
from memory_server.projects.moving import let_conversations_follow
from memory_server.settings import Settings
from memory_server.sharing.view import shared_view
from memory_server.store import Store
from memory_server.store.conversations import ConversationStore
from memory_server.store.engine import Engine
from memory_server.store.sqlite import SqliteEngine
from memory_server.system.checkout import Checkout, client_folder, find_checkout
from memory_server.text.escape import visible

_CHECKOUT_SECONDS = 30
log = logging.getLogger("memory_server")
log.addHandler(logging.NullHandler())


class App:
    """What lives as long as the process. Creating one opens no store and loads no model."""

    def __init__(
        self, settings: Settings, *, wait_for_download: bool = True, clock: Callable[[], datetime] = utc_now
    ) -> None:
        # Our matrices are small, and each BLAS thread costs memory and spins.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        self.settings, self.wait_for_download, self.clock = settings, wait_for_download, clock
        self.store = Store(_engine(settings))
        self.conversations = ConversationStore(settings.home)
        self.embedder: LazyModel[Embedder] = LazyModel(
            f"{settings.model_name} ({settings.backend})", self._embedder, settings.model_name
        )
        self.reranker: LazyModel[Reranker] | None = None
        if settings.rerank:
            name = settings.rerank_model
            self.reranker = LazyModel(
                name, lambda notify: transformer.TransformerReranker(name, notify), name
            )
        #: Each with the time until which it holds, and its revision.
        self._checkouts: dict[tuple[str, bool], tuple[float, object, Checkout | None]] = {}
        self._author_checked = False
        #: By writer, the project and the marks that a checkout had when conversations last followed it.
        self._followed: dict[str, tuple[str, tuple[str, ...]]] = {}

    def _embedder(self, before_download: Callable[[], None]) -> Embedder:
        if self.settings.backend == "sentence-transformers":
            return transformer.TransformerEmbedder(self.settings.model_name, before_download)
        from memory_server.embedding import onnx

        return onnx.load(self.settings.model_name, before_download)

    def checkout(self, folder: str | Path | None = None, *, chosen: bool = False) -> Checkout | None:
        """The project around a folder: by default the configured one, else the working folder."""
        if folder is None:
            folder, chosen = self.settings.project or os.getcwd(), bool(self.settings.project)
        key = str(folder), chosen
        until, revision, found = self._checkouts.get(key, (0.0, None, None))
        if time.monotonic() >= until or revision != (found and found.revision()):
            found = find_checkout(folder, chosen=chosen)
            # What git refused is asked again each time, so that a remedy works at once.
            until = 0.0 if found and found.git_failure else time.monotonic() + _CHECKOUT_SECONDS
            self._checkouts[key] = until, found and found.revision(), found
        return found

    def served_checkout(self) -> Checkout | None:
        """For a process that a client started, whose word on the project beats the working folder."""
        named = None if self.settings.project else client_folder(os.environ)
        return (named and self.checkout(named)) or self.checkout()

    def core(
        self, checkout: Checkout | None, settings: Settings | None = None, *, read_only: bool = False
    ) -> Core:
        """For one operation. A hook's event brings settings of its own, and a dry run is `read_only`."""
        settings = settings or self.settings
        named = named_author(settings, checkout)
        author, project = named or login_name(), None
        if checkout:
            project = resolve_project(self.store, checkout, author, _warn, read_only=read_only)
        core = Core(
            settings=settings,
            conversations=self.conversations,
            store=self.store,
            embedder=self.embedder,
            reranker=self.reranker,
            clock=self.clock,
            wait_for_download=self.wait_for_download,
            checkout=checkout,
            project=project,
            author=author,
            anonymous=bool(settings.database_url and not settings.author and is_placeholder(named)),
            read_only=read_only,
        )
        if core.anonymous and not self._author_checked:
            self._author_checked = True
            with self.store.read() as tx:
                if warning := core.unapplied_warning(tx):
                    _warn(warning)
        if checkout and core.project:
            if not read_only:
                self._follow_moves(checkout, core.project)
            core.shared = shared_view(core)
        if checkout and checkout.superproject:
            with suppress(GitFailed):
                parent = self.core(self.checkout(checkout.superproject), settings, read_only=read_only)
                core.parent = parent if parent.project not in (None, core.project) else None
        return core

    def _follow_moves(self, checkout: Checkout, project: str) -> None:
        """Move conversations if the checkout may have changed projects. After a failure the next call tries."""
        if self._followed.get(checkout.writer) != (project, checkout.marks):
            with suppress(StoreError):
                let_conversations_follow(self.store, self.conversations)
                self._followed[checkout.writer] = project, checkout.marks

    def close(self) -> None:
        self.store.engine.close()
        self.conversations.close()


def _warn(message: str) -> None:
    """For whoever is at a terminal, and for the log that servers and hooks keep."""
    print(visible(message), file=sys.stderr)
    log.warning("%s", message)


def _engine(settings: Settings) -> Engine:
    if not settings.database_url:
        return SqliteEngine(settings.home)
    if find_spec("psycopg") is None:
        raise InvalidInput(
            "A database URL is set, which needs the PostgreSQL driver. Install memory-server[postgres]."
        )
    from memory_server.store.postgres import PostgresEngine

    return PostgresEngine(settings.database_url)
