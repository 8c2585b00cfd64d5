"""Claude Code's transcripts. They are read as a stream, and what is unknown or cut off is skipped."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memory_server.core.audit import Audit, Auditor
from memory_server.core.usage import Usage
from memory_server.errors import BadFile
from memory_server.files import open_text
from memory_server.text.escape import storable

_MAX_ROW = 12_000_000
_MAX_CATCH_UP = 20_000_000


def find_transcripts(root: Path) -> list[Path]:
    """Of sessions started in the project or a folder of it, the latest first."""
    projects = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "projects")
    slug = re.sub(r"[^A-Za-z0-9]", "-", str(root))
    found = [
        path
        for name in {slug, re.sub(r"[/\\]", "-", str(root))}
        for path in (projects / name).glob("*.jsonl")
    ]
    # shop-api may be shop/api or a sibling of shop. Only the transcript knows.
    found += [path for path in projects.glob(f"{slug}-*/*.jsonl") if Path(_folder(path)).is_relative_to(root)]
    return sorted(filter(os.path.getsize, found), key=lambda path: path.stat().st_mtime, reverse=True)


def _folder(path: Path) -> str:
    return next((row["cwd"] for row in _rows(path) if row and isinstance(row.get("cwd"), str)), "")


def _row(line: str | bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def _rows(path: Path) -> Iterator[dict[str, Any] | None]:
    with open_text(path) as stream:
        for line in iter(lambda: stream.readline(_MAX_ROW), ""):
            if line.strip():
                yield _row(line)


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "\n".join(
            text for block in content if isinstance(text := _object(block).get("text", block), str)
        )
    return storable(content) if isinstance(content, str) else ""


def _count(usage: Usage, row: dict[str, Any]) -> bool:
    message = _object(row.get("message"))
    figures = {name: n for name, n in _object(message.get("usage")).items() if isinstance(n, int)}
    sent = sum(figures.get(f"{part}input_tokens", 0) for part in ("", "cache_creation_", "cache_read_"))
    key = str(message.get("id") or row.get("uuid"))
    return row.get("type") == "assistant" and usage.count(
        key, sent, figures.get("output_tokens", 0), not row.get("isSidechain")
    )


def audit(path: Path) -> Audit:
    auditor, known = Auditor(str(path)), False
    for row in _rows(path):
        if row is None:
            auditor.report.skipped_rows += 1
            continue
        known = known or isinstance(row.get("type"), str)
        content = _object(row.get("message")).get("content")
        blocks = list(map(_object, content)) if isinstance(content, list) else []
        if _count(auditor.usage, row):
            auditor.report.context.append(auditor.usage.context)
        if row.get("type") == "assistant":
            for block in (block for block in blocks if block.get("type") == "tool_use"):
                auditor.called(str(block.get("id")), _text(block.get("name")), _object(block.get("input")))
        elif row.get("type") == "user":
            results = [block for block in blocks if block.get("type") == "tool_result"]
            for block in results:
                auditor.returned(
                    str(block.get("tool_use_id")), _text(block.get("content")), bool(block.get("is_error"))
                )
            if row.get("isCompactSummary"):
                auditor.summarised(_text(content))
            elif not (results or row.get("isMeta") or row.get("isSidechain")):
                auditor.typed(_text(content))
        elif row.get("subtype") == "compact_boundary" and not row.get("isSidechain"):
            auditor.compacted(_text(_object(row.get("compactMetadata")).get("trigger")))
        elif _object(row.get("attachment")).get("type") == "hook_additional_context":
            auditor.injected(_text(row["attachment"].get("content")))
    if not known:
        raise BadFile(path, "not a Claude Code transcript. Those are the .jsonl files in ~/.claude/projects.")
    return auditor.finish()


def catch_up(path: str, usage: Usage) -> None:
    """Count the rows that were added since the last call. A hook has no time for a large backlog."""
    if not os.path.isfile(path):
        return
    with open(path, "rb") as stream:
        stream.seek(max(usage.offset, os.fstat(stream.fileno()).st_size - _MAX_CATCH_UP))
        for line in stream:
            row = _row(line) if b'"usage"' in line else None
            if row:
                _count(usage, row)
            if line.endswith(b"\n"):
                usage.offset = stream.tell()
