"""The command `distill`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from memory_server.cli import output
from memory_server.cli.opening import open_caller
from memory_server.cli.options import DryRun, Group, Json, Project, examples, option
from memory_server.operations.past import distilling
from memory_server.text.escape import one_line, plural

if TYPE_CHECKING:
    from memory_server.distill.run import Report

commands = typer.Typer()

_TEXT_WIDTH = 600


@commands.command(rich_help_panel=Group.EVERYDAY, epilog=examples("distill --dry-run", "distill"))
def distill(
    retry: Annotated[bool, option("--retry", help="Also try the conversations that were given up.")] = False,
    dry_run: DryRun = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Have your agent turn finished conversations into memories."""
    caller = open_caller(project, dry_run=dry_run)
    try:
        with _signals_as_interrupt(), output.progress("Distilling") as progress:
            report = distilling.distill(caller, output.tell, progress, retry=retry)
    except KeyboardInterrupt:
        output.tell("Stopped. What was learned is kept, and `memserver distill` goes on from there.")
        raise typer.Exit(130) from None
    values = vars(report) | {"dry_run": dry_run, "tokens": report.judges.total()}
    values["learned"] = [memory.to_json() for memory in report.learned]
    output.result(as_json, values, "\n".join([*_done(report, dry_run), *_left(report)]))
    for error in report.errors:
        output.tell(f"Error: {error}")
    if report.errors and not dry_run:
        raise typer.Exit(1)


@contextmanager
def _signals_as_interrupt() -> Iterator[None]:
    """Let a kill or a closed terminal stop the run as Ctrl-C does, which ends the judge. `nohup` still holds."""
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    fatal = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _done(report: "Report", dry_run: bool) -> list[str]:
    if not report.calls:
        return [] if report.waiting else ["Nothing new to distil."]
    sent = " and ".join(f"about {count:,} tokens to {judge}" for judge, count in report.judges.items())
    conversations, calls = plural(report.conversations, "conversation"), plural(report.calls, "call")
    if dry_run:
        return [f"Dry run, so nothing was sent. Would distil {conversations} in {calls}, and send {sent}."]
    kept = [m for m in report.learned if m.id not in (*report.replaced, *report.retired)]
    lines = [
        f"[{m.id}] {m.kind}{', always' if m.is_always_shown else ''}: {one_line(m.text, _TEXT_WIDTH)}"
        for m in kept
    ]
    learned = (
        f"Learned {plural(len(kept), 'memory')} from {conversations}. "
        if kept or report.conversations
        else ""
    )
    lines.append(f"{learned}Sent {sent} in {calls}.")
    if replaced := set(report.replaced) - {memory.id for memory in report.learned}:
        lines.append(f"They replace what was learned before as {', '.join(sorted(replaced))}.")
    if report.retired:
        lines.append(
            f"To keep the list short, {plural(len(report.retired), 'learned memory')} went to the archive."
        )
    lines += [
        f"[{new}] goes against your [{old}], which stands until you choose." for new, old in report.conflicts
    ]
    lines += [f"Refused: {one_line(each['text'], 60)} ({each['reason']})" for each in report.refused]
    if report.run:
        lines.append(
            f"`memserver review` accepts, edits or forgets each. `memserver undo {report.run}` reverts all."
        )
    return lines


def _left(report: "Report") -> list[str]:
    remarks = [
        (report.waiting, "Left for a later run: {}."),
        (report.unfinished, "Not finished yet, or active in the last half hour: {}."),
        (
            report.given_up,
            "Given up after the judge failed three times: {}. Use `--retry`, or another `distill_command`.",
        ),
    ]
    return [remark.format(plural(count, "conversation")) for count, remark in remarks if count]
