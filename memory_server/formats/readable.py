"""Exports for people to read, and for clients to load as rules."""

import codecs
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from memory_server.errors import BadFile
from memory_server.files import encoding_of, replace_file
from memory_server.formats.markdown import BEGIN, END
from memory_server.model import GUARD_FIELDS, KINDS, Memory
from memory_server.text.escape import visible

_NEW_CURSOR_RULE = "---\ndescription: Rules and decisions from memory-server\nalwaysApply: true\n---\n"


def _bullet(memory: Memory, lists: Iterable[str], more: Iterable[tuple[str, str]] = ()) -> str:
    labelled = [(name, ", ".join(f"`{item}`" for item in getattr(memory, name))) for name in lists]
    lines = ["- " + memory.text.strip().replace("\n", "\n  ")]
    for name, value in (*memory.parts[1:], *labelled, *more):
        if value:
            lines.append(
                f"  - {name.replace('_', ' ').capitalize()}: " + value.strip().replace("\n", "\n    ")
            )
    # A comment could end our block, or hide what follows.
    return visible("\n".join(lines)).replace("<!--", "&lt;!--")


def document(memories: list[Memory]) -> Iterator[str]:
    yield f"{BEGIN}\n# Project memory"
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
                memory.created_at[:10],
                "pinned" * memory.pinned,
                memory.status_reason,
                memory.replaced_by,
            ]
            yield _bullet(memory, ("paths", "tags", *GUARD_FIELDS), [("id", ", ".join(filter(None, facts)))])
    yield f"\n{END}"


def block(memories: list[Memory]) -> str:
    lines = [BEGIN, "<!-- Written by `memserver export`. Edits inside this block are overwritten. -->"]
    for kind in ("constraint", "decision"):
        if chosen := [memory for memory in memories if memory.kind == kind]:
            lines += ["", f"## {kind.title()}s", "", *(_bullet(memory, ["paths"]) for memory in chosen)]
    return "\n".join([*lines, "", END])


def write_block(path: Path, memories: list[Memory]) -> bool:
    """Put the block in the file, whose other bytes stay. Says whether that changed it."""
    try:
        data = path.read_bytes() if path.exists() else _NEW_CURSOR_RULE.encode() * (path.suffix == ".mdc")
    except OSError as error:
        raise BadFile(path, f"cannot be read ({error.strerror}).") from error
    codec = "utf-8"
    if encoding_of(data)[0] == "utf-16":
        codec = "utf-16-le" if data.startswith(codecs.BOM_UTF16_LE) else "utf-16-be"
    text = data.decode(codec, "surrogateescape" if codec == "utf-8" else "surrogatepass")
    newline = "\r\n" if "\r\n" in text else "\n"
    ours = block(memories).replace("\n", newline)
    begins, ends = (
        [found.start(1) for found in re.finditer(rf"(?m)^\ufeff?({mark})", text)] for mark in (BEGIN, END)
    )
    if not (begins or ends):
        gap = "" if not text else newline if text.endswith("\n") else newline * 2
        text += gap + ours + newline
    elif len(begins) == len(ends) == 1 and begins < ends:
        text = text[: begins[0]] + ours + text[ends[0] + len(END) :]
    else:
        line = text.count("\n", 0, (begins or ends)[-1]) + 1
        raise BadFile(
            path, "the memory-server markers are not one begin and one end. Mend or remove them.", line
        )
    changed = text.encode(codec, "surrogateescape" if codec == "utf-8" else "surrogatepass")
    if changed != data:
        replace_file(path, changed)
    return changed != data
