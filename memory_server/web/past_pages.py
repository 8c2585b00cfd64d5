"""Listing, searching, showing and erasing episodes."""

from typing import Any

from starlette.responses import Response

from memory_server.operations import episodes, erasing, pausing
from memory_server.web.page_request import PageRequest

_PAGE = 50


def past(request: PageRequest) -> Response:
    """The latest episodes, or the passages that a search finds."""
    caller, offset = request.caller, request.number("offset")
    if request["q"].strip():
        found = episodes.look_up(caller, request["q"])
        total, offset = len(found), 0
    else:
        found, total = episodes.list_episodes(caller, limit=_PAGE, offset=offset)
    values: dict[str, Any] = {
        "total": total,
        "offset": offset,
        "page": _PAGE,
        "pause": pausing.current_pause(caller),
    }
    return request.render(
        "past", excerpts=found, why_empty="" if found else episodes.why_empty(caller), **values
    )


def episode(request: PageRequest) -> Response:
    """One episode, whole."""
    return request.render("episode", shown=episodes.show(request.caller, request["id"]))


def erase(request: PageRequest) -> Response:
    """Purge an episode."""
    key = episodes.show(request.caller, request["id"]).episode.id
    erasing.purge_past(request.caller, erasing.plan_past(request.caller, [key])[0])
    return request.go("/past", "Erased for good. It will not be learned again.")


ROUTES = {"GET /past": past, "GET /past/{id}": episode, "POST /past/{id}/purge": erase}
