"""The moments at which memory acted in a conversation, as its records show them. Only what a hook observed is here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from memory_server.store.conversations import Record


@dataclass(frozen=True)
class Moment:
    """Something that the product said, with the commands that led to it and followed it."""

    said: Record
    #: The user's latest prompt before it.
    prompt: Record | None = None
    #: The command that was stopped, or that failed with its error.
    call: Record | None = None
    #: After a fix, that agent's next command which did more than read. Its kind is "passed" or "failed".
    next_command: Record | None = None

    def ids(self, role: str) -> list[str]:
        """The memories and episodes that it gave in this role. See `Record.about`."""
        return list(self.said.about.get(role, ()))

    @property
    def outcome(self) -> str | None:
        """How the next command ended, if one was seen."""
        return self.next_command.kind if self.next_command else None


#: For each figure, how much a moment adds to it. The last two count bytes.
FIGURES: dict[str, Callable[[Moment], int]] = {
    "calls_stopped": lambda m: m.said.kind == "denial",
    "calls_asked": lambda m: m.said.kind == "question",
    "fixes_offered": lambda m: bool(m.ids("fixes")),
    "fixes_passed": lambda m: m.outcome == "passed",
    "fixes_failed": lambda m: m.outcome == "failed",
    "fixes_untried": lambda m: bool(m.ids("fixes")) and not m.outcome,
    "memories_brought": lambda m: len(m.ids("brought")),
    "episodes_quoted": lambda m: len(m.ids("quoted")),
    "rules_restored": lambda m: len(m.ids("restored")),
    # A question goes to the user, and costs the agent nothing.
    "tokens": lambda m: m.said.size if m.said.kind in ("injection", "denial") else 0,
    "tool_tokens": lambda m: m.said.size if m.said.kind == "tool reply" else 0,
}
#: The kinds of record that moments are made of.
KINDS = ("injection", "denial", "question", "tool reply", "call", "passed", "failed")


def moments_in(records: Iterable[Record]) -> list[Moment]:
    """The moments among these records, in order of time."""
    said: list[tuple[Record, Record | None, object]] = []
    calls, outcomes = dict[object, Record](), dict[object, Record]()
    prompt: Record | None = None
    # A denial is stored by the next hook, which may be that of a later prompt.
    for record in sorted(records, key=lambda each: each.at):
        if record.speaker == "product":
            said.append((record, prompt, record.about.get("moment")))
        elif record.kind == "prompt":
            prompt = record
        elif key := record.about.get("moment"):
            (calls if record.kind == "call" else outcomes)[key] = record
    return [Moment(record, prompt, calls.get(key), outcomes.get(key)) for record, prompt, key in said]
