"""How one checkout sees the shared memories.

Worktrees share one row for each memory, but not one branch. So the row follows the latest change that any
checkout saw, and each checkout lays its own files over it. sharing/view.py builds the view, and the table of
memories applies it to every row that it reads for that checkout.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from memory_server.memory import Memory, new_id
from memory_server.store.engine import Queries
from memory_server.store.meta import Meta
from memory_server.store.rules_stamp import RulesStamp


@dataclass(frozen=True)
class SharedView:
    """What one checkout's .memory/ files say, where that differs from the store."""

    #: By id, the fields in which this checkout's version differs from the stored one.
    differences: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: By id, the name of the file in .memory/ that holds the memory, without .md.
    file_names: dict[str, str] = field(default_factory=dict)
    #: By id, the rules and changes to rules that this user has not accepted, as their files have them.
    unaccepted: dict[str, Memory] = field(default_factory=dict)
    #: The ids of those that the user has not declined either.
    waiting: list[str] = field(default_factory=list)
    #: A message for each file that was skipped.
    skipped: list[str] = field(default_factory=list)
    #: The ids of the unaccepted ones of which an earlier, accepted version holds meanwhile.
    held: list[str] = field(default_factory=list)
    #: The ids of the memories whose words this user has neither shared nor accepted.
    from_repository: frozenset[str] = frozenset()

    def apply(self, memory: Memory) -> Memory:
        """The stored memory as it stands in this checkout."""
        different = self.differences.get(memory.id)
        seen = replace(memory, **different) if different else memory
        # A file gives it no pin and no guard, so with either the user has made it their own.
        is_foreign = seen.id in self.from_repository and not (seen.pinned or seen.guards)
        return replace(seen, from_repository=True) if is_foreign else seen

    @property
    def statuses(self) -> dict[str, str]:
        """By id, each status that differs from the stored one."""
        return {key: fields["status"] for key, fields in self.differences.items() if "status" in fields}


#: Shows every memory as it is stored.
AS_STORED = SharedView()


class SharedStamp(Queries):
    """A token for each project that changes whenever its views may have changed, so that they can be cached."""

    def get(self, project: str) -> str | None:
        """The project's current token, if it has one."""
        return Meta(self._engine, self._connection).get(f"shared:{project}")

    def renew(self, projects: Iterable[str]) -> None:
        """Give these projects new tokens, which makes their cached views out of date."""
        # Random and no counter, since a restored backup would count the same numbers again.
        for project in sorted(set(projects)):
            Meta(self._engine, self._connection).set(f"shared:{project}", new_id())
            RulesStamp(self._engine, self._connection).renew([project])
