"""The measure of a conversation's size, for `audit` and the hooks alike."""

from dataclasses import dataclass, field

_RECENT = 20


@dataclass
class Usage:
    #: Tokens that the latest request held.
    context: int = 0
    #: Of all requests, cached ones included.
    input: int = 0
    output: int = 0
    #: How much of the transcript has been counted.
    offset: int = 0
    #: The latest messages, with their output so far.
    recent: dict[str, int] = field(default_factory=dict)

    def count(self, message: str, sent: int, received: int, main: bool) -> bool:
        """A message has a row for each of its blocks, and counts once. True for a new turn of the main agent."""
        new = message not in self.recent
        self.output += max(received - self.recent.get(message, 0), 0)
        self.recent[message] = max(received, self.recent.get(message, 0))
        if len(self.recent) > _RECENT:
            del self.recent[next(iter(self.recent))]
        if new:
            self.input += sent
            self.context = sent if main and sent else self.context
        return new and main and sent > 0
