"""Listing, showing and changing memories."""

from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from memory_server.core import Core
from memory_server.errors import NotFound
from memory_server.inputs import Query
from memory_server.memories import browse, lifecycle, trends
from memory_server.memories.fading import present
from memory_server.memories.lifecycle import Changed, EditConflict
from memory_server.memories.notices import not_in_force
from memory_server.memory import KINDS, STATUSES
from memory_server.web import memory_form
from memory_server.web.page_request import Visit

_PAGE = 50


def memories(visit: Visit) -> Response:
    core, offset = visit.core, visit.number("offset")
    asked = Query.read({"query": visit["q"], "kind": visit["kind"], "tags": visit["tag"]})
    statuses = STATUSES if visit["status"] == "all" else [visit["status"] or "active"]
    conditions: dict[str, Any] = {"kind": asked.kind, "tags": asked.tags, "statuses": statuses}
    if asked.query:
        found = trends.look_up(core, asked.query, core.filter(**conditions))
        total, offset = len(found), 0
    else:
        found, total = browse.listing(core, _PAGE, offset, **conditions)
    filters = {name: visit[name] for name in ("q", "kind", "status", "tag")}
    values: dict[str, Any] = {
        "memories": found,
        "total": total,
        "offset": offset,
        "page": _PAGE,
        "filters": filters,
    }
    if visit["partial"]:
        return visit.render("results", projects={}, **values)
    with core.store.read() as tx:
        tags = sorted(tx.memories.labels(core.spaces, "tag"))[:300]
    return visit.render("memories", tags=tags, kinds=KINDS, **values)


def memory(visit: Visit) -> Response:
    core, similar = visit.core, visit.request.query_params.getlist("similar")
    with core.store.read() as tx:
        alike = present(core, tx, core.live(tx.memories.get(similar).values()))
    return visit.render("memory", shown=browse.show(core, visit["id"]), similar=alike)


def _pin(core: Core, key: str, pinned: bool) -> Changed:
    """The button is offered for an active memory, which may have been replaced or forgotten since."""
    memory = browse.show(core, key).memory
    if pinned and (causes := not_in_force(memory, core.clock())):
        raise EditConflict(f"[{memory.id}] was not pinned. {causes[0]}")
    return lifecycle.edit(core, key, {"pinned": pinned}, seen=memory)


def act(visit: Visit) -> Response:
    core, key = visit.core, visit["id"]
    actions: dict[str, tuple[Callable[[], Changed], str]] = {
        "pin": (lambda: _pin(core, key, True), "Pinned: it is in every briefing."),
        "unpin": (lambda: _pin(core, key, False), "Unpinned."),
        "forget": (lambda: Changed(lifecycle.forget(core, key)), "Archived. It can be restored."),
        "restore": (lambda: lifecycle.restore(core, key), "Restored."),
    }
    if visit["action"] not in actions:
        raise NotFound("There is no such action.")
    action, said = actions[visit["action"]]
    return visit.go(f"/memory/{key}", said, notice=action().notices)


ROUTES = {
    "GET /": memories,
    **memory_form.ROUTES,
    "GET /memory/{id}": memory,
    "POST /memory/{id}/{action}": act,
}
