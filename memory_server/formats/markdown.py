"""Markdown as top-level blocks, each with its source text, since memories are verbatim."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from memory_server.errors import BadFile
from memory_server.files import read_text
from memory_server.text.front_matter import split_front_matter

MAX_BYTES = 1_000_000
BEGIN, END = "<!-- memory-server:begin -->", "<!-- memory-server:end -->"
_HIDDEN = re.compile(
    rf"^[ \t]{{0,12}}```.*?(?:^[ \t]{{0,12}}```|\Z)|`[^`\n]{{0,300}}`|({BEGIN}.*?(?:{END}|\Z)|<!--(?:(?!<!--).)*?-->)",
    re.DOTALL | re.MULTILINE,
)
_MARKER = re.compile(r"\s*(?:[-*+]|\d+[.)])\s?")
# Indentation in rule files is rarely code, and tags such as <rules> must not swallow the lists inside.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["code", "inline", "reference"])


@dataclass(frozen=True)
class Block:
    #: heading, paragraph, item, fence, table or blockquote
    kind: str
    line: int
    text: str
    #: Of a heading.
    level: int = 0


def load(path: Path) -> tuple[dict[str, Any], str]:
    """Front matter and body, without comments or the block that `export` writes. Lines keep their numbers."""
    text = read_text(path, MAX_BYTES).replace("\ufeff", "").rstrip("\x1a")
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        raise BadFile(path, "not text, or UTF-16 without a byte order mark. Save it as UTF-8.", line)
    stated, body = split_front_matter(text)
    body = _HIDDEN.sub(lambda found: "\n" * found[0].count("\n") if found[1] else found[0], body)
    return stated, "\n".join(line.rstrip() for line in body.split("\n"))


def blocks(body: str) -> Iterator[Block]:
    lines, tokens = body.split("\n"), _PARSER.parse(body)
    for n, token in enumerate(tokens):
        kind = token.type.removesuffix("_open").removeprefix("list_")
        if (
            token.map is None
            or token.level != (kind == "item")
            or kind in ("bullet_list", "ordered_list", "hr")
        ):
            continue
        first, *rest = lines[token.map[0] : token.map[1]]
        if kind == "heading":
            yield Block(kind, token.map[0] + 1, tokens[n + 1].content, int(token.tag[1]))
        elif kind == "item":
            text = _MARKER.sub("", first, 1).strip() + "\n" + textwrap.dedent("\n".join(rest))
            yield Block(kind, token.map[0] + 1, text.strip())
        else:
            yield Block(kind, token.map[0] + 1, textwrap.dedent("\n".join([first, *rest])).strip())
