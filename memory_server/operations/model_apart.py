"""Giving a server's app its model from a process of its own. This is imported before the SDK, so it stays light."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from memory_server.embedding.process import ModelProcess
from memory_server.errors import ModelUnavailable
from memory_server.settings import Settings

if TYPE_CHECKING:
    from memory_server.app import App


class ModelApart:
    """Creating one starts the loading. A model on PyTorch stays in the server, since it takes seconds to load again."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._applies = settings, settings.backend == "onnx"
        self._early: list[ModelProcess] = []
        with suppress(ModelUnavailable):  # Loading tries again, and then tells.
            self._early += [ModelProcess(settings.model_name)] if self._applies else []

    def new_app(self) -> "App":
        """An app that uses this model."""
        from memory_server.app import App

        app = App(
            self._settings, wait_for_download=False, load_embedder=self._load if self._applies else None
        )
        app.embedder.start()
        return app

    def release_if_idle(self, app: "App") -> None:
        """End the model's process if it has not been used for a while. The next use starts another."""
        if self._applies and isinstance(model := app.embedder.release_if_idle(), ModelProcess):
            model.close()
            # Only a search with the model uses these.
            app.store.engine.shelf_copies.clear()
            app.past.engine.shelf_copies.clear()

    def _load(self, before_download: Callable[[], None]) -> ModelProcess:
        process = self._early.pop() if self._early else ModelProcess(self._settings.model_name)
        return process.loaded(before_download)
