"""What the templates draw: charts, and the words by which two texts differ."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

_WIDTH, _HEIGHT, _MAX_POINTS = 800, 180, 400


def chart(xs: Sequence[float], *series: Sequence[int], marks: Sequence[float] = ()) -> dict[str, Any]:
    """Steps, as SVG paths. The first series sets the scale."""
    top, span = max(*series[0], 1), (xs[-1] - xs[0]) or 1
    kept = sorted({*range(0, len(xs), len(xs) // _MAX_POINTS + 1), len(xs) - 1})

    def across(x: float) -> int:
        return round((x - xs[0]) / span * _WIDTH * 0.97)

    steps = (
        "".join(f"H{across(xs[n])}V{_HEIGHT * (1 - values[n] / top):.1f}" for n in kept) for values in series
    )
    return {
        "top": top,
        "paths": [f"M0 {_HEIGHT}{path}H{_WIDTH}V{_HEIGHT}" for path in steps],
        "marks": list(map(across, marks)),
    }


def marked(text: str, other: str) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether the other lacks it."""
    words, theirs = (re.findall(r"\s+|[A-Za-z0-9_']+|\S", each) for each in (text, other))
    edits = SequenceMatcher(None, words[:1500], theirs[:1500], autojunk=False).get_opcodes()
    pieces = [
        ("".join(words[start:stop]), tag != "equal") for tag, start, stop, _, _ in edits if stop > start
    ]
    return [*pieces, ("".join(words[1500:]), False)]
