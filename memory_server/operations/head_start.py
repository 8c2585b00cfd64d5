"""Letting the model start on a call's text while the front end is still taking the call in."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from memory_server.app import App
from memory_server.errors import InvalidInput
from memory_server.inputs import Draft, Query
from memory_server.memories import drafts, vectors


def for_recall(app: App, given: Mapping[str, Any]) -> None:
    """Begin on the query, if there is one."""
    with suppress(InvalidInput):  # The call itself says what is wrong.
        if (query := Query.read(given)).query and not query.ids:
            vectors.begin(app.embedder, query.query or "")


def for_remember(app: App, given: Mapping[str, Any]) -> None:
    """Begin on the text as it was given. If a secret is then taken out of it, this vector goes unused."""
    with suppress(InvalidInput):
        vectors.begin(app.embedder, drafts.build(Draft.read(given), None, id=""))
