"""What the user typed and nobody has read for rules. Bookmarks say what was handed to an agent, and when."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from memory_server.core import Core
from memory_server.episode import Excerpt, Turn
from memory_server.past.typed import all_typed
from memory_server.past.wording import has_substance
from memory_server.projects.writers import writers_of
from memory_server.search import relevant
from memory_server.text.instructions import cue_in, is_held_in, seems_typed
from memory_server.text.prompts import statements
from memory_server.text.repeats import Repeat, find_repeats

#: With a turn's fingerprint or an instruction's key, the bookmark with the time of the page that held it.
_READ = "read for rules "
_LAST_PAGE, _REMINDED = "last page read for rules", "reminded of rules"
_LATEST = 20_000
#: The user is reminded when so many of their so many latest turns wait, and then not again for so long.
_MUCH, _REMINDER_READS, _REMINDER_SECONDS = 50, 150, 14 * 86_400
_WAIT_SECONDS = 0.2


@dataclass(frozen=True)
class Unread:
    """What waits to be read, in the order in which it is handed out."""

    repeats: list[Repeat] = field(default_factory=list)
    #: Those that are worded as a rule first, those that seem pasted last, and among equals the latest.
    turns: list[Turn] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.repeats) + len(self.turns)


def is_stored(core: Core, repeat: Repeat) -> bool:
    """Whether a memory says this already."""
    gist = repeat.example.instruction.gist
    return bool(
        relevant.by_keywords(
            core, repeat.wording, None, lambda memory: is_held_in(gist, memory.text), anywhere=True
        )
    )


def _has_cue(turn: Turn) -> bool:
    return any(map(cue_in, statements(turn.text)))


def _unread_turns(core: Core, limit: int, page: str | None = None) -> list[Turn]:
    """Each wording once. "Yes" and "commit and push" need no reader."""
    writers = writers_of(core)
    with core.past.read() as tx:
        turns = {turn.fingerprint: turn for turn in reversed(tx.episodes.users_turns(writers, limit))}
        read = dict(tx.bookmarks.of(writers, (_READ + key for key in turns)))
    waiting = (turn for key, turn in reversed(turns.items()) if read.get(_READ + key) == page)
    return [turn for turn in waiting if turn.kind != "prompt" or has_substance(turn.text) or _has_cue(turn)]


def unread(core: Core, *, last_page: bool = False) -> Unread:
    """What has not been handed out yet; or what the last page held."""
    if not (core.project and core.past.exists()):
        return Unread()
    writers, repeats = writers_of(core), find_repeats(all_typed(core))
    with core.past.read() as tx:
        page = max(tx.bookmarks.values(writers, _LAST_PAGE), default="none") if last_page else None
        read = dict(tx.bookmarks.of(writers, (name for each in repeats for name in _bookmarks(each))))
    waiting = [
        each for each in repeats if min(filter(None, map(read.get, _bookmarks(each))), default=None) == page
    ]
    turns = sorted(
        _unread_turns(core, _LATEST, page), key=lambda turn: (not seems_typed(turn.text), not _has_cue(turn))
    )
    return Unread([each for each in waiting if not is_stored(core, each)], turns)


def _bookmarks(repeat: Repeat) -> set[str]:
    return {_READ + each.instruction.key for each in repeat.times}


def with_questions(core: Core, turns: Sequence[Turn]) -> list[Excerpt]:
    """Each turn in its episode, an answer or a rejection with what it replies to."""
    with core.past.read() as tx:
        episodes = tx.episodes.get({turn.episode for turn in turns})
        replying = {turn.episode for turn in turns if turn.kind != "prompt"}
        pairs = (pair for key in replying for pair in pairwise(tx.episodes.turns(key)))
        asked = {turn.seq: [before] for before, turn in pairs if before.kind == "asked"}
    return [Excerpt(episodes[t.episode], [*asked.get(t.seq, []), t]) for t in turns if t.episode in episodes]


def mark_read(core: Core, page: Unread) -> None:
    """Note that these were handed to an agent as one page."""
    writer, now = core.require_project()[1].writer, core.cause().at
    names = [_READ + turn.fingerprint for turn in page.turns]
    names += [name for repeat in page.repeats for name in _bookmarks(repeat)]
    with core.past.write() as tx:
        for name in (*names, _LAST_PAGE):
            tx.bookmarks.set(writer, name, now)


def is_reminder_due(core: Core) -> bool:
    """Whether to tell the user now that much is waiting. If so, it is not due again for two weeks."""
    writers, now = writers_of(core), core.clock().timestamp()
    with core.past.read() as tx:
        if any(0 <= now - float(at) < _REMINDER_SECONDS for at in tx.bookmarks.values(writers, _REMINDED)):
            return False
    if len(_unread_turns(core, _REMINDER_READS)) < _MUCH:
        return False
    with core.past.write(wait=_WAIT_SECONDS) as tx:
        tx.bookmarks.set(core.require_project()[1].writer, _REMINDED, str(now))
    return True
