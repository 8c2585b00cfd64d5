"""Merging what is the same, and queueing what may be."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import multimode

import numpy as np

from memory_server.core import Core
from memory_server.embedding import Entailer, Vectors
from memory_server.errors import ModelUnavailable
from memory_server.memories import vectors
from memory_server.memories.batches import in_short_transactions
from memory_server.memories.limits import can_meet
from memory_server.memories.muting import muted
from memory_server.memories.questions import pair_id, question, reversal_id
from memory_server.memories.status import superseded
from memory_server.memory import Memory
from memory_server.text.escape import one_line
from memory_server.text.sameness import canonical, fingerprint
from memory_server.text.signature import signature
from memory_server.upkeep import duplicates
from memory_server.upkeep.journal import ACTION_TEXT_WIDTH, Action, Journal, Step

#: How many vectors are multiplied at once.
_BLOCK = 2048
#: How many neighbours are kept for each memory.
_NEIGHBOURS_KEPT = 4
#: The most memories, or pairs of wordings, that one memory is compared with.
_MAX_RIVALS = 20
#: How far the chain of wordings that were merged into a memory is followed.
_MAX_WORDINGS = 1000
_MARKED_AT_ONCE = 200


@dataclass(frozen=True)
class Neighbours:
    seq: int
    #: Cosine and seq, the nearest first.
    nearest: list[tuple[float, int]]


def _vectors(core: Core, seqs: list[int]) -> tuple[list[int], Vectors]:
    with core.store.read() as tx:
        rows = tx.upkeep.statements(seqs)
    # A vector of another size is damage, which `doctor` reports.
    usual = multimode(len(vector) for _, vector in rows)[:1]
    rows = [(seq, vector) for seq, vector in rows if len(vector) in usual]
    matrix = np.frombuffer(b"".join(vector for _, vector in rows), dtype=np.float32)
    return [seq for seq, _ in rows], matrix.reshape(len(rows), -1 if rows else 0)


def neighbours(core: Core, partition: int, least: float) -> Iterator[list[Neighbours]]:
    """Yield, in blocks, each new memory of a partition with its nearest others above the cosine `least`."""
    with core.store.read() as tx:
        new = tx.upkeep.seqs(partition, new=True)
        everyone = tx.upkeep.seqs(partition, new=False) if new else []
    for start in range(0, len(new), _BLOCK):
        seqs, block = _vectors(core, new[start : start + _BLOCK])
        found: list[list[tuple[float, int]]] = [[] for _ in seqs]
        cosine_to_beat = np.full(len(seqs), least, dtype=np.float32)
        for offset in range(0, len(everyone), _BLOCK):
            others, matrix = _vectors(core, everyone[offset : offset + _BLOCK])
            if not (seqs and others) or matrix.shape[1] != block.shape[1]:
                continue
            cosines = block @ matrix.T
            for row in np.flatnonzero(cosines.max(axis=1) > cosine_to_beat).tolist():
                best = np.argpartition(-cosines[row], min(_NEIGHBOURS_KEPT, len(others) - 1))[
                    : _NEIGHBOURS_KEPT + 1
                ].tolist()
                close = [(float(cosines[row, n]), others[n]) for n in best if cosines[row, n] > least]
                without_itself = (pair for pair in close if pair[1] != seqs[row])
                found[row] = sorted({*found[row], *without_itself}, reverse=True)[:_NEIGHBOURS_KEPT]
                cosine_to_beat[row] = found[row][-1][0] if len(found[row]) == _NEIGHBOURS_KEPT else least
        yield [Neighbours(seq, nearest) for seq, nearest in zip(seqs, found, strict=True)]


def _survivor(merge: Step) -> Memory:
    """The memory that a merge keeps, with what it inherited."""
    _, survivor, _ = merge.changes[0]
    return survivor


class Merger:
    """Merges within one space, and so never across projects or scopes."""

    def __init__(self, journal: Journal, space: str, entailer: Entailer | None) -> None:
        self.journal, self.core, self.space, self.entailer = journal, journal.core, space, entailer
        self.muted = muted(self.core.past)
        with self.core.store.read() as tx:
            self.asked = {q.id: q for q in tx.reviews.in_spaces([space], answered=None)}

    def run(self) -> None:
        """Merge equal texts and equal errors, then compare each new memory with its nearest neighbours."""
        with self.core.store.read() as tx:
            twins = tx.memories.having(
                "fingerprint", tx.upkeep.repeated(self.space, "fingerprint"), [self.space]
            )
        self._merge_equal(twins, lambda m: fingerprint(m.text), lambda a, b: True, "the same words")
        with self.core.store.read() as tx:
            failures = tx.memories.having("error", None, [self.space])
        self._merge_equal(
            failures, lambda m: signature(m.error or "").key, duplicates.repeats_failure, "the same error"
        )
        with self.core.store.read() as tx:
            partitions = [
                partition for partition in tx.search.partitions([self.space]) if not partition.retired
            ]
            new = any(tx.upkeep.seqs(partition.id, new=True) for partition in partitions)
        try:
            base = vectors.baseline(self.core) if new else 0
        except ModelUnavailable:
            return
        for partition in partitions:
            for block in neighbours(self.core, partition.id, base + duplicates.NEARBY * (1 - base)):
                self._compare(block, base)
                # If entailment failed, they are not marked as compared, so the next run tries again.
                if not self.journal.report.dry_run and (self.entailer or not self.core.settings.entailment):
                    seqs = [each.seq for each in block]
                    parts = (seqs[n : n + _MARKED_AT_ONCE] for n in range(0, len(seqs), _MARKED_AT_ONCE))
                    in_short_transactions(
                        self.core, [self.space], parts, lambda tx, part: tx.upkeep.mark_compared(part)
                    )

    def _is_candidate(self, memory: Memory) -> bool:
        """Whether the memory is in force and of a sort that may be merged or asked about."""
        live = memory.status == "active" and not memory.expired(self.core.clock())
        return live and not (
            memory.damage
            or memory.is_learned
            or memory.kind == "handoff"
            or memory.id in self.journal.retired
        )

    def _settled(self, first: Memory, second: Memory) -> bool:
        """The user has said to keep both, or has undone their merge."""
        answer = self.asked.get(pair_id(first.id, second.id))
        return bool(answer and answer.verdict) or all(
            reversal_id(m.id, "merged") in self.asked for m in (first, second)
        )

    def _mergeable(self, first: Memory, second: Memory) -> bool:
        """Whether a merge would lose nothing and go against no answer of the user's."""
        # A file owns its entries: an import or a pull may remove the survivor, and the other with it.
        owned = any(m.shared or m.rule_file for m in (first, second))
        # A merge would silence the other memory, or give the muted one's words a new way in.
        is_muted = not self.muted.isdisjoint([first.id, second.id])
        return not (owned or is_muted or self._settled(first, second) or duplicates.clash(first, second))

    def _merged(self, survivor: Memory, other: Memory, reason: str) -> Step:
        """The step that merges `other` into `survivor`."""
        at = self.journal.cause.at
        retired = replace(superseded(other, "merged", survivor.id), updated_at=at)
        changes = [
            (survivor, duplicates.absorbed(survivor, other, at), "absorbed"),
            (other, retired, "merged"),
        ]
        return Step(
            Action(
                "merged",
                other.id,
                f"{reason} as {survivor.id}",
                one_line(other.text, ACTION_TEXT_WIDTH),
                survivor.id,
            ),
            changes,
        )

    def _merge_equal(
        self,
        found: list[Memory],
        key: Callable[[Memory], str],
        same: Callable[[Memory, Memory], bool],
        reason: str,
    ) -> None:
        groups = defaultdict(list)
        for memory in filter(self._is_candidate, found):
            groups[key(memory)].append(memory)
        steps = []
        for group in groups.values():
            survivors: list[Memory] = []
            for memory in sorted(group, key=lambda m: (not m.fix, m.created_at)):
                for n, survivor in enumerate(survivors[:_MAX_RIVALS]):
                    if self._mergeable(survivor, memory) and same(survivor, memory):
                        steps.append(self._merged(survivor, memory, reason))
                        survivors[n] = _survivor(steps[-1])
                        break
                else:
                    survivors.append(memory)
        self.journal.write(self.space, steps)

    def _compare(self, block: list[Neighbours], base: float) -> None:
        """Merge each new memory with its paraphrases, and queue the doubtful pairs for review.

        `base` is the cosine that the model gives unrelated texts.
        """
        close = base + duplicates.CLOSE * (1 - base)
        block = [new for new in block if new.nearest and new.nearest[0][0] >= close]
        seqs = {new.seq for new in block} | {seq for new in block for _, seq in new.nearest}
        with self.core.store.read() as tx:
            memories = tx.memories.at(seqs)
        questions = []
        for new in block:
            rivals = [
                ((cosine - base) / (1 - base), seq)
                for cosine, seq in new.nearest
                if seq in memories and self._is_candidate(memories[seq])
            ]
            questions += self._compare_with_rivals(new.seq, rivals, memories)
        # A later merge may have retired one side of an earlier question.
        retired = self.journal.retired
        still_open = [step for step in questions if retired.isdisjoint([step.action.id, step.action.other])]
        self.journal.write(self.space, still_open)

    def _compare_with_rivals(
        self, seq: int, rivals: list[tuple[float, int]], memories: dict[int, Memory]
    ) -> list[Step]:
        """Merge one memory with the rivals that mean the same. Returns the question on the nearest, if any.

        `rivals` are cosines and seqs, the nearest first. A merge's survivor is updated in `memories`.
        """
        questions = []
        for rank, (cosine, rival) in enumerate(rivals):
            both_live = all(each in memories and self._is_candidate(memories[each]) for each in (seq, rival))
            if cosine < duplicates.CLOSE or not both_live:
                break
            older_seq, newer_seq = sorted((seq, rival), key=lambda each: (memories[each].created_at, each))
            older, newer = memories[older_seq], memories[newer_seq]
            from_one_file = older.rule_file and older.origin == newer.origin
            if from_one_file or self._settled(older, newer) or not can_meet(older, newer):
                continue
            may_merge = cosine >= duplicates.PARAPHRASE and self._mergeable(older, newer)
            if may_merge and self._paraphrases(older, newer):
                step = self._merged(older, newer, "the same meaning")
                self.journal.write(self.space, [step])
                memories[older_seq] = _survivor(step)
            elif rank == 0 and pair_id(older.id, newer.id) not in self.asked:
                next_cosines = [other for other, _ in rivals[1:]]
                if duplicates.suspicious(older, newer, cosine, next_cosines):
                    questions.append(self._ask(older, newer))
        return questions

    def _ask(self, older: Memory, newer: Memory) -> Step:
        """Note the pair as asked about, and return the step that queues it for review."""
        kind, reason = duplicates.verdict(older, newer)
        asked = question(self.core, kind, older, newer)
        self.asked[pair_id(older.id, newer.id)] = asked
        text = one_line(newer.text, ACTION_TEXT_WIDTH)
        return Step(
            Action("queued", newer.id, f"{kind} with {older.id}? {reason}", text, older.id), question=asked
        )

    def _paraphrases(self, first: Memory, second: Memory) -> bool:
        """Whether both mean the same. All wordings merged into each are compared, lest A merge with C through B."""
        if self.entailer is None or not duplicates.may_be_judged(first, second):
            return False
        sides = [
            list({canonical(m.text): m for m in self._wordings(memory)}.values())
            for memory in (first, second)
        ]
        pairs = [(one, other) for one in sides[0] for other in sides[1]]
        if len(pairs) > _MAX_RIVALS or not all(duplicates.may_be_judged(*pair) for pair in pairs):
            return False
        try:
            return all(self.entailer.equivalent([(one.text, other.text) for one, other in pairs]))
        except ModelUnavailable as error:
            self.entailer = None
            if str(error) not in self.journal.report.problems:
                self.journal.report.problems.append(str(error))
            return False

    def _wordings(self, memory: Memory) -> list[Memory]:
        found, edge = [memory], [memory]
        with self.core.store.read() as tx:
            while edge and len(found) < _MAX_WORDINGS:
                earlier = tx.memories.having("replaced_by", [m.id for m in edge], [self.space])
                found += (edge := [m for m in earlier if m.status_code == "merged"])
        return found
