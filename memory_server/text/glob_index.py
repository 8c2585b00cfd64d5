"""Finding, among thousands of globs, the few that may cover a path."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

T = TypeVar("T")
_SPECIAL = frozenset("*?[]{}\\!")


def _key(glob: str) -> str:
    """A name or an extension that every path under the glob has, or else nothing."""
    if "{" in glob or "[" in glob:
        glob = glob.replace("[", "{").partition("{")[0].rpartition("/")[0]
    names = glob.lower().split("/")
    for name in reversed(names):
        if _SPECIAL.isdisjoint(name) and name.strip(".~"):
            return name
    stem, dot, extension = names[-1].rpartition(".")
    return f"*.{extension}" if stem and dot and _SPECIAL.isdisjoint(extension) and "\\" not in stem else ""


class GlobIndex(Generic[T]):
    """Values by their globs. It only narrows the search: `covers` decides."""

    def __init__(self, entries: Iterable[tuple[str, T]]) -> None:
        self._by_key: dict[str, list[T]] = defaultdict(list)
        for glob, value in entries:
            self._by_key[_key(glob)].append(value)

    def near(self, path: str) -> list[T]:
        """The values of all globs that cover the path in either case, and of some others."""
        names = path.lower().split("/")
        keys = dict.fromkeys(["", *names, *(f"*.{name.rpartition('.')[2]}" for name in names)])
        return [value for key in keys for value in self._by_key.get(key, ())]
