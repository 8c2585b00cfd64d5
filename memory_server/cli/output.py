"""Printing. Results go to stdout and all else to stderr; users' text is never markup or an escape."""

import codecs
import io
import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from memory_server.text.escape import indented, one_line, visible

if TYPE_CHECKING:
    from memory_server.memory import Memory

_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_KIND_STYLES = {"constraint": "red", "decision": "cyan", "failure": "yellow", "handoff": "magenta"}
_ascii_only = False


def use_utf8() -> None:
    """A legacy code page cannot hold all text. JSON then goes as ASCII, which every reader decodes alike."""
    global _ascii_only
    _ascii_only = codecs.lookup(sys.stdout.encoding or "ascii").name != "utf-8"
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")


def dumps(value: Any, indent: int | None = None) -> str:
    """JSON that is safe to print on a terminal."""
    text = json.dumps(value, ensure_ascii=_ascii_only, indent=indent, default=str)
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def show_json(value: Any) -> None:
    """Print one JSON value, indented if a person is reading."""
    print(dumps(value, 2 if sys.stdout.isatty() else None))


def say(text: str = "") -> None:
    """Print a result on stdout, with control characters made visible."""
    print(visible(text))


def tell(text: str) -> None:
    """Print a remark on stderr, where it does not mix with the result."""
    sys.stdout.flush()
    print(visible(text), file=sys.stderr)


def notes(notices: Iterable[str]) -> None:
    """Print each notice as a remark."""
    for notice in notices:
        tell(f"Note: {notice}")


def result(as_json: bool, value: Any, text: str) -> None:
    """Print the value with --json, and the text without."""
    if as_json:
        show_json(value)
    else:
        say(text)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The last column wraps. Without headers' text there is no header row."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, show_header=any(headers), header_style="bold dim")
    for number, header in enumerate(headers, 1):
        grid.add_column(header, no_wrap=number < len(headers), overflow="fold")
    for row in rows:
        cells = [visible(str(cell)) for cell in row]
        grid.add_row(*(Text(cell, style=_KIND_STYLES.get(cell, "")) for cell in cells))
    console = Console(width=max(shutil.get_terminal_size((200, 0)).columns, 70), highlight=False)
    with console.capture() as captured:
        console.print(grid)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def memory_table(memories: Sequence["Memory"], now: datetime) -> None:
    """Print one row for each memory."""
    from memory_server.render.entries import age, limits, states

    def row(memory: "Memory") -> list[str]:
        flags = states(memory, now)
        text = indented(memory.text) if memory.kind == "constraint" else one_line(memory.text, 200)
        text += f" ({', '.join(where)})" if (where := limits(memory)) else ""
        created = age(memory.created_at, now).removesuffix(" ago")
        return [memory.id, memory.kind, f"{memory.effective_salience:.2f}", created, ",".join(flags), text]

    table(["ID", "KIND", "SAL.", "AGE", "STATE", "TEXT"], map(row, memories))


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar on a terminal. Gives the function that moves it."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
