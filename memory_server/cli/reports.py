"""What a bare `memserver`, `history` and `conversations` report."""

from dataclasses import asdict
from typing import Annotated

import typer

from memory_server.cli import output
from memory_server.cli.memory_views import line_of
from memory_server.cli.opening import open_app, open_caller
from memory_server.cli.options import Group, Json, Project, Run, examples, option
from memory_server.errors import NotFound
from memory_server.memory import tokens_in
from memory_server.operations.admin.overview import Overview, overview
from memory_server.operations.memories.history import changes, one_run, runs
from memory_server.operations.past.conversations import conversation_records, recorded_conversations
from memory_server.render.entries import age
from memory_server.text.escape import plural
from memory_server.text.times import minute

commands = typer.Typer()

_CONVERSATIONS_LISTED = 200


def print_status() -> None:
    """Print this project's state and the next useful step, as a bare `memserver` does."""
    found = overview(open_app(None))
    clients = [name if hooks else f"{name} (no hooks)" for name, hooks in found.clients.items()]
    rows = [
        ("Project", str(found.folder or "none in this folder, so only global memories apply")),
        ("Clients", ", ".join(clients) or "none set up"),
    ]
    output.labelled(rows + ([("Problem", found.fault)] if found.fault else _contents(found)))
    command, purpose = _next_step(found)
    output.prose(f"\nNext: memserver {command}", "bold")
    output.prose(f"      {purpose}")
    output.prose("\n`memserver --help` lists the commands.", "dim")


def _contents(found: Overview) -> list[tuple[str, str]]:
    past = plural(found.episodes, "episode") if found.episodes else "empty"
    if found.unembedded:
        past += f"; {plural(found.unembedded, 'turn')} left to embed"
    waiting = f"; {plural(found.undistilled, 'conversation')} to do" if found.undistilled else ""
    if found.given_up:
        waiting += f"; {found.given_up:,} given up, which `distill --retry` tries again"
    distilling = ". ".join([found.distilling + waiting, *found.distill_failures])
    rules = f"{found.pinned:,} pinned, {found.guards:,} guarding"
    rows = {
        "Memories": ", ".join(plural(count, kind) for kind, count in found.kinds.most_common()) or "none yet",
        "Rules": rules if found.pinned or found.guards else "",
        "The past": (past if found.past_is_on else "off") if found.folder else "",
        "Distilling": distilling if found.past_is_on else "",
        "Review": f"{plural(found.waiting, 'item')} waiting" if found.waiting else "",
        "Pause": str(found.pause or ""),
    }
    return [(label, text) for label, text in rows.items() if text]


def _next_step(found: Overview) -> tuple[str, str]:
    everywhere = " --all" if found.pause and found.pause.writers is None else ""
    steps = [
        (found.fault, "doctor", "Checks the store, the model and the clients."),
        (found.pause, f"resume{everywhere}", "Ends the pause."),
        (not found.clients, "install", "Connects the coding agents on this machine."),
        (not found.folder, "--project DIR", "Shows a project's state, as running this in its folder does."),
        (found.waiting, "review", "Goes through what waits for your answer."),
        (
            (found.past_is_on or found.past_is_undecided) and not found.has_learned,
            "learn",
            "Reads this project's earlier conversations and commits.",
        ),
        (found.undistilled, "distill", "Has your agent turn finished conversations into a few memories."),
        (found.has_rule_file and not found.kinds, "import .", "Reads this project's rule files."),
        (not found.kinds, 'remember "TEXT"', "Stores a first decision, rule or note."),
        (True, "briefing", "Shows what an agent is told when it starts here."),
    ]
    return next((command, purpose) for applies, command, purpose in steps if applies)


@commands.command(rich_help_panel=Group.INSPECT, epilog=examples("history --limit 100", "history t2qe"))
@output.paged()
def history(
    run: Run = None,
    limit: Annotated[
        int, option("--limit", "-n", metavar="N", min=1, help="Most changes.", show_default=True)
    ] = 30,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """List runs and changes, or those of one run."""
    caller = open_caller(project)
    latest_runs = one_run(caller, run) if run else runs(caller, limit)
    changed = changes(caller, run, limit)
    if as_json:
        listed = [
            asdict(each.run)
            | {
                "actions": each.actions,
                "answer": each.answer and asdict(each.answer),
                "summary": each.summary,
            }
            for each in latest_runs
        ]
        output.show_json({"runs": listed, "changes": [asdict(change) for change, _ in changed]})
        return
    now = caller.now()
    if latest_runs:
        rows = [
            (
                each.run.id,
                output.when(each.run.at, now),
                each.run.kind,
                each.summary + " (undone)" * bool(each.run.undone_at),
            )
            for each in latest_runs
        ]
        output.table(["RUN", output.when_header(), "KIND", "CHANGES"], rows, whole=range(len(rows)))
        output.say()
    if changed:
        lines = [
            (
                c.run,
                output.when(c.at, now),
                c.author or "",
                c.action,
                m.id,
                line_of(m) if output.on_terminal() else m.text,
            )
            for c, m in changed
        ]
        output.table(
            ["RUN", output.when_header(), "WHO", "WHAT", "ID", "TEXT"],
            lines,
            optional=["WHO", "RUN" if run else "ID"],
        )
    elif not latest_runs:
        output.say("Nothing has changed yet.")


@commands.command(
    rich_help_panel=Group.INSPECT,
    epilog=examples("conversations", "conversations latest", "conversations --summaries"),
)
@output.paged()
def conversations(
    key: Annotated[str | None, typer.Argument(metavar="ID", help="One conversation, or 'latest'.")] = None,
    summaries: Annotated[bool, option("--summaries", help="Only the chain of compaction summaries.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Show what the agent was told, and each summary."""
    caller = open_caller(project)
    now = caller.now()
    starting = "" if key in (None, "latest") else key or ""
    known = recorded_conversations(caller, limit=_CONVERSATIONS_LISTED, starting=starting, expire=True)
    if key is None and not summaries:
        if as_json:
            output.show_json({"conversations": list(map(asdict, known))})
        elif not known:
            output.say("No conversations are recorded. The hooks of `memserver install` record them.")
        else:
            rows = [
                (
                    c.id[:8],
                    output.when(c.at, now),
                    tokens_in(c.bytes),
                    c.denials,
                    c.summaries,
                    c.opening,
                )
                for c in known
            ]
            headers = ["ID", output.when_header(), "TOKENS", "DENIALS", "SUMMARIES", "OPENING"]
            output.table(headers, rows, optional=["SUMMARIES", "DENIALS"])
        return
    if not (chosen := next(iter(known), None)):
        raise NotFound("No such conversation in this project. `memserver conversations` lists them.")
    records = conversation_records(caller, chosen.id, only_summaries=summaries)
    if as_json or not records:
        output.result(as_json, {"id": chosen.id, "records": list(map(asdict, records))}, "Nothing recorded.")
        return
    for number, record in enumerate(records):
        moment = age(record.at, now) if output.on_terminal() else minute(record.at)
        about = f"{record.kind} ({record.speaker}), {record.occasion}, {tokens_in(record.size)} tokens"
        if number:
            output.say()
        output.prose(f"{moment} {about}", "bold")
        # The indent keeps a record's lines from passing for a heading.
        output.prose("  " + record.text.strip().replace("\n", "\n  "))
