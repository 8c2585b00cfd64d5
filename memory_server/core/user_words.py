"""Giving the user's words back after compaction: verbatim, and in order."""

import re
from collections.abc import Sequence

from memory_server.model import size
from memory_server.text.escape import clip, indented
from memory_server.text.prompts import firmness, statements
from memory_server.text.terms import terms

_GAP = " … "
_TO_THE_AGENT = re.compile(
    r"(?i)^\W*(?:never|always|don['’]?t|do not|no,|ok|okay|actually|please|keep|use|stop|avoid|only|from now)\b|\b(?:i|we|you|me)\b"
)


def _line(text: str) -> str:
    return "> " + indented(text)


def recollect(prompts: Sequence[str], room: int) -> tuple[list[str], bool]:
    """One line for each prompt, within `room` bytes; and whether that is all of them."""
    lines = list(map(_line, prompts))
    if sum(size(line) + 1 for line in lines) <= room:
        return lines, True
    pieces = [list(statements(prompt)) for prompt in prompts]
    places = [(p, s) for p, said in enumerate(pieces) for s in range(len(said))]
    firm = {(p, s): firmness(pieces[p][s]) for p, s in places}
    opening, used = [], 0
    for s, piece in enumerate(pieces[0]):
        used += size(piece)
        if used <= room // 4 or s == 0:
            opening.append((0, s))
    if pieces[0] and size(pieces[0][0]) > room // 2:
        pieces[0][0] = clip(pieces[0][0], room // 4) + " …"
    # What lifts or narrows a rule may be worded in any way, but it names the same things.
    words = {place: set(terms(pieces[place[0]][place[1]])) for place in places}
    ruled: set[str] = set()
    for place in places:
        if not firm[place] and len(words[place] & ruled) >= max(2, len(words[place]) / 3):
            firm[place] = 1
        elif firm[place] == 2:
            ruled |= words[place]

    def weight(place: tuple[int, int]) -> int:
        """ "Never do this" is said to the agent. "The file must exist" may only describe something."""
        return -firm[place] - 2 * bool(_TO_THE_AGENT.search(pieces[place[0]][place[1]]))

    # The newest first, so that a rule is never kept while the later word that lifts it is dropped.
    rules = sorted((place for place in reversed(places) if firm[place]), key=weight)
    latest = [place for place in places if place[0] == len(prompts) - 1][:6]
    # Short prompts are mostly steering, and cheap.
    brief = sorted(
        (place for place in places if len(prompts[place[0]]) <= 200), key=lambda place: len(prompts[place[0]])
    )
    chosen, seen = set(), set()
    for p, s in (*opening, *rules, *latest, *brief):
        cost = size(indented(pieces[p][s])) + size(_GAP) + 1
        repeated = (p > 0 and pieces[p][s] in seen) or (p, s) in chosen
        if cost <= room and not repeated:
            chosen.add((p, s))
            seen.update([pieces[p][s]] if p else [])
            room -= cost
    kept: dict[int, str] = {}
    for p, s in sorted(chosen):
        joint = "" if p not in kept else " " if (p, s - 1) in chosen else _GAP
        kept[p] = kept.get(p, "") + joint + pieces[p][s]
    return list(map(_line, kept.values())), False
