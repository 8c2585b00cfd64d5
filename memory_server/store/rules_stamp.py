"""A token for each space that changes with its constraints and pinned memories, so that a copy of them can be checked."""

from collections.abc import Iterable

from memory_server.memory import new_id
from memory_server.store.engine import Queries
from memory_server.store.meta import Meta


class RulesStamp(Queries):
    def get(self, space: str) -> str:
        """The space's current token. It is empty until the first change."""
        return Meta(self._engine, self._connection).get(f"rules:{space}") or ""

    def renew(self, spaces: Iterable[str]) -> None:
        """Give these spaces new tokens. Their copies are rewritten once the transaction has committed."""
        for space in sorted(set(spaces) - self._connection.changed_rules):
            Meta(self._engine, self._connection).set(f"rules:{space}", new_id())
            self._connection.changed_rules.add(space)
