"""Chains of memories that replaced one another."""

from dataclasses import replace

from memory_server.core import Core
from memory_server.memories.status import superseded
from memory_server.memory import Memory
from memory_server.store import Transaction
from memory_server.store.memories import Cause


def successor(core: Core, tx: Transaction, memory: Memory) -> Memory:
    """The end of the chain of replacements."""
    seen = {memory.id}
    while memory.status == "superseded" and memory.replaced_by and memory.replaced_by not in seen:
        seen.add(memory.replaced_by)
        following = tx.memories.get([memory.replaced_by]).get(memory.replaced_by)
        if following is None or core.space_of(following) not in core.spaces:
            break
        memory = following
    return memory


def supersede(tx: Transaction, old: Memory, new: Memory, cause: Cause) -> Memory:
    """Retire `old` in favour of `new`, and give it as it is then stored."""
    retired = replace(superseded(old, "replaced", new.id), updated_at=cause.at)
    return tx.memories.update(old, retired, cause, "replaced", f"by {new.id}")
