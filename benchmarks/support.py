"""Makes tests/support importable as `support` when a benchmark is run as a script."""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parent.parent / "tests" / "support")]
