"""One run of `distill`: the backlog goes to the judges in batches, one call at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

from memory_server.core import Core, Progress
from memory_server.distill import backlog, evidence, prompt, reply, state, storing
from memory_server.distill.digests import Digest
from memory_server.distill.judge import Judge
from memory_server.episode import links_in
from memory_server.errors import InvalidInput, JudgeFailed, JudgeUnavailable, StoreError
from memory_server.memory import Memory, new_id, tokens
from memory_server.text.escape import one_line, plural
from memory_server.text.secrets.redact import redact

#: The tokens of digests in one call. More would save instructions, but a small model reads a long prompt less well.
BATCH_TOKENS = 8000
#: A judge that fails so often in a row gets no more in this run.
_FAILURES_IN_A_ROW = 2
_MOST_ITEMS, _REFUSED_WIDTH = 30, 200


@dataclass
class Report(storing.Outcome):
    #: The id for `undo`, if a memory was stored or changed.
    run: str | None = None
    #: How many conversations were distilled, in how many calls, and the tokens sent to each judge.
    conversations: int = 0
    calls: int = 0
    judges: Counter[str] = field(default_factory=Counter)
    #: How many are still to do, are not finished yet, and were given up.
    waiting: int = 0
    unfinished: int = 0
    given_up: int = 0
    errors: list[str] = field(default_factory=list)


def first_batch(
    digests: Sequence[Digest], room: int, belongs: Callable[[Digest], bool] = lambda _: True
) -> list[Digest]:
    """The first digest, with those after it that belong with it and fit into so many tokens."""
    taken = list(digests[:1])
    for each in digests[1:]:
        if not belongs(each) or sum(tokens(one.text) for one in (*taken, each)) > room:
            break
        taken.append(each)
    return taken


class Distiller:
    """Distils one project. A background (`unasked`) run keeps to the daily cap, and skips a judge that failed lately."""

    def __init__(self, core: Core, *, unasked: bool, retry: bool = False) -> None:
        self._core, self._unasked, self._run = core, unasked, new_id()
        self._backlog = backlog.backlog(core, retry=retry)
        self.report = Report(unfinished=self._backlog.unfinished, given_up=len(self._backlog.given_up))
        self.report.waiting = len({each.episode.id for each in self._backlog.digests})
        self._failures, self._purged = Counter[Judge](), set[str]()
        self._left = list(self._backlog.digests)
        for judge in dict.fromkeys(map(self._judge, self._left)):
            # A background run inherits one conversation's environment, which must not redirect the other conversations.
            if unasked and (judge.is_redirected() or self._state().rests_until(judge.name, self._now())):
                self._set_aside(judge)
            elif obstacle := judge.obstacle():
                self._note_failure(judge, obstacle)
                if not core.dry_run:  # A dry run still says how much there is to send.
                    self._set_aside(judge)

    def has_work(self) -> bool:
        """Whether a judge would be called, as far as that can be told without writing its prompt."""
        return any(tokens(prompt.for_judge([each], [], [])) <= self._allowance() for each in self._left[:1])

    def judges(self) -> list[str]:
        """The names of the judges that the backlog is for."""
        return list(dict.fromkeys(self._judge(each).name for each in self._left))

    def run(self, progress: Progress, may_go_on: Callable[[], bool] = lambda: True) -> Report:
        """Send the backlog, and store what comes back. Each call is committed by itself. A dry run only counts."""
        total, done, failed = len(self._left), set[str](), set[str]()
        for judge, batch, text, shown in self._prompts():
            if not may_go_on():
                break
            progress(total - len(self._left), total)
            self.report.calls += 1
            self.report.judges[judge.name] += tokens(text)
            ids = {each.episode.id for each in batch}
            if self._core.dry_run or self._call(judge, batch, text, shown):
                self._left, done = self._left[len(batch) :], done | ids
            else:
                self._drop(ids)
                failed |= ids
            self.report.conversations = len(done - failed)
        unsent = {each.episode.id for each in self._left}
        self.report.waiting -= len((done - failed - unsent) | self._purged)
        return self.report

    def _prompts(self) -> Iterator[tuple[Judge, list[Digest], str, list[str]]]:
        """Each next batch with its judge, its prompt and the ids of the memories in that."""
        while self._left:
            batch = first_batch(self._left, BATCH_TOKENS, self._may_join_batch)
            judge = self._judge(self._left[0])
            while True:
                memories = evidence.related_memories(self._core, batch, partial(self._has_seen, judge))
                text = prompt.for_judge(batch, self._repeats.lines(batch), memories)
                if tokens(text) <= self._allowance():
                    break
                if not (batch := batch[: len(batch) // 2]):
                    return
            # A run takes minutes, and the digests were made at its start.
            if purged := backlog.purged_since(self._core, batch):
                self._purged |= purged
                self._drop(purged)
            else:
                yield judge, batch, text, [memory.id for memory in memories]

    def _has_seen(self, judge: Judge, memory: Memory) -> bool:
        """Whether this is the judge of a conversation that the memory was learned from."""
        if judge.command:
            return True
        with self._core.past.read() as tx:
            episodes = tx.episodes.get(links_in(memory.source)).values()
            return any(backlog.judge_of(self._core, tx, episode) == judge for episode in episodes)

    @cached_property
    def _repeats(self) -> evidence.Repeats:
        return evidence.Repeats(self._core)

    def _may_join_batch(self, digest: Digest) -> bool:
        """A conversation that the judge has failed on goes alone, so that it cannot take others down with it."""
        pair = {self._left[0].episode.id, digest.episode.id}
        return self._judge(digest) == self._judge(self._left[0]) and (
            len(pair) == 1 or pair.isdisjoint(self._backlog.suspects)
        )

    def _call(self, judge: Judge, batch: list[Digest], text: str, shown: list[str]) -> bool:
        """Whether the judge gave a reply that could be read and stored."""
        core, before = self._core, len(self.report.learned)
        try:
            printed = self._ask(judge, batch, text)
            if (items := reply.items_in(printed)) is None:
                raise judge.unusable(printed)
            self._store(items, batch, shown)
            backlog.mark_read(core, batch)
        except (JudgeFailed, StoreError) as error:
            self._failures[judge] += 1
            is_hopeless = isinstance(error, JudgeUnavailable | StoreError)
            if is_hopeless or self._failures[judge] >= _FAILURES_IN_A_ROW or self._unasked:
                self._set_aside(judge)
            self._note_failure(judge, str(error))
            with suppress(StoreError):  # The judge's back-off is saved elsewhere, and holds anyway.
                backlog.mark_failed(core, judge, batch, counts=not isinstance(error, JudgeUnavailable))
            return False
        self._failures[judge] = 0
        with state.changing(core.settings, self._now()) as saved:
            saved.succeed(judge.name)
            if self._unasked and (count := len(self.report.learned) - before):
                saved.untold[core.project or ""] = saved.untold.get(core.project or "", 0) + count
        return True

    def _ask(self, judge: Judge, batch: list[Digest], text: str) -> str:
        """The judge's reply. The prompt is counted before it is sent, since a call that fails may cost as much."""
        settings, episodes = self._core.settings, list(dict.fromkeys(each.episode.id for each in batch))
        call = state.Call(
            self._now(), self._core.project or "", judge.name, episodes, self._unasked, tokens(text)
        )
        with state.changing(settings, self._now()) as saved:
            saved.calls.append(call)
        printed = judge.ask(text, settings.distill_seconds)
        with state.changing(settings, self._now()) as saved:
            if call in saved.calls:
                saved.calls[saved.calls.index(call)].received = tokens(printed)
        return printed

    def _store(self, items: list[object], batch: list[Digest], shown: list[str]) -> None:
        # The turns are read again, so that nothing is learned from an episode that was purged during the call.
        with self._core.past.read() as tx:
            ids = dict.fromkeys(each.episode.id for each in batch)
            turns = [(reply.comparable(turn.text), turn) for key in ids for turn in tx.episodes.turns(key)]
        proposals = []
        for item in items[:_MOST_ITEMS]:
            try:
                proposals.append(reply.checked(self._core, item, turns, self._repeats))
            except InvalidInput as error:
                text = str(item.get("text", "") if isinstance(item, dict) else item)
                self._refuse(one_line(redact(text), _REFUSED_WIDTH), str(error))
        if beyond := items[_MOST_ITEMS:]:
            self._refuse(
                plural(len(beyond), "more item"), f"Only the first {_MOST_ITEMS} of a reply are read."
            )
        self.report.add(storing.store(self._core, proposals, shown, self._run))
        self.report.run = self._run if self.report.learned or self.report.replaced else None

    def _refuse(self, text: str, reason: str) -> None:
        self.report.refused.append({"text": text, "reason": reason})

    def _drop(self, ids: set[str]) -> None:
        self._left = [each for each in self._left if each.episode.id not in ids]

    def _set_aside(self, judge: Judge) -> None:
        self._left = [each for each in self._left if self._judge(each) != judge]

    def _note_failure(self, judge: Judge, cause: str) -> None:
        if cause not in self.report.errors:
            self.report.errors.append(cause)
        if not self._core.dry_run:
            with state.changing(self._core.settings, self._now()) as saved:
                saved.fail(judge.name, cause, self._now())

    def _allowance(self) -> float:
        cap = self._core.settings.distill_daily_tokens
        return (
            cap - self._state().sent_today(self._now(), only_unasked=True) if self._unasked else float("inf")
        )

    def _judge(self, digest: Digest) -> Judge:
        return self._backlog.judges[digest.episode.id]

    def _state(self) -> state.State:
        return state.last_saved(self._core.settings)

    def _now(self) -> float:
        return self._core.clock().timestamp()
