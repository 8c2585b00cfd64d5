"""Text that the user marks with <private> tags. It is never written anywhere."""

import re

MARKER = "[REDACTED]"
_ELEMENT = r"<(/?)private(?:\s[^<>]{0,200})?>"
#: A tag in backticks is only mentioned.
_TAG = re.compile(rf"(?<!`){_ELEMENT}|{_ELEMENT}(?!`)")
_TYPED_TAG = re.compile(_TAG.pattern, re.IGNORECASE)


def without_private(text: str, *, typed: bool = False) -> str:
    """The text with a marker for each private part.

    In what the user `typed`, a tag counts in any case, and one that is never closed hides all that follows,
    unless it is part of a name such as Key<Private>.
    """
    if "<" not in text:
        return text
    kept, position, opened_at, depth = [], 0, 0, 0
    last_closing = text.lower().rfind("</private")
    for tag in (_TYPED_TAG if typed else _TAG).finditer(text):
        if not (tag[1] or tag[2]):
            is_name = tag[0][1:].istitle() and tag.start() > last_closing
            if text[max(tag.start() - 1, 0) : tag.start()].isalnum() and is_name:
                continue
            opened_at, depth = opened_at if depth else tag.start(), depth + 1
        elif depth:
            # Should the outer tag never close, all up to here is hidden already.
            kept += [text[position:opened_at], MARKER] if position <= opened_at else []
            position, depth = tag.end(), depth - 1
    if depth and typed:
        return "".join(kept) + (text[position:opened_at] + MARKER if position <= opened_at else "")
    return "".join(kept) + text[position:]
