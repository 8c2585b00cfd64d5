"""Exports for people to read, and for clients to load as rules."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from memory_server.errors import BadFile
from memory_server.memory import GUARD_FIELDS, KINDS, LIMIT_FIELDS, SHARED_FOLDER, Memory
from memory_server.system.files import Patchable, replace_file
from memory_server.text.escape import visible
from memory_server.text.times import day
from memory_server.transfer.formats.markdown import BEGIN, END

_NEW_CURSOR_RULE = "---\ndescription: Rules and decisions from memory-server\nalwaysApply: true\n---\n"
_TITLE = "# Project memory"
_HEADINGS = {f"## {kind.title()}s" for kind in KINDS} | {"## Superseded", "## Archived"}
_ID_LINE = re.compile(r"  - Id: [^\s,]+, \d{4}-\d\d-\d\d(?:, .*)?")
_PROSE_SUFFIXES = ("", ".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst", ".rules")


def _bullet(memory: Memory, lists: Iterable[str], more: Iterable[tuple[str, str]] = ()) -> str:
    labelled = [
        (name, ", ".join(f"`{item}`" for item in getattr(memory, name))) for name in (*lists, *LIMIT_FIELDS)
    ]
    labelled.append(("ask", "the user is asked first" * memory.ask))
    labelled.append(("from", f"{SHARED_FOLDER}/ in the repository" * memory.from_repository))
    lines = ["- " + memory.text.strip().replace("\n", "\n  ")]
    for name, value in (*memory.parts[1:], *labelled, *more):
        if value:
            lines.append(
                f"  - {name.replace('_', ' ').capitalize()}: " + value.strip().replace("\n", "\n    ")
            )
    # A comment could end our block, or hide what follows.
    return visible("\n".join(lines)).replace("<!--", "&lt;!--")


def document(memories: list[Memory]) -> Iterator[str]:
    """Yield the lines of a Markdown export: active memories by kind, then the others by status."""
    yield f"{BEGIN}\n{_TITLE}"
    groups = {
        f"{kind.title()}s": [m for m in memories if (m.kind, m.status) == (kind, "active")] for kind in KINDS
    }
    groups |= {
        status.title(): [m for m in memories if m.status == status] for status in ("superseded", "archived")
    }
    for title, group in groups.items():
        if group:
            yield f"\n## {title}\n"
        for memory in group:
            facts = [
                memory.id,
                day(memory.created_at),
                "pinned" * memory.pinned,
                memory.status_reason,
                memory.replaced_by,
            ]
            yield _bullet(memory, ("paths", "tags", *GUARD_FIELDS), [("id", ", ".join(filter(None, facts)))])
    yield f"\n{END}"


def first_foreign_line(lines: Iterable[str]) -> int | None:
    """The number of the first line that `document` cannot have written. None if it wrote them all."""
    filled = ((number, line.rstrip()) for number, line in enumerate(lines, 1) if line.strip())
    number = 1
    for expected in (BEGIN, _TITLE):
        number, line = next(filled, (number, ""))
        if line != expected:
            return number
    # Each of our bullets closes with its id, which a bullet of the user's lacks.
    open_bullet, previous = None, ""
    for number, line in filled:
        if line.startswith("  ") and open_bullet:
            open_bullet = None if _ID_LINE.fullmatch(line) else open_bullet
        elif open_bullet:
            return open_bullet
        elif line.startswith("- "):
            open_bullet = number
        elif line == END:
            return next((number for number, _ in filled), None)
        elif line.startswith("    ") and _ID_LINE.fullmatch(previous):
            continue  # The reason for a status may have several lines.
        elif line not in _HEADINGS:
            return number
        previous = line
    return number


def block(memories: list[Memory]) -> str:
    """The constraints and decisions as a marked block for a rule file."""
    lines = [BEGIN, "<!-- Written by `memserver export`. Edits inside this block are overwritten. -->"]
    for kind in ("constraint", "decision"):
        if chosen := [memory for memory in memories if memory.kind == kind]:
            lines += ["", f"## {kind.title()}s", "", *(_bullet(memory, ["paths"]) for memory in chosen)]
    return "\n".join([*lines, "", END])


def write_block(path: Path, memories: list[Memory]) -> bool:
    """Put the block in the file, whose other bytes stay. Says whether that changed it."""
    try:
        data = path.read_bytes() if path.exists() else _NEW_CURSOR_RULE.encode() * (path.suffix == ".mdc")
        file = Patchable.of(data)
    except OSError as error:
        raise BadFile(path, f"cannot be read ({error.strerror}).") from error
    except UnicodeError:
        raise BadFile(path, "its text is damaged. Save it as UTF-8.") from None
    changed = file.encode(_with_block(path, file.text, block(memories)))
    if changed != data:
        replace_file(path, changed)
    return changed != data


def _with_block(path: Path, text: str, ours: str) -> str:
    newline = "\r\n" if "\r\n" in text else "\n"
    ours = ours.replace("\n", newline)
    begins, ends = ([found.start() for found in re.finditer(f"(?m)^{mark}", text)] for mark in (BEGIN, END))
    if not (begins or ends):
        if "\0" in text or (text.strip() and path.suffix.lower() not in _PROSE_SUFFIXES):
            raise BadFile(
                path, "a block of Markdown would damage this file. Name a rule file, such as AGENTS.md."
            )
        gap = "" if not text else newline if text.endswith("\n") else newline * 2
        return text + gap + ours + newline
    is_one_pair = len(begins) == 1 and len(ends) == 1
    if not (is_one_pair and begins[0] < ends[0]):
        line = text.count("\n", 0, (begins or ends)[-1]) + 1
        raise BadFile(
            path, "the memory-server markers are not one begin and one end. Mend or remove them.", line
        )
    start, end = begins[0], ends[0] + len(END)
    # A block warns that edits are overwritten. A readable export has the same markers, and does not.
    if text.startswith(BEGIN + newline + _TITLE, start) and first_foreign_line(text[start:end].split("\n")):
        raise BadFile(path, "it is an export to which text was added. Name another file, or remove it.")
    return text[:start] + ours + text[end:]
