"""Guessing how far away a query's nearest sign bits lie.

sqlite-vec spends most of a large search on sorting what will not make the cut. Told a greatest distance,
it is four times as fast. A sample of the shelf gives that distance.
"""

from typing import Any

from memory_server.store.schema import EMBEDDED, PASSAGES_PER_MEMORY

#: On a shelf with fewer documents, a search is fast without a cutoff.
_LARGE = 5000
#: About how many passages are sampled.
_SAMPLE = 2000
#: A sample serves until its shelf has grown or shrunk by this share.
_MAX_DRIFT = 0.25
#: The guess takes in this many more sampled passages, since a sample is rough at its near end.
_MARGIN = 4


class Cutoffs:
    def __init__(self) -> None:
        #: By shelf: its size when sampled, and the sample. None after one search, which may be the only one.
        self._samples: dict[int, tuple[int, bytes] | None] = {}

    def guess(self, connection: Any, shelf: int, bits: bytes, count: int) -> int | None:
        """A distance within which about twice `count` passages lie. It may be wrong."""
        (size,) = connection.execute("SELECT documents FROM shelves WHERE id = ?", [shelf]).fetchone()
        if size < _LARGE:
            return None
        if shelf not in self._samples:
            self._samples[shelf] = None
            return None
        sampled, sample = self._samples[shelf] or (0, b"")
        if abs(size - sampled) > size * _MAX_DRIFT or len(sample) % len(bits):
            chosen = f"SELECT seq * {PASSAGES_PER_MEMORY} FROM documents WHERE shelf = ? AND stage >= {EMBEDDED} AND seq % ? = 0"
            keys = connection.execute(chosen, [shelf, size // _SAMPLE]).fetchall()
            rows = (
                connection.execute("SELECT bits FROM bits WHERE rowid = ?", key).fetchone() for key in keys
            )
            sample = b"".join(row[0] for row in rows if row)
            self._samples[shelf] = size, sample
        import numpy as np

        matrix = np.frombuffer(sample, np.uint8).reshape(-1, len(bits))
        distances = np.sort(np.bitwise_count(matrix ^ np.frombuffer(bits, np.uint8)).sum(axis=1))
        place = 2 * count * len(distances) // size + _MARGIN
        return int(distances[place]) if place < len(distances) else None
