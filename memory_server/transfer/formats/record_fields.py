"""The labelled facts of a decision record, such as its status and date, in any layout."""

import re
from collections.abc import Iterator
from itertools import takewhile
from urllib.parse import unquote

from memory_server.inputs import read_time

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_WHOLE_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}"
    rf"|{_DAY}[ .-]{{1,2}}(?:of )?{_MONTH},?[ -]\d{{4}}|{_MONTH} {_DAY},? \d{{4}}"
)
_MONTH_ONLY = rf"{_MONTH},?[ -]\d{{4}}|\d{{4}} {_MONTH}|\d{{4}}[-/]\d\d|\d\d?[/.-]\d{{4}}"
DATE = re.compile(rf"(?i)\b(?:(?P<whole>{_WHOLE_DATE})|{_MONTH_ONLY})(?!\d)")

_NAMES = {
    "status": r"(?:(?:current|decision|adr|new) )?(?:status|state)(?: (?:update|history|log))?(?: ?\([^()]{1,30}\))?",
    "date": r"(?:decision )?date",
}
_EMPHASIS = re.compile(r"\*+|`|(?<!\w)_+|_+(?!\w)|</?(?:b|strong|em|i|p|span)>")
# What separates the fields that share a line: a bar or a dot, or only space before the next label.
_NEXT_FIELD = re.compile(
    r"(?i)[|·•]|<br ?/?>|(?<=[ ,;])(?=(?<!decision )(?:date|deciders?|authors?|owners?):)|(?<=[,;\d] )(?=status:)"
)
_TABLE_RULE = re.compile(r"[ :|]*-[ :|-]*")
_COLUMN_TITLES = r"(?i)(?:\w+ )?(?:date|status|deciders?|authors?|owners?|by|notes?|reason|comments?|since|when|updated|version)"
_MAX_LINE = 1000
#: What numbers a heading: `2.`, `2.1` or `II.`
NUMBERING = r"(?:\d{1,2}(?:\.\d{1,2}){0,3}[.):]?|(?i:[ivx]{1,4}|[a-h])[.)]) "
_BEFORE_LABEL = rf"(?i)\W*+(?:{NUMBERING})?"
_BADGE = re.compile(
    r"(?i)(?:!\[[^\]\n]{0,80}\]\(|<img [^<>]{0,200}?src=.)[^\s()]{0,100}?/badge/(?:\w{1,10}(?:_|%20))?status[-/]"
    r"((?:[\w%']|--){1,80})[^\s()]{0,200}\)?"
)
_HTML_ROW = re.compile(r"(?is)\s?<tr\b[^<>]{0,200}>((?:(?!<tr\b).){0,4000}?)</tr>[ \t]*")
_HTML_CELL = re.compile(r"(?i)<t[dh]\b[^<>]{0,200}>")
#: How far below its label a field's value is looked for.
_LINES_BELOW = 30


def plain(text: str) -> str:
    """One line without emphasis, and with ordinary single spaces."""
    return " ".join(_EMPHASIS.sub("", text[:_MAX_LINE]).split())


def is_label(name: str, text: str) -> bool:
    """Whether the text is the field's label and nothing else."""
    return bool(re.fullmatch(rf"{_BEFORE_LABEL}{_NAMES[name]}\W*", text))


def field_values(name: str, text: str) -> Iterator[str]:
    """Each value of a field: after its label, in the next cell, down a table's column, or on the lines below."""
    labelled = re.compile(rf"{_BEFORE_LABEL}{_NAMES[name]}(?: ?[:：=]| [-–—]) ?(\S.*)")
    text = _as_markdown(re.sub(r"(?ms)^```.*?(?:^```|\Z)", "", text))
    lines = [plain(line) for line in text.split("\n")]
    for index, line in enumerate(lines):
        cells = [cell.strip() for cell in _NEXT_FIELD.split(line.strip("|"))]
        for column, cell in enumerate(cells):
            if found := labelled.fullmatch(cell):
                yield " | ".join([found[1], *(other for other in cells[column + 1 :] if ":" not in other)])
            elif is_label(name, cell):
                yield _value_by_position(lines[index + 1 : index + _LINES_BELOW], cells, column)


def _as_markdown(text: str) -> str:
    """The text with each status badge as a labelled line, and each table of HTML as one of Markdown."""
    text = _BADGE.sub(lambda badge: f"\nStatus: {re.sub('_|--', ' ', unquote(badge[1]))}\n", text)
    rows, position = [], 0
    for row in _HTML_ROW.finditer(text):
        gap = text[position : row.start()]
        cells = [plain(re.sub(r"<[^<>]*>", " ", cell)) for cell in _HTML_CELL.split(row[1])[1:]]
        is_first = not position or "<table" in gap.lower()
        rows.append(f"{gap * is_first}\n| {' | '.join(cells)} |" + "\n|---|" * is_first)
        position = row.end()
    return "".join(rows) + "\n" * bool(rows) + text[position:]


def _value_by_position(below: list[str], cells: list[str], column: int) -> str:
    if len(cells) == 1:
        return "\n".join(below).lstrip("\n-=").partition("\n\n")[0]
    beside = "".join(cells[column + 1 : column + 2])
    is_header = bool(below and _TABLE_RULE.fullmatch(below[0]))
    rows = [row.strip("|").split("|") for row in takewhile(lambda row: "|" in row, below[1:])]
    # A table of two columns may have its first field where the header belongs.
    starts_with_field = len(cells) == 2 and column == 0 and not re.fullmatch(_COLUMN_TITLES, beside)
    if not is_header or starts_with_field:
        return beside
    # The row's date goes along, for tables that list a history.
    return "\n".join(
        " ".join([row[column].strip(), *(cell.strip() for cell in row if DATE.fullmatch(cell.strip()))])
        for row in rows
        if column < len(row)
    )


def read_date(text: str) -> str | None:
    """The first date in the text, as ISO 8601. A month alone is its first day. Raises ValueError if it is unclear."""
    if not (found := DATE.search(text)):
        return None
    if found["whole"]:
        return read_time(found[0])
    year = re.split(r"(\d{4})", found[0])
    return read_time(f"{year[1]}-{(year[0] + year[2]).strip(' ,./-')}-01")
