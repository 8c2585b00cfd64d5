"""The review queue, and the answers to it."""

from typing import Any

from starlette.responses import Response

from memory_server.errors import EditConflict, MemoryServerError, NotFound
from memory_server.memory import ALWAYS
from memory_server.operations.admin import reviewing
from memory_server.operations.memories import browsing, history
from memory_server.operations.memories.quotations import closest_words, quotations
from memory_server.system.fault_log import describe
from memory_server.web import memory_form
from memory_server.web.differences import marked
from memory_server.web.labels import with_labels
from memory_server.web.page_request import PageRequest, status_of

#: All that was learned fits on one page.
_ITEMS = 60
_EDITED_IN_PLACE = ("text", "why", "fix", "paths", "commands")
_GUARD = ("forbid_commands", "forbid_paths", "ask")


def queue(request: PageRequest, status: int = 200, problem: str = "") -> Response:
    """The page of the queue that holds the item to `focus`, which is named by its id or by one of its memories'."""
    caller, items = request.caller, reviewing.queue(request.caller)
    places = {
        key: n for n, item in enumerate(items) for key in (item.question.id, *(m.id for m in item.memories))
    }
    wanted = [
        places[key] for key in (request["id"], *request.http.query_params.getlist("focus")) if key in places
    ]
    place = wanted[0] if wanted else min(request.number("offset"), max(len(items) - 1, 0))
    offset = place - place % _ITEMS
    shown = items[offset : offset + _ITEMS]
    quoted = quotations(caller, [memory for item in shown for memory in item.memories])
    for item in shown:
        if item.episode and (typed := closest_words(caller, item.episode, item.text or "")):
            quoted[item.question.id] = typed
    return request.render(
        "review",
        status,
        items=shown,
        total=len(items),
        offset=offset,
        page=_ITEMS,
        focused=place - offset,
        quoted=quoted,
        last=history.last_answer(caller),
        unreadable=reviewing.unreadable_files(caller),
        problem=problem,
        marked=marked,
        arrival=reviewing.arrival,
        as_form=memory_form.as_form,
    )


def answer(request: PageRequest) -> Response:
    """Act on the choice for one item. If that is refused, the page comes back with what was typed."""
    caller, form, key = request.caller, request.form, request["id"]
    choice, version, following = form.get("choice", ""), form.get("version"), form.get("next", "")
    try:
        if choice == "edit":
            done = reviewing.reword(caller, key, form.get("memory", ""), _edits(request), version or "")
        else:
            given = memory_form.from_form(form)
            changes = {name: given[name] or "" for name in ("text",) if name in form}
            changes |= {name: given[name] for name in _GUARD if given[name]}
            done = reviewing.settle(caller, key, choice, version, changes)
    except NotFound:
        if "text" not in form:
            return request.go("/review", focus=[following], note=["That item was settled already."])
        return queue(request, 404, "Not saved: that item was settled meanwhile." + memory_form.as_text(form))
    except MemoryServerError as error:
        again = " Send it again to write your version." * (isinstance(error, EditConflict) and "text" in form)
        return queue(request, status_of(error), with_labels(describe(error)) + again)
    return request.go("/review", focus=[key, following], note=done.notices)


def _edits(request: PageRequest) -> dict[str, Any]:
    """The fields that were touched. Whether a learned memory is in every briefing is one of its tags."""
    form, given = request.form, memory_form.from_form(request.form)
    edits = {name: given[name] for name in memory_form.touched(form, _EDITED_IN_PLACE) if name in form}
    if "was_always" in form and memory_form.touched(form, ["always"]):
        tags = browsing.show(request.caller, form.get("memory", "")).memory.tags
        edits["tags"] = [tag for tag in tags if tag != ALWAYS] + [ALWAYS] * ("always" in form)
    return edits


def undo(request: PageRequest) -> Response:
    """Take an answer back, and go to its item."""
    try:
        listed = history.one_run(request.caller, request["run"])
        done = history.undo(request.caller, request["run"])
    except MemoryServerError as error:
        return queue(request, status_of(error), describe(error))
    if not done.has_changed:
        return queue(request, 409, history.NOTHING_UNDONE)
    about = [each.answer.about[0] for each in listed if each.answer]
    return request.go("/review", focus=about, undone=[each.summary for each in listed])


ROUTES = {
    "GET /review": queue,
    "POST /review/{id}": answer,
    "POST /review/undo/{run}": undo,
}
