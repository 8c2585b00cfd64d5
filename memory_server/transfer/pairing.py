"""Which statement that arrived in a file is the same rule as one that went, moved or reworded."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from memory_server.memory import Memory
from memory_server.text.sameness import fingerprint
from memory_server.text.terms import terms

#: The share of their terms that two wordings have in common if one is an edit of the other: in one file, in two.
_SAME_RULE, _SAME_RULE_ELSEWHERE = 0.4, 0.6
#: With more pairs of old and new wordings than this, none is taken for an edit.
_MAX_PAIRS = 250_000
_COMPARED_CHARS = 2000
_MAX_HEADING_CHARS = 400


def statement(memory: Memory) -> tuple[str, ...]:
    """Equal for two files' versions of one rule."""
    return fingerprint(memory.text), memory.kind, memory.why or "", *memory.paths


def headings_of(text: str) -> str:
    """The headings that open an imported rule, with their colon."""
    return text[: text.find(": ", 0, _MAX_HEADING_CHARS) + 1]


def own_words(memory: Memory) -> str:
    """The rule without the headings that it stands under."""
    return memory.text.removeprefix(headings_of(memory.text)).strip()


def without_headings(memory: Memory) -> str:
    """A digest of the rule's own words, which a new heading or folder does not change."""
    return fingerprint(own_words(memory))


class Pairs:
    """Pairs each old memory with at most one new one. Call the surest method first."""

    def __init__(self) -> None:
        #: By the new memory's id, the id of the old one.
        self.old_of: dict[str, str] = {}
        self._taken: set[str] = set()

    def free(self, memories: Sequence[Memory]) -> list[Memory]:
        """Those that have no partner yet."""
        return [memory for memory in memories if memory.id not in self._taken]

    def _join(self, old: Memory, new: Memory) -> None:
        if self._taken.isdisjoint((old.id, new.id)):
            self.old_of[new.id] = old.id
            self._taken |= {old.id, new.id}

    def by_key(
        self, went: Sequence[Memory], arrived: Sequence[Memory], key: Callable[[Memory], Hashable]
    ) -> None:
        """Pair those with an equal key, in order."""
        waiting = defaultdict(list)
        for old in self.free(went):
            waiting[key(old)].append(old)
        for new in self.free(arrived) if waiting else []:
            if olds := waiting.get(key(new)):
                self._join(olds.pop(0), new)

    def by_words(self, went: Sequence[Memory], arrived: Sequence[Memory]) -> None:
        """Pair those with the same words, wherever they stand."""
        self.by_key(went, arrived, lambda m: (m.origin, fingerprint(m.text)))
        self.by_key(went, arrived, statement)
        self.by_key(went, arrived, lambda m: fingerprint(m.text))

    def by_likeness(self, went: Sequence[Memory], arrived: Sequence[Memory]) -> None:
        """Pair the most alike. Words under a shared heading do not count."""
        went, arrived = self.free(went), self.free(arrived)
        if not 0 < len(went) * len(arrived) <= _MAX_PAIRS:
            return
        words = {m.id: terms(m.text[:_COMPARED_CHARS]) for m in (*went, *arrived)}
        alike = []
        for old in went:
            lead = headings_of(old.text)
            lead_length = len(terms(lead))
            for new in arrived:
                shared_lead = lead_length if new.text.startswith(lead) else 0
                one, other = set(words[old.id][shared_lead:]), set(words[new.id][shared_lead:])
                share = len(one & other) / max(len(one | other), 1)
                if share >= (_SAME_RULE if old.origin == new.origin else _SAME_RULE_ELSEWHERE):
                    alike.append((share, old, new))
        for _, old, new in sorted(alike, key=lambda item: -item[0]):
            self._join(old, new)
