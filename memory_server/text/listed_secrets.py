"""Finding secrets that stand apart from their label: in a table's column, a cookie header or an answer."""

import re
from collections.abc import Iterator
from itertools import islice

from memory_server.text.labelled_secrets import is_listed_secret, labels_in
from memory_server.text.secret_values import is_generated, is_mixed, is_placeholder

_TABLE_RULE = re.compile(r"\n[ \t]*+(?=[ :-]*+\|)[ :|]*+-[ :|-]*+\r?(?=\n)")
_ROW = re.compile(r"\n(?=[^\n|]*+\|)[ \t]*+\|?([^\n]*+)")
_CELL = re.compile(r"((?:\\\||[^|])*+)\|?")
_HEADING_MARKUP = " \t\r`*"
_MAX_HEADING = 40
_ANSWER_WORD = re.compile(r"""[^\s"'`]\S*(?<![.,"'`])""")
_MAX_LABELS = 5
_COOKIE_HEADER = re.compile(r"""(?i)cookie["']?: ?["']?([^\n"'`]++)""")
_COOKIE = re.compile(r"(?<![^\s;])([\w.-]{1,60}+)=([^\s;]{8,}+)")
_LOGIN_COOKIE = re.compile(r"(?i)sess|sid|auth|token|jwt|remember|login")


def column_secrets(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each secret in a Markdown table under a heading such as Password, in order."""
    position = 0
    while rule := _TABLE_RULE.search(text, position):
        header = text[text.rfind("\n", 0, rule.start()) + 1 : rule.start()].strip().removeprefix("|")
        headings = [
            cell.partition("(")[0].strip(_HEADING_MARKUP)[:_MAX_HEADING] for cell in header.split("|")
        ]
        position = rule.end()
        while row := _ROW.match(text, position):
            position = row.end()
            for heading, cell in zip(headings, _CELL.finditer(text, *row.span(1)), strict=False):
                value = cell[1].strip().removeprefix("**").removesuffix("**").strip("`")
                if is_listed_secret(value, heading):
                    start = cell.start() + cell[1].index(value)
                    yield start, start + len(value)


def cookie_secrets(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each value in a Cookie or Set-Cookie header that may log someone in, in order."""
    for header in _COOKIE_HEADER.finditer(text):
        for cookie in _COOKIE.finditer(header[1]):
            name, value = cookie.groups()
            if (
                _LOGIN_COOKIE.search(name)
                and (is_mixed(value) or is_generated(value))
                and not is_placeholder(value)
            ):
                yield header.start(1) + cookie.start(2), header.start(1) + cookie.end(2)


def answer_secrets(question: str, answer: str) -> Iterator[tuple[int, int]]:
    """The start and end of each word of an answer that is a secret of a kind that the question names."""
    labels = list(islice(labels_in(question), _MAX_LABELS))
    for word in _ANSWER_WORD.finditer(answer) if labels else ():
        if any(is_listed_secret(word[0], label) for label in labels):
            yield word.span()
