"""Finding the turn of a conversation that a memory rests on."""

from collections.abc import Sequence
from dataclasses import dataclass

from memory_server.distill.digests import evened
from memory_server.episode import Turn, iso_time, links_in
from memory_server.memory import Memory
from memory_server.operations.caller import Caller
from memory_server.past.browsing import with_closest_turn
from memory_server.projects.writers import writers_of


@dataclass(frozen=True)
class Quotation:
    words: str
    #: None if the past on this machine does not hold the episode, as for a teammate's memory.
    turn: Turn | None

    @property
    def speaker(self) -> str:
        """Who spoke, as the user is told. Empty without the turn."""
        name = self.turn.speaker if self.turn else ""
        return {"user": "You", "agent": "The agent"}.get(name, name.capitalize())


def quotations(caller: Caller, memories: Sequence[Memory]) -> dict[str, Quotation]:
    """By id, each memory's quotation. One that has a source and no quotation gets the closest turn there."""
    found = {m.id: Quotation(m.quote, None) for m in memories if m.quote}
    linked = [(memory, links[0]) for memory in memories if (links := links_in(memory.source))]
    if not (linked and caller.app.past.exists()):
        return found
    writers = writers_of(caller.core)
    with caller.core.past.read() as tx:
        episodes = tx.episodes.get({key for _, key in linked})
        turns = {key: tx.episodes.turns(key) for key, each in episodes.items() if each.writer in writers}
    for memory, key in linked:
        if memory.quote:
            found[memory.id] = Quotation(memory.quote, _quoted_turn(memory, turns.get(key, [])))
        elif closest := closest_words(caller, key, memory.body):
            found[memory.id] = closest
    return found


def closest_words(caller: Caller, episode: str, text: str) -> Quotation | None:
    """The turn of the episode that is most like the text."""
    excerpts = with_closest_turn(caller.core, [episode], text)
    return next((Quotation(each.turns[0].text, each.turns[0]) for each in excerpts), None)


def _quoted_turn(memory: Memory, turns: list[Turn]) -> Turn | None:
    """A memory is dated by the turn that it quotes, and the words tell apart turns of one moment."""
    then = [turn for turn in turns if iso_time(turn.at) == memory.created_at]
    holding = [turn for turn in then or turns if (memory.quote or "") in evened(turn.text)]
    return max(holding or then, key=lambda turn: turn.speaker == "user", default=None)
