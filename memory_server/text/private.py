"""Text that the user marks with <private> tags. It is never written anywhere."""

import re

MARKER = "(private)"
#: A tag in backticks is only mentioned.
_TAG = re.compile(r"(?i)(?<!`)<(/?)private\s{0,10}>|<(/?)private\s{0,10}>(?!`)")


def without_private(text: str) -> str:
    """The text with a marker for each private part. A tag that is never closed hides all that follows."""
    if "<" not in text:
        return text
    kept, position, depth = [], 0, 0
    for tag in _TAG.finditer(text):
        if not (tag[1] or tag[2]):
            kept += [] if depth else [text[position : tag.start()], MARKER]
            depth += 1
        elif depth:
            depth, position = depth - 1, tag.end()
    return "".join(kept) + ("" if depth else text[position:])
