"""The step chart that the trends and the audit draw."""

from collections.abc import Sequence
from typing import Any

_CHART_WIDTH, _CHART_HEIGHT, _MAX_POINTS = 800, 180, 400


def chart(xs: Sequence[float], *series: Sequence[int], marks: Sequence[float] = ()) -> dict[str, Any]:
    """A step chart, with an SVG path for each series. The first series sets the scale."""
    top, span = max(*series[0], 1), (xs[-1] - xs[0]) or 1
    kept = sorted({*range(0, len(xs), len(xs) // _MAX_POINTS + 1), len(xs) - 1})

    def across(x: float) -> int:
        return round((x - xs[0]) / span * _CHART_WIDTH * 0.97)

    steps = (
        "".join(f"H{across(xs[n])}V{_CHART_HEIGHT * (1 - values[n] / top):.1f}" for n in kept)
        for values in series
    )
    return {
        "top": top,
        "paths": [f"M0 {_CHART_HEIGHT}{path}H{_CHART_WIDTH}V{_CHART_HEIGHT}" for path in steps],
        "marks": list(map(across, marks)),
    }
