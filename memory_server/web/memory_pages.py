"""Listing, showing and changing memories."""

from typing import Any

from starlette.responses import Response

from memory_server.errors import NotFound
from memory_server.memory import KINDS, STATUSES
from memory_server.operations.admin import reviewing
from memory_server.operations.memories import browsing, writing
from memory_server.operations.memories.quotations import quotations
from memory_server.operations.past import episodes, muting
from memory_server.web import memory_form
from memory_server.web.memory_history import in_order, told
from memory_server.web.page_request import PageRequest

_PAGE, _TAGS_OFFERED = 50, 300


def memories(request: PageRequest) -> Response:
    """The list of memories, or the results of a search."""
    caller, offset = request.searcher, request.number("offset")
    statuses = STATUSES if request["status"] == "all" else [request["status"] or "active"]
    given = {"query": request["q"], "kind": request["kind"], "tags": request["tag"], "offset": offset}
    found = browsing.look_up(caller, given, statuses, _PAGE)
    filters = {name: request[name] for name in ("q", "kind", "status", "tag", "all")}
    values: dict[str, Any] = {
        "found": found,
        "offset": offset,
        "page": _PAGE,
        "filters": filters,
        "searched": browsing.searched_projects(caller),
    }
    if request["partial"]:
        return request.render("results", projects={}, **values)
    values["unreadable"] = reviewing.unreadable_files(request.caller)
    return request.render("memories", tags=browsing.tags(caller)[:_TAGS_OFFERED], kinds=KINDS, **values)


def memory(request: PageRequest) -> Response:
    """One memory with its history."""
    similar = browsing.in_force(request.caller, request.http.query_params.getlist("similar"))
    shown = browsing.show(request.caller, request["id"])
    sources = episodes.sources_of(request.caller, shown.memory)
    rivals = browsing.in_force(request.caller, shown.memory.conflicts)
    chain = in_order([*shown.chain, shown.memory])
    quoted = quotations(request.caller, [shown.memory])[shown.memory.id] if shown.memory.quote else None
    return request.render(
        "memory",
        shown=shown,
        quoted=quoted,
        similar=similar,
        sources=sources,
        rivals=rivals,
        chain=chain,
        told=told,
        muted=muting.muted_ids(request.caller),
    )


def act(request: PageRequest) -> Response:
    """Pin, unpin, forget or restore a memory."""
    caller, key, notices = request.caller, request["id"], []
    match request["action"]:
        case "pin":
            said, notices = "Pinned: it is in every briefing.", writing.set_pinned(caller, key, True).notices
        case "unpin":
            said, notices = "Unpinned.", writing.set_pinned(caller, key, False).notices
        case "forget":
            writing.forget(caller, {"id": key})
            said = "Archived. It can be restored."
        case "restore":
            said, notices = "Restored.", writing.restore(caller, key).notices
        case _:
            raise NotFound("There is no such action.")
    return request.go(f"/memory/{key}", said, notice=notices)


def fading(request: PageRequest) -> Response:
    """The memories that upkeep will archive first."""
    return request.render("fading", fading=browsing.about_to_fade(request.caller))


ROUTES = {
    "GET /fading": fading,
    "GET /memories": memories,
    **memory_form.ROUTES,
    "GET /memory/{id}": memory,
    "POST /memory/{id}/{action}": act,
}
