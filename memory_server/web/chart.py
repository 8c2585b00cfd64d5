"""The step chart that the audit draws."""

from collections.abc import Sequence
from typing import Any

_WIDTH, _HEIGHT, _MAX_POINTS = 800, 180, 400


def chart(values: Sequence[int], marks: Sequence[int]) -> dict[str, Any]:
    """The SVG path of the values, and how far across it each of the `marks` lies, which are places among them."""
    top, last = max(*values, 1), len(values) - 1
    kept = sorted({*range(0, last, last // _MAX_POINTS + 1), last})

    def across(n: int) -> int:
        return round(n / (last or 1) * _WIDTH * 0.97)

    steps = "".join(f"H{across(n)}V{_HEIGHT * (1 - values[n] / top):.1f}" for n in kept)
    return {"top": top, "path": f"M0 {_HEIGHT}{steps}H{_WIDTH}V{_HEIGHT}", "marks": list(map(across, marks))}
