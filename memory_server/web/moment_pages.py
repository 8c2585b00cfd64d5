"""What memory did, and in which conversations."""

from starlette.responses import Response

from memory_server.errors import NotFound
from memory_server.operations.past import conversations as looking_back
from memory_server.web.page_request import PageRequest


def conversations(request: PageRequest) -> Response:
    """The project's conversations, or the records of one."""
    known = looking_back.recorded_conversations(request.caller)
    if not request["id"]:
        return request.render("conversations", conversations=known)
    if not (chosen := next((each for each in known if each.id == request["id"]), None)):
        raise NotFound("This conversation has expired, or belongs to another project.")
    records = looking_back.conversation_records(request.caller, chosen.id)
    return request.render("conversation", conversation=chosen, records=records)


ROUTES = {
    "GET /conversations": conversations,
    "GET /conversations/{id:path}": conversations,
}
