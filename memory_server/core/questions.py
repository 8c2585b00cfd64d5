"""Naming the questions that go to review, so that none is asked twice."""

from memory_server.core.context import Core
from memory_server.model import Memory, new_id, stamp
from memory_server.store.reviews import Question


def question(
    core: Core, kind: str, first: Memory, second: Memory | None = None, *, about: object = None
) -> Question:
    """A pair is one question whatever its kind and order. `about` tells apart those on a single memory."""
    key = new_id(*sorted((first.id, second.id))) if second else new_id(kind, first.id, about)
    if second and second.created_at > first.created_at:
        first, second = second, first
    space, other = core.space_of(first), second.id if second else None
    return Question(id=key, space=space, kind=kind, first=first.id, second=other, at=stamp(core.clock()))
