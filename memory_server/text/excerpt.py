"""Cutting a text that may hold secrets. Half of a secret is not recognised, so redaction comes first."""

from memory_server.text.private import without_private
from memory_server.text.redact import redact

#: Longer than any secret. This much beyond a cut is searched, and then dropped.
_MARGIN = 8000


def redacted_start(text: str, length: int) -> str:
    """At most `length` characters from the start of the redacted text."""
    text = without_private(text)
    if len(text) <= length + 2 * _MARGIN:
        return redact(text)[:length]
    return redact(text[: length + 2 * _MARGIN])[:-_MARGIN][:length]


def redacted_end(text: str, length: int) -> str:
    """At most `length` characters from the end of the redacted text."""
    text = without_private(text)
    if len(text) <= length + 2 * _MARGIN:
        return redact(text)[-length:]
    return redact(text[-length - 2 * _MARGIN :])[_MARGIN:][-length:]


def redacted_ends(text: str, start: int, end: int) -> str:
    """The redacted text, without its middle if it is longer than `start` and `end` characters together."""
    text = without_private(text)
    if len(text) <= start + end:
        return redact(text)
    return f"{redacted_start(text, start)}\n{redacted_end(text, end)}"
