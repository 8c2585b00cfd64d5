"""Text that the user marks with <private> tags. It is never written anywhere."""

import re

MARKER = "[REDACTED]"
#: A tag in backticks is only mentioned.
_TAG = re.compile(r"(?i)(?<!`)<(/?)private\s{0,10}>|<(/?)private\s{0,10}>(?!`)")


def without_private(text: str, *, typed: bool = False) -> str:
    """The text with a marker for each private part.

    In what the user `typed`, a tag that is never closed hides all that follows. Elsewhere it is only a word.
    """
    if "<" not in text:
        return text
    kept, position, opened_at, depth = [], 0, 0, 0
    for tag in _TAG.finditer(text):
        if not (tag[1] or tag[2]):
            opened_at, depth = opened_at if depth else tag.start(), depth + 1
        elif depth:
            # Should the outer tag never close, all up to here is hidden already.
            kept += [text[position:opened_at], MARKER] if position <= opened_at else []
            position, depth = tag.end(), depth - 1
    if depth and typed:
        return "".join(kept) + (text[position:opened_at] + MARKER if position <= opened_at else "")
    return "".join(kept) + text[position:]
