"""Handing an agent what the user typed, to be read for rules."""

from memory_server.errors import InvalidInput
from memory_server.operations.caller import Caller
from memory_server.operations.episodes import why_empty
from memory_server.operations.pausing import agents_pause
from memory_server.past import unread
from memory_server.past.unread import Unread
from memory_server.render import learn

#: More turns than a page can hold.
_CANDIDATES = 400


def next_page(caller: Caller, page: str) -> str:
    """The text of the prompt `learn`. What it holds counts as read; the `page` "again" gives it once more."""
    again = page.strip().lower() == "again"
    if page.strip() and not (again or page.strip().lower() == "next" or page.strip().isdigit()):
        raise InvalidInput("Leave `page` out for the next page, or give `again` for the last one.")
    if obstacle := agents_pause(caller) or why_empty(caller):
        return learn.nothing_to_read(str(obstacle))
    waiting = unread.unread(caller.core, last_page=again)
    if not waiting:
        return learn.nothing_to_read("All that I typed in this project has been read for rules.")
    excerpts = unread.with_questions(caller.core, waiting.turns[:_CANDIDATES])
    left = len(unread.unread(caller.core)) + len(waiting) if again else len(waiting)
    shown = learn.page(waiting.repeats, excerpts, left)
    if not again:
        turns = [each.turns[-1] for each in excerpts[: shown.excerpts]]
        unread.mark_read(caller.core, Unread(waiting.repeats[: shown.repeats], turns))
    return shown.text
