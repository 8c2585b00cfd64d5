"""Merging what is the same, and queueing what may be."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from memory_server.embedding import Entailer
from memory_server.errors import ModelUnavailable
from memory_server.memories import vectors
from memory_server.memories.batches import in_short_transactions
from memory_server.memories.questions import pair_id, question, reversal_id
from memory_server.memories.status import superseded
from memory_server.memory import Memory
from memory_server.text.escape import one_line
from memory_server.text.sameness import canonical, fingerprint
from memory_server.text.signature import signature
from memory_server.upkeep import duplicates
from memory_server.upkeep.journal import Action, Journal, Step
from memory_server.upkeep.neighbours import Neighbours, neighbours

_MAX_RIVALS = 20


class Merger:
    """For one space: so never across projects or scopes."""

    def __init__(self, journal: Journal, space: str, entailer: Entailer | None) -> None:
        self.journal, self.core, self.space, self.entailer = journal, journal.core, space, entailer
        with self.core.store.read() as tx:
            self.asked = {q.id: q for q in tx.reviews.in_spaces([space], answered=None)}

    def run(self) -> None:
        self._merge_equal("fingerprint", lambda m: fingerprint(m.text), lambda a, b: True, "the same words")
        self._merge_equal(
            "signature", lambda m: signature(m.error or "").key, duplicates.repeats_failure, "the same error"
        )
        with self.core.store.read() as tx:
            shelves = [shelf for shelf in tx.search.shelves([self.space]) if not shelf.retired]
            new = any(tx.upkeep.seqs(shelf.id, new=True) for shelf in shelves)
        try:
            base = vectors.baseline(self.core) if new else 0
        except ModelUnavailable:
            return
        for shelf in shelves:
            for block in neighbours(self.core, shelf.id, base + duplicates.NEARBY * (1 - base)):
                self._compare(block, base)
                # If entailment broke down, these are owed another look.
                if not self.journal.report.dry_run and (self.entailer or not self.core.settings.entailment):
                    seqs = [each.seq for each in block]
                    parts = (seqs[n : n + 200] for n in range(0, len(seqs), 200))
                    in_short_transactions(
                        self.core, [self.space], parts, lambda tx, part: tx.upkeep.mark_compared(part)
                    )

    def _candidate(self, memory: Memory) -> bool:
        live = memory.status == "active" and not memory.expired(self.core.clock())
        return live and not (memory.damage or memory.kind == "handoff" or memory.id in self.journal.retired)

    def _settled(self, first: Memory, second: Memory) -> bool:
        """The user has said to keep both, or has undone their merge."""
        answer = self.asked.get(pair_id(first.id, second.id))
        return bool(answer and answer.verdict) or all(
            reversal_id(m.id, "merged") in self.asked for m in (first, second)
        )

    def _mergeable(self, first: Memory, second: Memory) -> bool:
        # A file owns its entries: an import or a pull may remove the survivor, and the other with it.
        owned = any(m.shared or m.rule_file for m in (first, second))
        return not (owned or self._settled(first, second) or duplicates.clash(first, second))

    def _merged(self, survivor: Memory, other: Memory, reason: str) -> Step:
        at = self.journal.cause.at
        retired = replace(superseded(other, "merged", survivor.id), updated_at=at)
        changes = [
            (survivor, duplicates.absorbed(survivor, other, at), "absorbed"),
            (other, retired, "merged"),
        ]
        return Step(
            Action("merged", other.id, f"{reason} as {survivor.id}", one_line(other.text, 100), survivor.id),
            changes,
        )

    def _merge_equal(
        self, column: str, key: Callable[[Memory], str], same: Callable[[Memory, Memory], bool], reason: str
    ) -> None:
        groups = defaultdict(list)
        with self.core.store.read() as tx:
            for memory in tx.memories.having(column, tx.upkeep.repeated(self.space, column), [self.space]):
                if self._candidate(memory):
                    groups[key(memory)].append(memory)
        steps = []
        for group in groups.values():
            survivors: list[Memory] = []
            for memory in sorted(group, key=lambda m: (not m.fix, m.created_at)):
                for n, survivor in enumerate(survivors[:_MAX_RIVALS]):
                    if self._mergeable(survivor, memory) and same(survivor, memory):
                        steps.append(self._merged(survivor, memory, reason))
                        survivors[n] = steps[-1].changes[0][1]
                        break
                else:
                    survivors.append(memory)
        self.journal.write(self.space, steps)

    def _compare(self, block: list[Neighbours], base: float) -> None:
        close = base + duplicates.CLOSE * (1 - base)
        block = [each for each in block if each.nearest and each.nearest[0][0] >= close]
        with self.core.store.read() as tx:
            held = tx.memories.at({seq for each in block for _, seq in [(0, each.seq), *each.nearest]})
        queued = []
        for each in block:
            rivals = [((cosine - base) / (1 - base), seq) for cosine, seq in each.nearest if seq in held]
            rivals = [(cosine, seq) for cosine, seq in rivals if self._candidate(held[seq])]
            for n, (cosine, seq) in enumerate(rivals):
                if cosine < duplicates.CLOSE or not all(
                    s in held and self._candidate(held[s]) for s in (each.seq, seq)
                ):
                    break
                older, newer = sorted((each.seq, seq), key=lambda s: (held[s].created_at, s))
                first, second = held[older], held[newer]
                if self._settled(first, second) or (first.rule_file and first.origin == second.origin):
                    continue
                if (
                    cosine >= duplicates.PARAPHRASE
                    and self._mergeable(first, second)
                    and self._paraphrases(first, second)
                ):
                    step = self._merged(first, second, "the same meaning")
                    self.journal.write(self.space, [step])
                    held[older] = step.changes[0][1]
                elif n == 0 and pair_id(first.id, second.id) not in self.asked:
                    if duplicates.suspicious(first, second, cosine, [other for other, _ in rivals[1:]]):
                        found = duplicates.verdict(first, second)
                        asked = self.asked[pair_id(first.id, second.id)] = question(
                            self.core, found[0], first, second
                        )
                        action = Action(
                            "queued",
                            second.id,
                            f"{found[0]} with {first.id}? {found[1]}",
                            one_line(second.text, 100),
                            first.id,
                        )
                        queued.append(Step(action, question=asked))
        retired = self.journal.retired
        self.journal.write(
            self.space, [s for s in queued if retired.isdisjoint([s.action.id, s.action.other])]
        )

    def _paraphrases(self, first: Memory, second: Memory) -> bool:
        """Every wording on one side against every wording on the other, so that A never reaches C through B."""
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
            while edge and len(found) < 1000:
                earlier = tx.memories.having("replaced_by", [m.id for m in edge], [self.space])
                found += (edge := [m for m in earlier if m.status_code == "merged"])
        return found
