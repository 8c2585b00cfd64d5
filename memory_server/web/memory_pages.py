"""Listing, showing and changing memories."""

from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from memory_server.core import browse, lifecycle, outlook, replies
from memory_server.core.remember import remember
from memory_server.errors import InvalidInput, NoProject, NotFound
from memory_server.inputs import Draft, Fields, Query
from memory_server.model import KINDS, LIST_FIELDS, STATUSES, Memory
from memory_server.web.visit import Visit

_PAGE = 50


def memories(visit: Visit) -> Response:
    core, offset = visit.core, visit.number("offset")
    asked = Query.read({"query": visit["q"], "kind": visit["kind"], "tags": visit["tag"]})
    statuses = STATUSES if visit["status"] == "all" else [visit["status"] or "active"]
    conditions: dict[str, Any] = {"kind": asked.kind, "tags": asked.tags, "statuses": statuses}
    if asked.query:
        found = outlook.look_up(core, asked.query, core.filter(**conditions))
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
    return visit.render("memory", shown=browse.show(visit.core, visit["id"]))


def _as_form(memory: Memory) -> dict[str, str]:
    values = {name: getattr(memory, name) for name in Fields.model_fields}
    return {
        name: "\n".join(value) if name in LIST_FIELDS else str(value or "") for name, value in values.items()
    }


def _from_form(form: dict[str, str]) -> dict[str, Any]:
    given: dict[str, Any] = {name: form.get(name, "") for name in Fields.model_fields}
    given |= {name: given[name].splitlines() for name in LIST_FIELDS}
    return {name: value or None for name, value in given.items()}


def _form(visit: Visit, values: dict[str, str], problem: str = "") -> Response:
    blank = dict.fromkeys(Fields.model_fields, "")
    return visit.render("form", 400 if problem else 200, values=blank | values, problem=problem, kinds=KINDS)


def new(visit: Visit) -> Response:
    return _form(visit, {})


def edit(visit: Visit) -> Response:
    values = _as_form(browse.show(visit.core, visit["id"]).memory)
    return _form(visit, values | {f"was_{name}": value for name, value in values.items()})


def save(visit: Visit) -> Response:
    """A refused form comes back as it was filled in."""
    form, given = visit.form, _from_form(visit.form)
    try:
        if visit["id"]:
            # Only what was touched, so that an agent's change in the meantime stays.
            changes = {
                name: value for name, value in given.items() if form.get(name, "") != form.get(f"was_{name}")
            }
            saved, redacted = lifecycle.edit(
                visit.core,
                visit["id"],
                changes | ({"pinned": bool(given["pinned"])} if "pinned" in changes else {}),
            )
            said = "Saved."
        else:
            done = remember(visit.core, Draft.read(given), source="ui")
            saved, redacted, said = (
                done.memory,
                done.redacted,
                "Already known; reinforced." if done.reinforced else "Stored.",
            )
    except (InvalidInput, NoProject) as error:
        return _form(visit, form, str(error))
    return visit.go(f"/memory/{saved.id}", f"{said} {replies.REDACTED}" if redacted else said)


def act(visit: Visit) -> Response:
    core, key = visit.core, visit["id"]
    actions: dict[str, tuple[Callable[[], object], str]] = {
        "pin": (lambda: lifecycle.edit(core, key, {"pinned": True}), "Pinned: it is in every briefing."),
        "unpin": (lambda: lifecycle.edit(core, key, {"pinned": False}), "Unpinned."),
        "forget": (lambda: lifecycle.forget(core, key), "Archived. It can be restored."),
        "restore": (lambda: lifecycle.restore(core, key), "Restored."),
    }
    if visit["action"] not in actions:
        raise NotFound("There is no such action.")
    action, said = actions[visit["action"]]
    action()
    return visit.go(f"/memory/{key}", said)


ROUTES = {
    "GET /": memories,
    "GET /new": new,
    "POST /new": save,
    "GET /memory/{id}": memory,
    "GET /memory/{id}/edit": edit,
    "POST /memory/{id}/edit": save,
    "POST /memory/{id}/{action}": act,
}
