"""Measuring context rot in one conversation."""

import heapq
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from memory_server.clients.protocol import ToolCall, TranscriptListener
from memory_server.conversation.state import Conversation, Failure
from memory_server.guard.shell.writes import Write
from memory_server.memory import digest, tokens
from memory_server.text.escape import one_line, plural
from memory_server.text.excerpt import redacted_end, redacted_start
from memory_server.text.prompts import firmness, is_lasting_rule, statements, users_text, worth_keeping
from memory_server.text.signature import signature
from memory_server.text.speakers import Passage
from memory_server.text.terms import terms

_TOP, _MAX_RULES = 5, 200
_LARGE_OUTPUT, _LARGE_CONTEXT = 2000, 100_000
_MAX_TARGET = 2000
_FILLER = set(terms("never always keep use make sure anything must"))
_NOT = "(not)"
_NEGATES = re.compile(r"(?i)\b(?:never|not|no|\w+n't|avoid\w*|without|forbid\w*|off.limits|untouched)\b")
_CLAUSE = re.compile(r"(?:,| and|;) (?=(?:and )?(?:always|never|don't|do not)\b)")


@dataclass
class Compaction:
    #: After how many turns.
    turn: int
    trigger: str
    rules: int = 0
    dropped: list[str] = field(default_factory=list)
    #: Of the dropped ones, those that a hook put back.
    restored: list[str] = field(default_factory=list)


@dataclass
class Audit:
    transcript: str
    opening: str = ""
    prompts: int = 0
    turns: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    compactions: int = 0
    skipped_rows: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    peak_context: int = 0
    #: Tokens in the context at each turn.
    context: list[int] = field(default_factory=list)
    summaries: list[Compaction] = field(default_factory=list)
    rereads: list[dict[str, Any]] = field(default_factory=list)
    repeated_failures: list[dict[str, Any]] = field(default_factory=list)
    largest_outputs: list[dict[str, Any]] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    #: Arguments for `remember`, should the user want them stored.
    offers: list[dict[str, Any]] = field(default_factory=list)


