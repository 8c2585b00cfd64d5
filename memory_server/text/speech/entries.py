"""Finding the memories and episodes in a text that the product gave to an agent."""

import re

#: An entry's id opens a line, and its other lines are indented. A denial names its guard first.
_ENTRY = re.compile(
    r"(?m)(?:^|(?<=^memory-server: ))(?:This rule (?:forbids|wants the user asked) .*\n)?\[([\w.-]+)\].*(?:\n  .*)*"
)


def split_entries(text: str) -> list[tuple[str, str]]:
    """The whole text in pieces: each entry with its id, and what stands between them with an empty id."""
    pieces, position = [], 0
    for entry in _ENTRY.finditer(text):
        pieces += [("", text[position : entry.start()]), (entry[1], entry[0])]
        position = entry.end()
    return [*pieces, ("", text[position:])]
