"""Reading the JSON that clients write, which may hold half of a character."""

import json
import re
from typing import Any

# An escaped backslash and a whole pair are matched too, so that the search passes over them.
_SURROGATE_ESCAPE = re.compile(
    r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<lone>u[dD][89a-fA-F][0-9a-fA-F]{2}))"
)


def without_lone_surrogates(json_text: str) -> str:
    """With U+FFFD for each escape of a lone surrogate, which a client leaves when it cuts an emoji in two."""
    if "\\ud" not in json_text and "\\uD" not in json_text:
        return json_text
    return _SURROGATE_ESCAPE.sub(lambda found: r"\ufffd" if found["lone"] else found[0], json_text)


def as_object(value: Any) -> dict[str, Any]:
    """The value if it is a JSON object, else an empty one."""
    return value if isinstance(value, dict) else {}


def read_object(data: bytes | str) -> dict[str, Any] | None:
    """The JSON object in the data, or None. Invalid bytes and lone surrogates become U+FFFD."""
    # This is how json.loads decodes bytes, except that it would raise on an invalid one.
    text = data.decode(json.detect_encoding(data), "replace") if isinstance(data, bytes) else data
    try:
        value = json.loads(without_lone_surrogates(text))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
