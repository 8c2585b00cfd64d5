"""Users' text as Markdown. Nothing in it can run, load or hide anything."""

import html
import re
from collections.abc import Iterable, Sequence
from typing import Any

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape

from memory_server.text.escape import visible
from memory_server.text.markdown import PARSER, loses_text, parse

_TAG = re.compile(r'<(/?\w+)(?: value="(\d+)")?[^<>]*>')
#: What stands for a tag in a text on one line. Any other becomes a space.
_IN_ONE_LINE = {
    **{name: f"<{name}>" for tag in ("code", "strong", "em") for name in (tag, f"/{tag}")},
    **dict.fromkeys(("h3", "h4"), "<strong>"),
    **dict.fromkeys(("/h3", "/h4"), "</strong> "),
    **dict.fromkeys(("/th", "/td"), " | "),
    "li": " • ",
    "/a": "",
    "a": "",
}
_BULLETS = {"-": "dash", "+": "plus"}


class _Renderer(RendererHTML):
    def fence(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """Code, under the words that follow its opening fence."""
        token = tokens[idx]
        caption = f'<span class="quiet">{escape(token.info)}</span>' if token.info.strip() else ""
        return f"<pre>{caption}<code>{escape(token.content)}</code></pre>\n"

    def link_close(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        """A link is followed by where it leads, so that its words cannot mislead."""
        target = tokens[idx].meta.get("target")
        return f'</a> <span class="quiet">({escape(target)})</span>' if target else "</a>"


def _adapt_block(token: Token) -> None:
    if token.type.startswith("heading_"):
        token.tag = "h3" if token.tag in ("h1", "h2") else "h4"
    elif token.type == "list_item_open" and token.info:
        token.attrSet("value", token.info)
    elif token.type == "bullet_list_open" and token.markup in _BULLETS:
        token.attrSet("class", _BULLETS[token.markup])
    elif style := token.attrs.pop("style", None):  # The page's policy forbids inline styles.
        token.attrSet("class", str(style).removeprefix("text-align:"))


def _adapt_links(tokens: list[Token]) -> None:
    opened = []
    for token in tokens:
        if token.type == "link_open":
            token.attrs |= {"rel": "noreferrer", "target": "_blank"}
            opened.append(token)
        elif token.type == "link_close" and (opening := opened.pop()).markup != "autolink":
            target = PARSER.normalizeLinkText(str(opening.attrs["href"]))
            token.meta["target"] = f"{target} {opening.attrs.pop('title', '')}".strip()


def _rendered(text: str) -> str | None:
    """None if some of the text would be lost."""
    tokens = parse(text)
    for token in tokens:
        _adapt_block(token)
        _adapt_links(token.children or [])
    rendered = _Renderer().render(tokens, PARSER.options, {})
    shown = html.unescape(_TAG.sub(lambda tag: tag[2] or "", rendered))
    return None if loses_text(text, shown) else rendered


def markdown(text: str) -> Markup:
    """The text as blocks of HTML. What Markdown cannot show whole is shown as it was written."""
    text = visible(text)
    return Markup(_rendered(text) or f'<p class="prose">{escape(text)}</p>')


def has_markup(text: str) -> bool:
    """Whether rendering takes any character out of the text."""
    return "".join(markdown(text).striptags().split()) != "".join(visible(text).split())


def markdown_line(text: str, width: int) -> Markup:
    """The first `width` characters on one line and without links, for a row that is a link itself."""
    text = visible(text.strip())
    start = text if len(text) <= width else text[: width - 1].rstrip() + "…"
    rendered = _rendered(start) or str(escape(start))
    line = _TAG.sub(lambda tag: f" {tag[2]}. " if tag[2] else _IN_ONE_LINE.get(tag[1], " "), rendered)
    return Markup(" ".join(line.split()))


def with_marks(shown: str, quotes: Iterable[str]) -> Markup:
    """Text or rendered text with the words of each quotation marked, whatever tags stand between them."""
    page = str(escape(shown))
    for words in filter(None, (re.findall(r"[^\W_]+", quote) for quote in quotes)):
        pattern = r"(?<![\w&#])" + r"(?:<[^>]*>|&#?\w+;|[\W_])++".join(words) + r"(?![^<]*>)"
        page = re.sub(pattern, lambda m: "<mark>" + _TAG.sub(r"</mark>\g<0><mark>", m[0]) + "</mark>", page)
    return Markup(page)


def with_code(message: str) -> Markup:
    """One of our own messages, with what it has in backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))
