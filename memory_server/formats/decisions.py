"""Architecture decision records, in Nygard's form and in MADR."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from memory_server.core.records import Entry
from memory_server.errors import BadFile
from memory_server.formats import markdown
from memory_server.formats.jsonl import entry
from memory_server.inputs import read_time
from memory_server.model import MAX_ITEM, MAX_TEXT
from memory_server.text.terms import terms

_FIELD = r"(?im)^[-* ]{{0,4}}{}\**:\** *(.+)"
_SUPERSEDED = r"(?i)super[sc]ed+ed"
_PARTLY = re.compile(r"(?i)\b(?:partly|partially|in part)\W+(?:\w+ )?super[sc]ed|super[sc]eded in part")
_NUMBER = re.compile(r"(?i)^(?:adr[- ]?)?(?:\d{4}-\d\d-\d\d|\d+)[.:) -]+")
_NO_RECORD = re.compile(r"(?i)(?:^|[-_.])template$|^(?:readme|index|toc|log|summary)$")
_DECIDES = ("decision outcome", "decision", "decisions", "proposal", "solution")
_EXPLAINS = ("context", "problem", "decision drivers", "rationale", "motivation", "consequences")
_OPTIONS = ("considered options", "options")
_ALTERNATIVES = ("alternatives", "considered alternatives", "rejected")


def is_template(path: Path) -> bool:
    # A numbered record may well be about templates.
    return bool(_NO_RECORD.search(path.stem)) and not re.match(r"0*[1-9]\d*-\w+-", path.stem)


def is_record(stated: dict[str, Any], body: str) -> bool:
    titles = {title.strip(" :*").lower() for title in re.findall(r"(?m)^#{1,3} +(.+)|\Z", body)}
    titles |= {title.strip().lower() for title in re.findall(r"(?m)^(.{1,40})\n[-=]{3,}$", body)}
    status = "status" in stated or "status" in titles or re.search(_FIELD.format("status"), body[:1500])
    context = any(title.startswith("context") for title in titles)
    return sum(map(bool, (status, context, titles & set(_DECIDES[:3])))) >= 2


def _sections(body: str) -> tuple[str, dict[str, str]]:
    """The title, and the text under each second-level heading. What comes before the first is under ""."""
    lines, title = body.split("\n"), ""
    headings = [block for block in markdown.blocks(body) if block.kind == "heading"]
    start = 0
    if headings and headings[0].text.lower() not in ("status", "context"):
        title, start = headings[0].text, headings.pop(0).line
    level = min(
        (heading.level for heading in headings if heading.text.lower().startswith(("context", "decision"))),
        default=2,
    )
    sections, name = dict[str, str](), ""
    for heading in [
        *(h for h in headings if h.level <= level),
        markdown.Block("heading", len(lines) + 1, ""),
    ]:
        text = re.sub(r"\A[-=]{3,}\n", "", "\n".join(lines[start : heading.line - 1]) + "\n")
        sections[name] = f"{sections.get(name, '')}\n{text}".strip()
        name, start = heading.text.strip(" :*").lower(), heading.line
    return title, sections


def _rejected(options: str, decision: str, includes_choice: bool) -> list[str]:
    """Nothing where the choice cannot be told: calling the chosen option rejected is worse."""
    found = list(markdown.blocks(options))
    names = [b.text for b in found if b.kind == "heading"]
    # Bullets that follow prose are its arguments, and not options.
    if not names and (includes_choice or (found and found[0].kind == "item")):
        names = [b.text.split("\n")[0] for b in found if b.kind == "item"]
    chosen = re.search(r"(?is)chosen options?\W{0,4}:(.{0,400}?)(?:,? because|\n\n|$)", decision)
    if not (chosen or includes_choice):
        return [name for name in names if not name.endswith(":")]
    words = set(terms(chosen[1] if chosen else decision[:300]))

    def likeness(name: str) -> tuple[float, int]:
        own = set(terms(re.sub(r"\]\(\S*\)", "", name)))
        return len(own & words) / max(min(len(own), len(words)), 1), -len(own ^ words)

    best = max(map(likeness, names), default=(0, 0))
    return [name for name in names if likeness(name) < best] if best[0] >= 0.5 else []


def _successor(path: Path, status: str, body: str) -> Path | int | None:
    for text in (status, body):
        if found := re.search(_SUPERSEDED + r"\W{1,5}(?:by|with)\W([^\n]{1,300})", text):
            if link := re.search(r"\]\(<?([^)#>\s]+)", found[1]):
                return path.parent / link[1].rpartition("/")[2] if "://" in link[1] else path.parent / link[1]
            if number := re.search(r"\d+", found[1]):
                return int(number[0])
    return None


def _date(path: Path, stated: dict[str, Any], sections: dict[str, str], body: str) -> str | None:
    line = re.search(_FIELD.format("date"), body[:2500])
    named = re.match(r"\d{4}-\d\d-\d\d", path.name)
    given = str(
        stated.get("date") or (line and line[1]) or sections.get("date") or (named and named[0]) or ""
    )
    iso = re.search(r"\d{4}-\d\d-\d\d(?![\dT])", given)
    try:
        return read_time(iso[0] if iso else given) if re.search(r"\d", given) else None
    except ValueError as error:
        raise BadFile(path, f"{error}.", body.count("\n", 0, line.start()) + 1 if line else 1) from None


def read(path: Path) -> Iterator[Entry]:
    stated, body = markdown.load(path)
    title, sections = _sections(body)

    def under(*names: str) -> list[str]:
        return [
            text for name in names for heading, text in sections.items() if heading.startswith(name) and text
        ]

    line = re.search(_FIELD.format("status"), sections[""])
    status = str(stated.get("status") or sections.get("status") or (line and line[1]) or "").strip(" *_")
    if status.count("|") > 1:
        return  # A template's list of choices
    why = under(*_EXPLAINS)
    rest = [
        f"{name}:\n{text}"
        for name, text in sections.items()
        if name not in ("", "status") and text not in why
    ]
    decision = next((sections[name] for name in _DECIDES if sections.get(name)), "\n\n".join(rest))
    title = _NUMBER.sub("", title or str(stated.get("title") or path.stem))
    word = "".join(re.findall(r"[a-z]+", status.lower())[:1])
    options, alternatives = under(*_OPTIONS)[:1], under(*_ALTERNATIVES)[:1]
    rejected = _rejected("".join(options or alternatives), decision, bool(options))
    fields: dict[str, Any] = {
        "kind": "decision",
        "text": _fitted(f"{title}{' (proposed)' * (word in ('proposed', 'pending', 'draft'))}\n{decision}"),
        "why": _fitted("\n\n".join(why)),
        "rejected": [name[: MAX_ITEM // 4] for name in rejected][:50],
        "tags": ["adr", word],
        "created_at": _date(path, stated, sections, body),
    }
    superseded = re.search(
        r"(?im)^\W{0,4}super[sc]ed+ed|super[sc]ed+ed\W{1,5}by", status
    ) and not _PARTLY.search(status)
    if superseded:
        fields |= {"status": "superseded", "status_reason": "superseded"}
    elif ended := re.search(r"(?im)^\W{0,4}(rejected|deprecated|withdrawn|obsolete|abandoned)", status):
        fields |= {"status": "archived", "status_reason": ended[1].lower()}
    yield replace(entry(path, 1, fields), successor=_successor(path, status, body) if superseded else None)


def _fitted(text: str) -> str:
    return text.strip() if len(text) < MAX_TEXT else text[: MAX_TEXT - 100] + " … (the rest is in the file)"
