"""Printing. Results go to stdout and all else to stderr; users' text is never markup or an escape."""

import codecs
import io
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import datetime
from typing import Any

import typer
from rich.console import Console
from rich.pager import SystemPager
from rich.progress import MofNCompleteColumn, Progress

from memory_server.cli import terminal
from memory_server.render.entries import age
from memory_server.text.escape import visible
from memory_server.text.times import minute

_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_ascii_only = False
#: While output is held for the pager, the remarks that are to follow it.
_held_remarks: list[list[str]] = []


class _HeldOutput(io.StringIO):
    """Stands in for the terminal, until it is known whether the output needs the pager."""

    def isatty(self) -> bool:
        return True


def on_terminal() -> bool:
    """Whether a person reads the result as it is printed. If not, nothing is cut, wrapped or styled."""
    return sys.stdout.isatty()


@contextmanager
def paged() -> Iterator[None]:
    """On a terminal, hold what is printed, and show it in the pager if it is long. Also a decorator."""
    if _held_remarks or not on_terminal():
        yield
        return
    held = _HeldOutput()
    _held_remarks.append([])
    try:
        with redirect_stdout(held):
            yield
    finally:
        remarks = _held_remarks.pop()
        _page(held.getvalue())
        for remark in remarks:
            tell(remark)


def _page(text: str) -> None:
    """Print the text, in the user's pager if it is longer than the screen and that pager is installed."""
    screen, pager = terminal.console(), os.environ.get("PAGER", "less").strip()
    is_installed = shutil.which(pager.partition(" ")[0].strip("\"'"))
    if text.count("\n") < screen.height or screen.is_dumb_terminal or not is_installed:
        sys.stdout.write(text)
        return
    # Rich pages with pydoc, which prefers MANPAGER to PAGER. Without -R, `less` would spell the colours out.
    os.environ.update(MANPAGER=pager, LESS=f"-R {os.environ.get('LESS', '-FX')}")
    SystemPager().show(text)


def use_utf8() -> None:
    """Print UTF-8, whatever the code page. If that is another, JSON goes as ASCII, which every reader decodes alike."""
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


def prose(text: str, style: str = "") -> None:
    """Print a result that a terminal gets wrapped at words, and in this style."""
    if on_terminal():
        terminal.show(terminal.Prose(text, style))
    else:
        say(text)


def tell(text: str) -> None:
    """Print a remark on stderr, where it does not mix with the result."""
    if _held_remarks:
        _held_remarks[-1].append(text)
        return
    sys.stdout.flush()
    print(visible(text), file=sys.stderr)


def notes(notices: Iterable[str]) -> None:
    """Print each notice as a remark."""
    for notice in notices:
        tell(f"Note: {notice}")


def confirmed(question: str, yes: bool = False) -> bool:
    """Ask on the terminal, unless --yes was given. No answer counts as no."""
    try:
        return yes or typer.confirm(question, err=True)
    except typer.Abort:
        tell("\nNo answer was given. Pass --yes to go on without one.")
        return False


def result(as_json: bool, value: Any, text: str) -> None:
    """Print the value with --json, and the text without."""
    if as_json:
        show_json(value)
    else:
        prose(text)


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    optional: Sequence[str] = (),
    wanted: Collection[str] = (),
    whole: Collection[int] = (),
) -> None:
    """Print one line for each row. If all headers are empty, there is no header row.

    On a terminal, the `optional` columns are left out, in that order, until the last column has over half of the
    width. Its text is cut to one line, except in the rows numbered in `whole`, and `wanted` terms are marked.
    """
    cells = [[" ".join(visible(str(cell)).split()) for cell in row] for row in rows]
    if on_terminal():
        terminal.show(terminal.table(headers, cells, optional, wanted, whole))
        return
    # Rich would pad every line to the longest text, which may have thousands of characters.
    lines = [headers, *cells] if any(headers) else cells
    widths = [max((len(line[n]) for line in lines), default=0) for n in range(len(headers) - 1)]
    print("\n".join("  ".join([*map(str.ljust, line, widths), line[-1]]).rstrip() for line in lines))


def labelled(rows: Sequence[tuple[str, str]]) -> None:
    """Print each text whole, beside its label."""
    if on_terminal():
        terminal.show(terminal.labelled(rows))
    else:
        width = max((len(label) for label, _ in rows), default=0) + 2
        say("\n".join(label.ljust(width) + text for label, text in rows))


def ago(moment: str, now: datetime) -> str:
    """The age of a moment as a table gives it, such as "3d"."""
    return age(moment, now).removesuffix(" ago").removeprefix("just ")


def when(moment: str, now: datetime) -> str:
    """A moment's age on a terminal, and in a pipe its date and time."""
    return ago(moment, now) if on_terminal() else minute(moment)


def when_header() -> str:
    """The header of a column of `when`."""
    return "AGE" if on_terminal() else "WHEN"


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar on a terminal. Gives the function that moves it."""
    if not sys.stderr.isatty() or os.environ.get("NO_COLOR"):
        yield lambda done, total: None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
