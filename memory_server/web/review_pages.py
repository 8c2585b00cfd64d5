"""The review queue."""

from starlette.responses import Response

from memory_server.errors import EditConflict
from memory_server.operations.admin import maintenance
from memory_server.web.differences import marked
from memory_server.web.page_request import PageRequest

_ITEMS = 20


def queue(request: PageRequest) -> Response:
    """One page of the review queue."""
    items, offset = maintenance.queue(request.caller), request.number("offset")
    shown = items[offset : offset + _ITEMS]
    return request.render(
        "review",
        items=shown,
        total=len(items),
        offset=offset,
        page=_ITEMS,
        marked=marked,
    )


def settle(request: PageRequest) -> Response:
    """Act on the choice for one item of the queue."""
    item = maintenance.find_item(request.caller, request["id"])
    try:
        notices = maintenance.settle(
            request.caller, item, request.form.get("choice", ""), request.form.get("version")
        )
    except EditConflict as conflict:
        return request.go("/review", notice=[str(conflict)])
    return request.go("/review", "Settled.", notice=notices)


ROUTES = {
    "GET /review": queue,
    "POST /review/{id}": settle,
}
