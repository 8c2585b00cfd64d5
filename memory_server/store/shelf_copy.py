"""A small shelf's terms and vectors as arrays, which are far quicker to search than its indexes.

A copy never changes, so threads can share it. Within it, a document is known by its position in `seqs`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from memory_server.store.schema import BYTES_PER_DIMENSION
from memory_server.store.shelves import Shelf

Numbers = NDArray[np.int64]
Vectors = NDArray[np.float32]
_GONE = -1


def _hashes(terms: Sequence[str]) -> Numbers:
    return np.fromiter(map(hash, terms), np.int64, len(terms))


@dataclass(frozen=True)
class ShelfCopy:
    #: The state of the shelf that this is a copy of.
    shelf: Shelf
    #: For each document, its seq and its number of terms. One that has changed keeps its place, without a seq.
    seqs: Numbers
    lengths: Numbers
    #: A column for each passage: its document, its start and its stop.
    passages: Numbers
    #: These two hold what was read at first, and then what was added since, so that a change copies little.
    #: The passages' vectors; and the postings, with a column for each term of each document: the term's hash, the
    #: document, and how often it holds the term. They are in the order of the hashes.
    vectors: tuple[Vectors, ...]
    postings: tuple[Numbers, ...]
    #: How many changed documents it has taken in since it was read.
    taken_in: int = 0

    @classmethod
    def of(
        cls,
        shelf: Shelf,
        documents: Sequence[tuple[int, int, str]],
        passages: Sequence[tuple[int, int, int, bytes]],
        width: int,
    ) -> "ShelfCopy":
        """A copy of these rows. A damaged vector of another size is left out, and `doctor` reports it."""
        documents = sorted(documents)
        passages = [row for row in passages if len(row[3]) == width * BYTES_PER_DIMENSION]
        seqs = np.array([row[0] for row in documents], np.int64)
        lengths = np.array([row[1] for row in documents], np.int64)
        spans = np.array([row[:3] for row in passages], np.int64).reshape(-1, 3).T.copy()
        spans[0] = np.searchsorted(seqs, spans[0])
        vectors = np.frombuffer(b"".join(row[3] for row in passages), np.float32).reshape(-1, width)
        postings = _postings([row[2].split() for row in documents])
        return cls(shelf, seqs, lengths, spans, (vectors,), (postings,))

    def updated(self, changed: Sequence[int], added: "ShelfCopy") -> "ShelfCopy":
        """This copy without the documents whose seqs are `changed`, and with the `added` ones."""
        count = len(self.seqs)
        postings = np.concatenate(
            [*self.postings[1:], np.add(added.postings[0], [[0], [count], [0]])], axis=1
        )
        return ShelfCopy(
            added.shelf,
            np.concatenate([np.where(np.isin(self.seqs, changed), _GONE, self.seqs), added.seqs]),
            np.concatenate([self.lengths, added.lengths]),
            np.concatenate([self.passages, np.add(added.passages, [[count], [0], [0]])], axis=1),
            (self.vectors[0], np.concatenate([*self.vectors[1:], *added.vectors])),
            (self.postings[0], postings.take(postings[0].argsort(kind="stable"), axis=1)),
            self.taken_in + len(changed),
        )

    @property
    def width(self) -> int:
        """How many dimensions its vectors have."""
        return int(self.vectors[0].shape[1])

    @property
    def present(self) -> NDArray[np.bool_]:
        """For each document, whether it is still on the shelf."""
        return np.not_equal(self.seqs, _GONE)

    def holding(self, terms: Sequence[str]) -> Numbers:
        """A column for each term in each document that holds it: the term's position, the document's, and how often."""
        hashes, found = _hashes(terms), [np.empty((3, 0), np.int64)]
        for postings in self.postings if terms else ():
            starts = postings[0].searchsorted(hashes)
            sizes = postings[0].searchsorted(hashes, "right") - starts
            term = np.arange(len(terms)).repeat(sizes)
            found.append(
                postings.take(np.arange(len(term)) + (starts + sizes - sizes.cumsum())[term], axis=1)
            )
            found[-1][0] = term
        columns = np.concatenate(found, axis=1)
        return columns.compress(self.present[columns[1]], axis=1) if self.taken_in else columns

    def cosines(self, vector: bytes) -> Vectors:
        """That of each passage with the vector."""
        asked = np.frombuffer(vector, np.float32)
        # vecdot, unlike @, wakes no BLAS threads, which would then spin.
        return np.concatenate([np.vecdot(part, asked) for part in self.vectors])


def _postings(documents: Sequence[Sequence[str]]) -> Numbers:
    hashes = _hashes(list(chain.from_iterable(documents)))
    owners = np.arange(len(documents)).repeat(np.fromiter(map(len, documents), np.int64))
    order = hashes.argsort(kind="stable")
    hashes, owners = hashes[order], owners[order]
    is_first = np.ones(len(hashes), np.bool_)
    is_first[1:] = (hashes[1:] != hashes[:-1]) | (owners[1:] != owners[:-1])
    (firsts,) = is_first.nonzero()
    return np.array([hashes[firsts], owners[firsts], np.diff(firsts, append=len(hashes))], np.int64)
