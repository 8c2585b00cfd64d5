"""`learn`: reading earlier conversations and commits into the past."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from memory_server.cli import output
from memory_server.cli.opening import open_caller
from memory_server.cli.options import DryRun, Group, Json, Project, Yes, examples, option
from memory_server.engine.link import hand_over_embedding
from memory_server.errors import InvalidInput
from memory_server.operations.past import learning
from memory_server.text.escape import plural

if TYPE_CHECKING:
    from memory_server.past.learning_run import Learned

commands = typer.Typer()


@commands.command(
    rich_help_panel=Group.EVERYDAY, epilog=examples("learn", "learn --dry-run", "learn old-transcripts/")
)
def learn(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            help="Transcripts, or folders of them. Default: this project's, and its commits.",
        ),
    ] = None,
    wait: Annotated[bool, option("--wait", help="Also wait until all is embedded.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Read earlier conversations and commits into the past."""
    caller = open_caller(project, dry_run=dry_run)
    kept = learning.what_learning_keeps(caller)
    needs_consent = learning.was_turned_off(caller) and not (dry_run or yes)
    question = "You turned the past off. Turn it on again, in every project?"
    if needs_consent and not (sys.stdin.isatty() and output.confirmed(question)):
        raise InvalidInput(
            "You turned the past off, and it stays off. "
            "`memserver install --past` or `memserver learn --yes` turns it on in every project."
        )
    if kept:
        output.tell(kept)
    home, root = str(caller.app.settings.home), str(caller.checkout and caller.checkout.root)
    try:
        learned = learning.learn(
            caller,
            paths or [],
            output.progress,
            embeds_later=lambda: not wait and hand_over_embedding(home, root),
        )
    except KeyboardInterrupt:
        output.tell("Stopped. What was read is kept, and `memserver learn` goes on from there.")
        raise typer.Exit(130) from None
    output.result(as_json, {"dry_run": dry_run, **asdict(learned)}, _summary(learned, dry_run))
    output.notes(learned.notices)
    for error in learned.errors:
        output.tell(f"Error: {error}")
    if learned.errors:
        raise typer.Exit(1)


def _summary(learned: "Learned", dry_run: bool) -> str:
    conversations = f"{plural(learned.conversations, 'conversation')} ({plural(learned.turns, 'turn')})"
    verb = "Dry run, so nothing changed. Would learn" if dry_run else "Learned"
    lines = [f"{verb} {conversations} and {plural(learned.commits, 'commit')}."]
    remarks = {
        f"{plural(learned.unchanged, 'transcript')} with nothing new": learned.unchanged,
        f"{plural(learned.commits_left_out, 'commit')} by a bot or with nothing to say": learned.commits_left_out,
        f"{plural(learned.withheld, 'episode')} purged or from a pause": learned.withheld,
        f"{plural(learned.skipped_rows, 'row')} that could not be read": learned.skipped_rows,
        f"{plural(learned.unknown_rows, 'row')} of an unknown kind": learned.unknown_rows,
    }
    if left_out := [remark for remark, count in remarks.items() if count]:
        lines.append(f"Left out: {'; '.join(left_out)}.")
    if learned.promoted:
        count = plural(len(learned.promoted), "failure memory")
        lines.append(
            f"Stored {count} of fixes that worked more than once: `list --tag learned` shows them, `undo` reverts that."
        )
    if not dry_run:
        lines.append(
            "`memserver list --past` shows the past, and `memserver recall --past QUERY` searches it."
        )
    if learned.unembedded:
        lines.append(
            f"A search by keyword finds it all now, and one by meaning soon: {plural(learned.unembedded, 'turn')} to go."
        )
    if learned.unread:
        waiting = plural(learned.unread, "conversation")
        lines.append(f"`memserver distill` has your agent turn {waiting} into a few memories.")
    return "\n".join(lines)
