"""How much each line of a log differs from the lines around it."""

import re
from collections import Counter
from itertools import pairwise
from statistics import median

_NEIGHBOURHOOD = 100
_LEADING_WORDS = 5
# Where the middling line shares less than one trait with the rest, there is no routine to differ from.
_LEAST_ROUTINE = 1.0
_WORD = re.compile(r"[\w#/.-]+")


def unusualness(lines: list[str]) -> list[float]:
    """For each line, from 0 if it is like its neighbours to 1 if it has nothing in common with them.

    Numbers in the lines should be masked.
    """
    count = max(len(lines) // _NEIGHBOURHOOD, 1)
    edges = [len(lines) * n // count for n in range(count + 1)]
    return [score for start, end in pairwise(edges) for score in _within(lines[start:end])]


def _within(lines: list[str]) -> list[float]:
    repeats = Counter(lines)
    traits = {line: _traits(line) for line in repeats}
    shared = Counter(trait for line in lines for trait in traits[line])
    likeness = {line: sum(shared[trait] - 1 for trait in traits[line]) / len(lines) for line in repeats}
    usual = median(likeness[line] for line in lines) if lines else 0
    return [max(1 - likeness[line] / usual, 0) if usual >= _LEAST_ROUTINE else 0 for line in lines]


def _traits(line: str) -> list[tuple[int | str, str]]:
    """What lines of one routine have in common: their first words, their last, and their punctuation."""
    words = line.split()
    punctuation = _WORD.sub("", "".join(words))
    return [*enumerate(words[:_LEADING_WORDS]), ("last", "".join(words[-1:])), ("punctuation", punctuation)]
