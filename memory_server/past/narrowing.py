"""Reading what a search of the past names beside its words: an episode, a period, or files."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PurePosixPath

from memory_server.core import Core
from memory_server.episode import Episode
from memory_server.past.turns import is_about_the_work
from memory_server.store.episodes import EpisodeFilter
from memory_server.store.past import PastTransaction
from memory_server.text.escape import one_line, storable
from memory_server.text.periods import searched_period
from memory_server.text.speech.speakers import without_live_tags

#: A longer text was pasted, as an error's output is, and the dates and files in it are part of what is sought.
_MOST_TYPED_CHARS = 300
#: A shorter start of an episode's id would be met by chance. Conversations' ids are far more alike.
_SHORTEST_ID, _SHORTEST_CONVERSATION_ID = 6, 8
_KEY = re.compile(rf"[\w-]{{{_SHORTEST_ID},80}}", re.ASCII)
_MOST_KEYS, _MOST_WORDS_IN_A_NAME, _NAME_WIDTH = 8, 6, 80
#: Quotes and punctuation around a file's name, and a line number after it.
_AROUND_A_NAME = re.compile(r"""\A["'`@]+|(?:'s|(?::\d+)+)?["'`,;:.?!]*\Z""")
_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:/")


@dataclass(frozen=True)
class Narrowed:
    """The words of a query, and the episodes in which they are sought."""

    words: str
    wanted: EpisodeFilter
    #: What the query named, each as it would follow the word "episodes".
    conditions: tuple[str, ...] = ()
    #: The words of the query that named a file, or else the period.
    typed: str | None = None

    @property
    def has_subject(self) -> bool:
        """Whether there is something to search for. A number alone may be a ticket's or an error's."""
        return self.words.strip("# ").isdecimal() or not is_about_the_work(self.words)

    def told(self, sentence: str) -> str:
        """The sentence, with {} as "episodes from 2025-03-12 that changed cart.py". Nothing if nothing was narrowed."""
        return sentence.format(" ".join(["episodes", *self.conditions])) if self.conditions else ""


def episodes_named(tx: PastTransaction, text: str, wanted: EpisodeFilter) -> list[Episode]:
    """The commits whose hashes are in the text, and the episodes whose ids are. The start of either is enough."""
    # In a long text, the words that have a digit are the likeliest.
    words = sorted(dict.fromkeys(_KEY.findall(text)), key=str.isalpha)[:_MOST_KEYS]
    found = {
        episode.id: wanted.named(episode)
        for word in words
        for episode in tx.episodes.starting_with(wanted.writers, word)
        if _is_named(episode, word)
    }
    return list(found.values())


def _is_named(episode: Episode, word: str) -> bool:
    if episode.id.startswith(word) or episode.commit_hash:
        return True
    # Some clients' ids of conversations start with a plain word or with the date.
    return len(word) >= _SHORTEST_CONVERSATION_ID and bool(re.search(r"\d[a-z]|[a-z]\d", word))


def narrow(core: Core, tx: PastTransaction, text: str, wanted: EpisodeFilter) -> Narrowed:
    """Move the files and the period that the text names into the filter, unless that has its own."""
    found = Narrowed(text, wanted)
    if len(text) > _MOST_TYPED_CHARS or "\n" in text.strip():
        return found
    # Files come first, since a name may hold a date.
    if wanted.paths is None:
        found = _by_files(core, tx, found)
    if (wanted.since, wanted.until) == (-math.inf, math.inf):
        found = _by_period(core, tx, found)
    return found


def _by_period(core: Core, tx: PastTransaction, given: Narrowed) -> Narrowed:
    if not (period := searched_period(given.words, core.clock())):
        return given
    then = replace(given.wanted, since=period.since, until=period.until)
    is_bare_date = re.fullmatch(r"[\d-]+", period.typed)
    if is_bare_date and not tx.episodes.find(replace(then, paths=None), 1):
        # Nothing happened then. If the past mentions it, it is a name, such as the version of a protocol.
        mentioning = replace(given.wanted, mentions=period.typed)
        if tx.episodes.find(mentioning, 1):
            condition = f"that mention {period.typed} (none is from then)"
            return Narrowed(given.words, mentioning, (*given.conditions, condition))
    return Narrowed(period.rest, then, (period.description, *given.conditions), given.typed or period.typed)


def _by_files(core: Core, tx: PastTransaction, given: Narrowed) -> Narrowed:
    words = storable(given.words).split()
    names = list(_possible_names(words))
    by_name = tx.episodes.paths_named(name.rpartition("/")[2].lower() for _, name in names)
    every_path = cache(tx.episodes.paths)
    paths: list[str] = []
    shown: list[str] = []
    taken: set[int] = set()
    for places, name in names:
        if not taken.isdisjoint(places):
            continue
        may_be_folder = "/" in name and len(places) == 1  # No index finds a folder.
        matching = _paths_for(core, name, every_path() if may_be_folder else by_name)
        # The paths that are known are those of all projects.
        is_changed = matching and tx.episodes.find(replace(given.wanted, paths=matching), 1)
        if is_changed and not _is_a_word(tx, name, matching, given.wanted):
            paths += matching
            shown.append(without_live_tags(one_line(_as_path(core, name), _NAME_WIDTH)))
            taken.update(places)
    if not paths:
        return given
    rest = " ".join(word for n, word in enumerate(words) if n not in taken)
    conditions = (f"that changed {' or '.join(shown)}",)
    # People call a file by its name alone. A folder's name, such as "api", is part of too many words.
    typed = first.name if (first := PurePosixPath(shown[0])).suffix else shown[0]
    return Narrowed(rest, replace(given.wanted, paths=paths), conditions, typed)


def _is_a_word(tx: PastTransaction, name: str, paths: list[str], wanted: EpisodeFilter) -> bool:
    """Whether a file's name is more likely meant as a word. "Makefile" is not, but "deploy" is if anyone said it."""
    is_spelt_as_a_file = not name.islower() and any(path.endswith(name) for path in paths)
    if "." in name or "/" in name or is_spelt_as_a_file:
        return False
    return bool(tx.episodes.find(replace(wanted, mentions=name), 1))


def _possible_names(words: list[str]) -> Iterator[tuple[range, str]]:
    """Each run of words with their places, the longest first, since a name may have spaces."""
    for count in range(_MOST_WORDS_IN_A_NAME, 0, -1):
        for start in range(len(words) - count + 1):
            name = _AROUND_A_NAME.sub("", " ".join(words[start : start + count])).replace("\\", "/")
            # Brackets may be part of the name, as in [slug].tsx.
            for each in dict.fromkeys([name, name.strip("()[]<>")]):
                if each.strip("./"):
                    yield range(start, start + count), each


def _as_path(core: Core, name: str) -> str:
    """The name without the project's root or the dots that lead to it. The disk is not asked: the file may be gone."""
    root = f"{core.checkout.root.as_posix()}/" if core.checkout else ""
    return re.sub(r"\A(?:\.\.?/)+", "", name.removeprefix(root))


def _paths_for(core: Core, name: str, known: list[str]) -> list[str]:
    """Those of the known paths that a name stands for, in any case."""
    typed, folded = _as_path(core, name), ((f"/{path.lower()}/", path) for path in known)
    part = f"/{typed.lower().strip('/')}/"
    if not _ABSOLUTE.match(name):
        return [path for key, path in folded if (part in key if "/" in typed else key.endswith(part))]
    if typed != name:
        return [path for key, path in folded if key.startswith(part)]
    # It may be in another clone, whose root is not known.
    return sorted((path for key, path in folded if part.endswith(key)), key=len)[-1:]
