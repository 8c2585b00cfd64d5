"""The folder .memory/ in a repository: one Markdown file for each shared memory."""

import os
import re
from pathlib import Path

import yaml

from memory_server.errors import BadFile, InvalidInput
from memory_server.inputs import Fields, Record
from memory_server.memory import LIST_FIELDS, SHARED_FOLDER, Memory
from memory_server.system.files import read_text, replace_file
from memory_server.text.front_matter import split_front_matter

_MAX_BYTES, _MAX_FILES = 600_000, 5000
_SECTIONS = ("why", "error", "fix")
_HEADING = re.compile(r"(?im)^## (why|error|fix)[ \t]*$")
# A line of a memory that would read as a heading of ours or as git's marker gets one more backslash.
_SPECIAL = r"\\*(?:## (?:why|error|fix)[ \t]*$|<{7}|>{7})"
_CONFLICT = re.compile(r"(?m)^(?:<{7}|>{7})(?: |$)")
_STATED = (
    "kind",
    "salience",
    "pinned",
    *LIST_FIELDS,
    "ask",
    "expires_at",
    "status",
    "replaced_by",
    "author",
    "created_at",
)


def path_of(root: Path, name: str) -> Path:
    """Where the shared file of this name is, in the checkout at `root`."""
    return root / SHARED_FOLDER / f"{name}.md"


def read_all(root: Path) -> dict[str, Record | BadFile]:
    """Each shared file's record, or the error in it, by its name without .md."""
    folder = root / SHARED_FOLDER
    if not folder.is_dir():
        return {}
    if folder.is_symlink():
        return {
            SHARED_FOLDER: BadFile(folder, "it is a symlink, which is not followed. Make it a plain folder.")
        }
    found: dict[str, Record | BadFile] = {}
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.endswith(".md") and entry.name.lower() != "readme.md":
            name = entry.name.removesuffix(".md")
            if len(found) >= _MAX_FILES or not entry.is_file(follow_symlinks=False):
                found[name] = BadFile(entry.path, f"not a plain file, or beyond the first {_MAX_FILES:,}.")
            else:
                found[name] = _record_or_fault(Path(entry.path))
    return found


def _record_or_fault(path: Path) -> Record | BadFile:
    try:
        return _read(path)
    except InvalidInput as error:
        return BadFile(path, str(error))
    except BadFile as error:
        return error


def _read(path: Path) -> Record:
    text = read_text(path, _MAX_BYTES)
    if marker := _CONFLICT.search(text):
        raise BadFile(
            path, "it has conflict markers. Resolve the merge.", text.count("\n", 0, marker.start()) + 1
        )
    stated, body = split_front_matter(text)
    if (
        str(stated.pop("scope", "project")).lower() != "project"
        or str(stated.get("kind")).lower() == "handoff"
    ):
        raise InvalidInput("A shared file can be neither global nor a handoff. Remove that line.")
    if unknown := stated.keys() - {*_STATED, *Fields.model_fields, "id"}:
        raise InvalidInput(f"A shared file cannot set `{min(unknown)[:40]}`. Remove that line.")
    first, *rest = _HEADING.split(body)
    parts = {"text": first} | {name.lower(): value for name, value in zip(rest[::2], rest[1::2], strict=True)}
    prose = {name: re.sub(rf"(?im)^\\(?={_SPECIAL})", "", value.strip()) for name, value in parts.items()}
    return Record.read({name: value for name, value in stated.items() if value} | prose | {"id": path.stem})


def write(root: Path, name: str, memory: Memory) -> Path:
    """Write a memory's file. To keep diffs small, it holds nothing that changes with use, and a line for each list item."""
    path = path_of(root, name)
    if path.parent.is_symlink() or path.is_symlink():
        raise BadFile(path, "is or lies behind a symlink. Replace that with a plain file or folder.")
    stated = {field: value for field in _STATED if (value := getattr(memory, field)) and value != "active"}
    if memory.kind == "constraint":
        stated["pinned"] = memory.pinned
    head = yaml.safe_dump(stated, allow_unicode=True, sort_keys=False, width=10_000)
    prose = [("", memory.text), *((f"## {field.title()}\n\n", getattr(memory, field)) for field in _SECTIONS)]
    body = "\n\n".join(
        title + re.sub(rf"(?im)^(?={_SPECIAL})", r"\\", value.strip()) for title, value in prose if value
    )
    replace_file(path, f"---\n{head}---\n\n{body}\n".encode())
    return path
