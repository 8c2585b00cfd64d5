"""Cutting long text into passages, so that a fact at its end has a vector of its own."""

import re

#: A text of up to so many characters is one passage.
_WHOLE = 600
_PASSAGE = 400
_BREAK = re.compile(r"(?<=[.!?:;])\s+|\n\s*|(?<=[。！？])")

Span = tuple[int, int]


def passages(text: str) -> list[Span]:
    """Consecutive spans that cover the text and end, where they can, with a sentence."""
    spans: list[Span] = []
    start = 0
    while len(text) - start > (_PASSAGE if spans else _WHOLE):
        earliest, latest = start + _PASSAGE // 3, start + _PASSAGE
        breaks = [found.end() for found in _BREAK.finditer(text, earliest, latest)]
        stop = breaks[-1] if breaks else text.rfind(" ", earliest, latest) + 1 or latest
        spans.append((start, stop))
        start = stop
    return [*spans, (start, len(text))]