class Auditor(TranscriptListener):
    """Builds an audit, keeping little of what it is told."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.report = Audit(name)
        self._work = Conversation()
        self._pending: dict[str, ToolCall] = {}
        self._shell_tools: set[str] = set()
        self._seen: set[int] = set()
        self._rules: dict[str, None] = {}
        self._contents: dict[str, str] = {}
        self._rereads: Counter[str] = Counter()
        self._wasted: Counter[str] = Counter()
        self._failures: dict[int, Failure] = {}
        self._largest: list[tuple[int, str, str]] = []
        self._just_compacted = False

    def skipped_row(self) -> None:
        self.report.skipped_rows += 1

    def took_turn(self) -> None:
        self.report.context.append(self.usage.context)

    def heard(self, passages: list[Passage]) -> None:
        """Take in one turn. Only the user's words in it count as a prompt or can state a rule."""
        passages = worth_keeping(passages)
        if typed := users_text(passage for passage in passages if passage.kind == "prompt"):
            self.report.prompts += 1
            self.report.opening = self.report.opening or one_line(typed, 100)
        # An answer is mostly an option that the agent worded, and "No, skip it" is no rule.
        words = users_text(p for p in passages if p.kind != "answer" or is_lasting_rule(p.text))
        for said in statements(words):
            if firmness(said) == 2 and len(said) < 1500 and len(self._rules) < _MAX_RULES and terms(said):
                self._rules[said] = None

    def called(self, key: str, call: ToolCall) -> None:
        # A resumed session may repeat rows.
        if hash(key) not in self._seen:
            self._seen.add(hash(key))
            self.report.tool_calls += 1
            self._pending[key] = replace(call, target=redacted_start(call.target, _MAX_TARGET))
            if call.kind == "shell":
                self._shell_tools.add(call.tool)

    def returned(self, key: str, text: str, *, failed: bool, rejected: bool) -> None:
        if hash(("result", key)) in self._seen:
            return
        self._seen.add(hash(("result", key)))
        self.report.tool_errors += failed
        call = self._pending.pop(key, ToolCall())
        target, part = call.target, call.part
        self._largest = heapq.nlargest(_TOP, [*self._largest, (tokens(text), call.tool, target)])
        if call.kind == "read" and not failed:
            if self._contents.get(target + part) == (content := digest(text)):
                self._rereads[target] += 1
                self._wasted[target] += tokens(text)
            self._contents[target + part] = content
        elif call.kind == "write" and not failed:
            self._work.edited(Write(target.replace("\\", "/").rpartition("/")[2]))
        elif call.kind == "shell" and failed and not rejected:
            failure = self._work.failed(target, signature(redacted_end(text, 30_000)))
            if failure.count > 1:
                self._failures[id(failure)] = failure
        elif call.kind == "shell" and not failed:
            before = dict(self._work.failures)
            self._work.passed(target)
            self._offer_fix([failure for key, failure in before.items() if key not in self._work.failures])
        self._work.forget_oldest()

    def _offer_fix(self, ended: list[Failure]) -> None:
        """The last failure of a command that now passes, with what was done since."""
        if ended and ended[-1].tried and len(self.report.offers) < _MAX_RULES:
            failure = ended[-1]
            fix = f"It passed after: {'; '.join(failure.tried[-4:])}"
            self.report.offers.append(
                {
                    "kind": "failure",
                    "text": f"`{failure.command}` failed.",
                    "error": failure.headline,
                    "fix": fix,
                }
            )

    def compacted(self, trigger: str) -> None:
        self.report.summaries.append(Compaction(len(self.report.context), trigger))
        self._just_compacted = True

    def summarised(self, summary: str) -> None:
        if not self._just_compacted:
            self.compacted("")
        self._just_compacted = False
        sentences = [_words(sentence) for sentence in re.split(r"(?<=[.!?])\s+|\n", summary[:200_000])]
        nearby = [one | other for one, other in zip(sentences, [*sentences[1:], set()], strict=True)]

        def kept(clause: str) -> bool:
            words = _words(clause) - _FILLER
            # "We added mocks" does not keep "never use mocks".
            return any(len(words & held) >= 0.7 * len(words) and words & {_NOT} <= held for held in nearby)

        self.report.summaries[-1].rules = len(self._rules)
        self.report.summaries[-1].dropped = [
            rule for rule in self._rules if not all(map(kept, _CLAUSE.split(rule)))
        ]

    def injected(self, text: str) -> None:
        for last in self.report.summaries[-1:]:
            last.restored += [rule for rule in last.dropped if rule in text and rule not in last.restored]

    def finish(self) -> Audit:
        """Sum up, once the whole transcript has been told."""
        report, usage = self.report, self.usage
        report.turns, report.compactions = len(report.context), len(report.summaries)
        report.input_tokens, report.output_tokens, report.total_tokens = (
            usage.input,
            usage.output,
            usage.input + usage.output,
        )
        report.peak_context = max(report.context, default=0)
        report.rereads = [
            {"path": p, "again": self._rereads[p], "tokens": n} for p, n in self._wasted.most_common(20)
        ]
        stubborn = sorted(self._failures.values(), key=lambda failure: -failure.count)[:20]
        report.repeated_failures = [
            {"command": f.command, "error": f.headline, "count": f.count} for f in stubborn
        ]
        report.largest_outputs = [
            {"tokens": n, "tool": t, "target": one_line(what, 120)} for n, t, what in self._largest if n
        ]
        dropped = {rule for summary in report.summaries for rule in summary.dropped}
        rules = [rule for rule in self._rules if rule in dropped or is_lasting_rule(rule)]
        report.offers[:0] = [{"kind": "constraint", "text": rule} for rule in rules]
        report.advice = _advice(report, self._shell_tools)
        return report


def _words(text: str) -> set[str]:
    return set(terms(_NEGATES.sub("", text))) | ({_NOT} if _NEGATES.search(text) else set())


def _advice(report: Audit, shell_tools: set[str]) -> list[str]:
    lost = {rule for summary in report.summaries for rule in summary.dropped if rule not in summary.restored}
    large = [output for output in report.largest_outputs if output["tokens"] >= _LARGE_OUTPUT]
    last = report.context[-1] if report.context else 0
    advice = {
        f"The context holds {last:,} tokens. Hand off now, and go on after /clear.": last >= _LARGE_CONTEXT,
        f"Compaction dropped {plural(len(lost), 'rule')}. Restate, or install the hooks.": lost,
        "The agent was compacted mid-task. A handoff before that point keeps what you choose.": any(
            s.trigger == "auto" for s in report.summaries
        ),
        "Files were read again unchanged. Have the agent `remember` what it learns, with the file's path.": report.rereads,
        "A command failed the same way repeatedly. Remember it with its fix, to be told next time.": report.repeated_failures,
        "Run noisy commands through `memserver run --`, which prints at most 1,000 tokens.": any(
            o["tool"] in shell_tools for o in large
        ),
        "Large reads and searches stay in the context. Ask for line ranges, or leave them to a subagent.": any(
            o["tool"] not in shell_tools for o in large
        ),
    }
    return [text for text, applies in advice.items() if applies]
