"""Listing, searching, showing and erasing episodes."""

from typing import Any

from starlette.responses import Response

from memory_server.operations.admin import erasing
from memory_server.operations.memories import browsing
from memory_server.operations.past import episodes, pausing
from memory_server.web.page_request import PageRequest

_PAGE, _PAGE_OF_MATCHES = 50, 10


def past(request: PageRequest) -> Response:
    """The latest episodes, or the passages that a search finds."""
    caller, offset = request.searcher, request.number("offset")
    if request["q"].strip():
        page = _PAGE_OF_MATCHES
        matches = episodes.browse(caller, request["q"], limit=page, offset=offset)
        found, total, note = matches.excerpts, len(matches.excerpts), matches.note
        following = matches.continues_at
    else:
        page, note = _PAGE, ""
        found, total = episodes.list_episodes(caller, limit=page, offset=offset)
        following = offset + page if offset + page < total else None
    values: dict[str, Any] = {
        "total": total,
        "searched": browsing.searched_projects(caller),
        "project_of": episodes.projects_of_writers(caller),
        "offset": offset,
        "previous": offset - page,
        "following": following,
        "note": note,
        "pause": pausing.current_pause(caller),
    }
    return request.render(
        "past", excerpts=found, why_empty="" if found else episodes.why_empty(caller), **values
    )


def episode(request: PageRequest) -> Response:
    """One episode, whole, with the memories that came from it."""
    caller = request.caller
    shown = episodes.show(caller, request["id"])
    return request.render(
        "episode",
        shown=shown,
        memories=episodes.memories_from(caller, shown.episode),
        has_records=episodes.has_records(caller, shown.episode),
    )


def erase(request: PageRequest) -> Response:
    """Purge an episode."""
    key = episodes.show(request.caller, request["id"]).episode.id
    erasing.purge_past(request.caller, erasing.plan_past(request.caller, [key])[0])
    return request.go("/past", "Erased for good. It will not be learned again.")


ROUTES = {"GET /past": past, "GET /past/{id}": episode, "POST /past/{id}/purge": erase}
