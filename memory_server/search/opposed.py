"""The memories that a new or changed one may contradict."""

from collections.abc import Sequence
from contextlib import suppress

from memory_server.core import Core
from memory_server.errors import StoreError
from memory_server.memories.conflicts import TAKES_A_STANCE, contradiction
from memory_server.memories.questions import question
from memory_server.memory import Memory
from memory_server.search import relevant
from memory_server.text.stance import differ_in_a_number, stance

_MAX_RIVALS, _SEARCHED_CHARS = 3, 1000


def flag_conflicts(
    core: Core, memory: Memory, opposed: Sequence[Memory], similar: Sequence[Memory] = ()
) -> list[Memory]:
    """Queue the memory for review with each one that it may contradict, unless that is settled. Returns those."""
    if not _takes_a_stance(core, memory):
        return []
    rivals = list(opposed or _other_number(memory, similar))[:_MAX_RIVALS]
    questions = {rival.id: question(core, "conflict", memory, rival) for rival in rivals}
    if questions:
        # The memory is stored by now, so a store that has become busy must not make the call fail.
        with suppress(StoreError), core.write() as tx:
            tx.reviews.ask(questions.values())
            asked = tx.reviews.get(each.id for each in questions.values())
            rivals = [rival for rival in rivals if not asked[questions[rival.id].id].verdict]
    memory.conflicts = tuple(rival.id for rival in rivals)
    return rivals


def _takes_a_stance(core: Core, memory: Memory) -> bool:
    return memory.kind in TAKES_A_STANCE and bool(core.live([memory]))


def opposed_to(core: Core, memory: Memory) -> list[Memory]:
    """The memories whose wording goes against this one's. It needs no model."""
    if not _takes_a_stance(core, memory):
        return []
    said = stance(memory.text)
    if memory.kind == "note" and not (said.allowed or said.lifted or said.adopted):
        return []
    words = "\n".join([memory.text[:_SEARCHED_CHARS], *memory.rejected, *memory.forbid_commands])
    return relevant.by_keywords(
        core, words, None, lambda other: other.id != memory.id and contradiction(memory, other), anywhere=True
    )


def _other_number(memory: Memory, similar: Sequence[Memory]) -> list[Memory]:
    """Several that differ so are a family of like statements, such as a port for each service."""
    found = [other for other in similar if differ_in_a_number(memory.text, other.text)]
    return found if memory.kind != "note" and len(found) == 1 else []
