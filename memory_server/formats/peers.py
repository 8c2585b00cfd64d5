"""What other memory products store or export."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memory_server.core.records import Entry
from memory_server.errors import BadFile
from memory_server.formats import markdown
from memory_server.formats.json_values import values
from memory_server.formats.jsonl import entry, snake_keys
from memory_server.formats.rules import obliges
from memory_server.inputs import split_items
from memory_server.model import MAX_CONSTRAINT
from memory_server.text.terms import terms

_LISTS = ("memories", "results", "entities", "relations")


def _items(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for line, value in values(path):
        top = snake_keys(value) if isinstance(value, dict) else {}
        listed = [top[name] for name in _LISTS if isinstance(top.get(name), list)]
        for item in (item for items in listed for item in items) if listed else [value]:
            if not isinstance(item, dict):
                raise BadFile(path, 'not a JSON object. Write each memory as {"text": "..."}.', line)
            yield line, snake_keys(item)


def json_format(path: Path) -> str:
    """By the first record."""
    _, first = next(_items(path), (0, {}))
    if "observations" in first or "relation_type" in first:
        return "server-memory"
    if "text" in first:
        return "jsonl"
    if "memory" in first and "record" not in first:
        return "mem0"
    return (
        "mcp-memory-service"
        if "content" in first and {"content_hash", "memory_type"} & first.keys()
        else "jsonl"
    )


def _entry(path: Path, line: int, text: Any, tags: Any, kind: Any = None, **more: Any) -> Entry:
    """These products have no kinds, but their users tag memories as such. Nothing arrives pinned."""
    try:
        labels = [tag for tag in split_items(tags or []) if tag != "untagged"]
    except ValueError as error:
        raise BadFile(path, f"`tags`: {error}.", line) from None
    kinds = ("decision", "failure", *(["constraint"] if len(str(text)) < MAX_CONSTRAINT - 50 else []))
    kind = next((word for label in (kind, *labels) if (word := str(label).lower()) in kinds), "note")
    return entry(path, line, {"text": text, "tags": labels, "kind": kind, "pinned": False, **more})


def read_json(path: Path, product: str) -> Iterator[Entry]:
    for line, item in _items(path):
        if product == "server-memory":
            yield from _graph_item(path, line, item)
            continue
        extra = snake_keys(item["metadata"]) if isinstance(item.get("metadata"), dict) else {}
        tags = item.get("tags") or extra.get("tags") or item.get("categories")
        text = item.get("memory" if product == "mem0" else "content")
        yield _entry(path, line, text, tags, item.get("memory_type"), created_at=item.get("created_at"))


def _graph_item(path: Path, line: int, item: dict[str, Any]) -> Iterator[Entry]:
    if "relation_type" in item:
        yield _entry(path, line, f"{item.get('from')} {item['relation_type']} {item.get('to')}", ["relation"])
        return
    name, observations = str(item.get("name") or ""), item.get("observations")
    if not (name and isinstance(observations, list)):
        raise BadFile(path, "neither an entity with observations nor a relation. Correct that line.", line)
    for observation in observations or [f"{name} ({item.get('entity_type')})"]:
        yield _entry(
            path,
            line,
            _with_subject(name, str(observation)),
            [item.get("entity_type")],
            item.get("entity_type"),
        )


def _with_subject(subject: str, text: str) -> str:
    """ "Likes tea" means nothing without the name that it was filed under."""
    words = set(terms(subject))
    return text if len(words & set(terms(text))) * 2 > len(words) else f"{subject}: {text}"


def read_basic_memory(path: Path) -> Iterator[Entry]:
    stated, body = markdown.load(path)
    title, text = str(stated.get("title") or path.stem), body.strip()
    text = _with_subject(title, text) if text else title
    yield _entry(path, 1, text, stated.get("tags"), stated.get("type"), created_at=stated.get("created"))


def read_auto_memory(path: Path) -> Iterator[Entry]:
    """One topic of Claude Code's own memory."""
    stated, body = markdown.load(path)
    extra = stated.get("metadata")
    sort = str((extra if isinstance(extra, dict) else stated).get("type") or "")
    text = body.strip() or stated.get("description")
    rule = sort == "feedback" and obliges("", str(text))
    yield _entry(path, 1, text, [sort], "constraint" if rule else None)
