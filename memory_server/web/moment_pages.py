"""What memory did this week, the moments behind each figure, their conversations, and "not useful"."""

from urllib.parse import urlsplit

from starlette.responses import RedirectResponse, Response

from memory_server.errors import NotFound, StoreError
from memory_server.operations.caller import across_projects
from memory_server.operations.memories import browsing
from memory_server.operations.past import conversations as recorded
from memory_server.operations.past import gain, muting
from memory_server.web.page_request import PageRequest

_PAGE, _LATEST = 25, 5
#: For each figure, the title of its list.
_TITLES = {
    "learned": "Learned from your conversations",
    "learned_waiting": "Learned, and waiting for your review",
    "remembered": "Stored by you or your agent",
    "calls_stopped": "Calls that were stopped",
    "calls_asked": "Calls that you were asked about",
    "fixes_offered": "Errors that got a fix",
    "fixes_passed": "Fixes after which the next command passed",
    "fixes_failed": "Fixes after which the next command failed",
    "fixes_untried": "Fixes after which no command was seen",
    "memories_brought": "Memories that came for a prompt, a file or a command",
    "episodes_quoted": "Quoted from the past",
    "rules_restored": "Rules restored after compaction",
    "tokens": "All that was injected",
    "tool_tokens": "Replies of the tools",
    "distill_tokens": "Sent for distilling",
}
#: The figures whose moments the first page shows. Briefings and reminders would crowd them out.
_NOTABLE = ["calls_stopped", "calls_asked", "fixes_offered", "memories_brought", "episodes_quoted"]


def week(request: PageRequest) -> Response:
    """The figures of the week, with the latest moments."""
    caller = request.searcher
    try:
        figures, latest = gain.gain(caller), gain.moments(caller, _NOTABLE, _LATEST)[0]
        muted = muting.muted(caller)
    except StoreError as error:
        return request.render("week", week=None, fault=str(error))
    return request.render(
        "week",
        week=figures,
        latest=latest,
        muted={item.id for item, _ in muted},
        searched=browsing.searched_projects(caller),
    )


def moments(request: PageRequest) -> Response:
    """What one figure of the week counts."""
    caller, figure, offset = request.searcher, request["figure"], request.number("offset")
    if figure not in _TITLES:
        raise NotFound("There is no such figure.")
    found: list[object]
    if figure in gain.OF_MOMENTS:
        placed, total = gain.moments(caller, [figure], _PAGE, offset)
        form, found = "moment", [*placed]
    else:
        form = "call" if figure == "distill_tokens" else "memory"
        found = [*(gain.judge_calls(caller) if form == "call" else gain.new_memories(caller)[figure])]
        found, total = found[offset : offset + _PAGE], len(found)
    return request.render(
        "moments",
        title=_TITLES[figure],
        days=gain.days_of_week(caller),
        form=form,
        found=found,
        total=total,
        offset=offset,
        page=_PAGE,
        muted=muting.muted_ids(caller),
        searched=browsing.searched_projects(caller),
    )


def conversations(request: PageRequest) -> Response:
    """One page of the recorded conversations."""
    caller, offset = request.searcher, request.number("offset")
    found = recorded.recorded_conversations(caller, limit=2 * _PAGE + 1, offset=offset)
    return request.render("conversations", conversations=found, offset=offset, page=2 * _PAGE)


def conversation(request: PageRequest) -> Response:
    """All that one conversation was told, between the user's words."""
    caller = across_projects(request.caller)
    found = recorded.recorded_conversations(caller, starting=request["id"], limit=None)
    if not (chosen := next((each for each in found if each.id == request["id"]), None)):
        raise NotFound("This conversation's records have expired, or were erased.")
    return request.render(
        "conversation",
        conversation=chosen,
        records=recorded.conversation_records(caller, chosen.id),
        episode=recorded.episode_of(caller, chosen),
        muted=muting.muted_ids(caller),
    )


def item(request: PageRequest) -> Response:
    """Lead on to the memory or the episode with this id, in its own project."""
    found = muting.find(request.caller, request["id"])
    path = f"/{'past' if found.is_episode else 'memory'}/{found.id}"
    return RedirectResponse(request.url(path, project=found.project or request["project"]), 303)


def muted(request: PageRequest) -> Response:
    """What the user has called not useful."""
    return request.render("muted", found=muting.muted(request.searcher))


def mute(request: PageRequest) -> Response:
    """Mute an item or take that back, and return to the place of the button."""
    muting.set_muted(request.caller, [request["id"]], wanted=request.form.get("muted") == "yes")
    before = urlsplit(request.http.headers.get("referer") or request.url("/muted"))
    back = before._replace(
        scheme="http", netloc=request.http.url.netloc, fragment=request.form.get("place", "")
    )
    return RedirectResponse(back.geturl(), 303)


ROUTES = {
    "GET /": week,
    "GET /moments/{figure}": moments,
    "GET /conversations": conversations,
    "GET /conversations/{id:path}": conversation,
    "GET /item/{id}": item,
    "GET /muted": muted,
    "POST /muted/{id}": mute,
}
