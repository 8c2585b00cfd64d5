"""The form that adds or edits a memory. Whatever goes wrong, it comes back with what was typed."""

from collections.abc import Iterable
from typing import Any

from starlette.responses import Response

from memory_server.errors import MemoryServerError
from memory_server.inputs import Fields
from memory_server.memory import KINDS, LIST_FIELDS, Memory
from memory_server.operations.memories import browsing, writing
from memory_server.render import replies
from memory_server.system.fault_log import describe
from memory_server.text.lists import typed_lists
from memory_server.web.labels import fields_in, label, with_labels
from memory_server.web.page_request import PageRequest, status_of

#: Starts the name of a hidden field that holds a value as it was when the form was opened.
_WAS = "was_"


def as_form(memory: Memory) -> dict[str, str]:
    """The text of each of the memory's fields in a form."""
    values = {name: getattr(memory, name) for name in (*Fields.model_fields, "status")}
    texts = {name: "\n".join(v) if name in LIST_FIELDS else str(v or "") for name, v in values.items()}
    # A browser sends every line ending alike.
    return {name: text.replace("\r\n", "\n").replace("\r", "\n") for name, text in texts.items()}


def from_form(form: dict[str, str]) -> dict[str, Any]:
    """Each field as the operations take it. One that is empty is None, and so gets the default that it has everywhere."""
    given: dict[str, Any] = {name: form.get(name, "") for name in Fields.model_fields}
    given = typed_lists(given | {name: given[name].splitlines() for name in LIST_FIELDS})
    return {name: value or None for name, value in given.items()}


def touched(form: dict[str, str], names: Iterable[str]) -> list[str]:
    """Those of these fields whose value is not the one with which the form was opened."""
    return [name for name in names if form.get(name, "") != form.get(_WAS + name)]


def as_text(form: dict[str, str]) -> str:
    """What was typed into a form that cannot be taken, because the page was restarted with a new token."""
    typed = [f"{label(name)}:\n{form[name]}" for name in Fields.model_fields if form.get(name)]
    return "\n\n".join(["", "Nothing was saved. This is what you typed.", *typed]) if typed else ""


def _as_opened(values: dict[str, str]) -> dict[str, str]:
    return {_WAS + name: value for name, value in values.items()}


def _render(request: PageRequest, values: dict[str, str], status: int = 200, **shown: Any) -> Response:
    blank = dict.fromkeys(Fields.model_fields, "")
    shown = {"problem": "", "theirs": {}, "wrong": []} | shown
    return request.render("form", status, values=blank | values, kinds=KINDS, **shown)


def new(request: PageRequest) -> Response:
    """The empty form."""
    return _render(request, {})


def edit(request: PageRequest) -> Response:
    """The form, filled in with a memory."""
    values = as_form(browsing.show(request.caller, request["id"]).memory)
    return _render(request, values | _as_opened(values))


def save(request: PageRequest) -> Response:
    """Store the form."""
    try:
        return _save_changes(request) if request["id"] else _save_new(request)
    except MemoryServerError as error:
        problem, wrong = with_labels(describe(error)), fields_in(describe(error))
        return _render(request, request.form, status_of(error), problem=problem, wrong=wrong, projects={})


def _save_new(request: PageRequest) -> Response:
    done = writing.remember(request.caller, from_form(request.form))
    said = "Already known; reinforced." if done.reinforced else "Stored."
    notices = [replies.REDACTED] * done.redacted + done.notices
    return request.go(f"/memory/{done.memory.id}", said, notice=notices, similar=[m.id for m in done.similar])


def _save_changes(request: PageRequest) -> Response:
    """Only the fields that were touched are written, so that a change to another one in the meantime stays."""
    form, current = request.form, browsing.show(request.caller, request["id"]).memory
    now = as_form(current)
    changed = touched(form, Fields.model_fields)
    theirs = {
        name: now[name]
        for name in (*changed, "status")
        if now[name] not in (form.get(_WAS + name, now[name]), form.get(name))
    }
    if theirs:
        typed = {name: form.get(name, "") for name in changed}
        ended = browsing.why_not_in_force(request.caller, current)
        problem = " ".join(
            [
                "Not saved: this memory changed after you opened it.",
                *ended,
                "Save again to write your version.",
            ]
        )
        return _render(request, now | typed | _as_opened(now), 409, problem=problem, theirs=theirs)
    # Here the pin is a box, and an empty one unpins.
    given = from_form(form) | {"pinned": bool(form.get("pinned"))}
    done = writing.edit(request.caller, current.id, {name: given[name] for name in changed}, seen=current)
    return request.go(
        f"/memory/{current.id}", "Saved.", notice=[replies.REDACTED] * done.redacted + done.notices
    )


ROUTES = {
    "GET /new": new,
    "POST /new": save,
    "GET /memory/{id}/edit": edit,
    "POST /memory/{id}/edit": save,
}
