"""Listing, showing and changing memories."""

from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from memory_server.core import Core
from memory_server.errors import NotFound
from memory_server.inputs import Query
from memory_server.memories import browse, lifecycle
from memory_server.memories.fading import with_salience
from memory_server.memories.lifecycle import Changed, EditConflict
from memory_server.memories.notices import not_in_force
from memory_server.memory import KINDS, STATUSES
from memory_server.search.typing_ahead import look_up
from memory_server.web import memory_form
from memory_server.web.page_request import PageRequest

_PAGE = 50


def memories(request: PageRequest) -> Response:
    core, offset = request.core, request.number("offset")
    asked = Query.read({"query": request["q"], "kind": request["kind"], "tags": request["tag"]})
    statuses = STATUSES if request["status"] == "all" else [request["status"] or "active"]
    conditions: dict[str, Any] = {"kind": asked.kind, "tags": asked.tags, "statuses": statuses}
    if asked.query:
        found = look_up(core, asked.query, core.filter(**conditions))
        total, offset = len(found), 0
    else:
        found, total = browse.listing(core, _PAGE, offset, **conditions)
    filters = {name: request[name] for name in ("q", "kind", "status", "tag")}
    values: dict[str, Any] = {
        "memories": found,
        "total": total,
        "offset": offset,
        "page": _PAGE,
        "filters": filters,
    }
    if request["partial"]:
        return request.render("results", projects={}, **values)
    with core.read() as tx:
        tags = sorted(tx.memories.labels(core.spaces, "tag"))[:300]
    return request.render("memories", tags=tags, kinds=KINDS, **values)


def memory(request: PageRequest) -> Response:
    core, similar = request.core, request.http.query_params.getlist("similar")
    with core.read() as tx:
        alike = with_salience(core, tx, core.live(tx.memories.get(similar).values()))
    return request.render("memory", shown=browse.show(core, request["id"]), similar=alike)


def _pin(core: Core, key: str, pinned: bool) -> Changed:
    """The button is offered for an active memory, which may have been replaced or forgotten since."""
    memory = browse.show(core, key).memory
    if pinned and (causes := not_in_force(memory, core.clock())):
        raise EditConflict(f"[{memory.id}] was not pinned. {causes[0]}")
    return lifecycle.edit(core, key, {"pinned": pinned}, seen=memory)


def act(request: PageRequest) -> Response:
    core, key = request.core, request["id"]
    actions: dict[str, tuple[Callable[[], Changed], str]] = {
        "pin": (lambda: _pin(core, key, True), "Pinned: it is in every briefing."),
        "unpin": (lambda: _pin(core, key, False), "Unpinned."),
        "forget": (lambda: Changed(lifecycle.forget(core, key)), "Archived. It can be restored."),
        "restore": (lambda: lifecycle.restore(core, key), "Restored."),
    }
    if request["action"] not in actions:
        raise NotFound("There is no such action.")
    action, said = actions[request["action"]]
    return request.go(f"/memory/{key}", said, notice=action().notices)


ROUTES = {
    "GET /": memories,
    **memory_form.ROUTES,
    "GET /memory/{id}": memory,
    "POST /memory/{id}/{action}": act,
}
