"""Reading what was recorded about conversations."""

from typing import Annotated

import typer

from memory_server.cli import output
from memory_server.cli.base import Json, Project, cli, open_caller, option
from memory_server.errors import NotFound
from memory_server.text.escape import indented, one_line


@cli.command()
def conversations(
    key: Annotated[str | None, typer.Argument(metavar="[ID]", help="One conversation, or 'latest'.")] = None,
    summaries: Annotated[bool, option("--summaries", help="Only the chain of compaction summaries.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Show what the agent was told, and each summary."""
    from dataclasses import asdict

    from memory_server.memory import BYTES_PER_TOKEN, tokens
    from memory_server.operations.conversations import conversation_records, recorded_conversations

    caller = open_caller(project)
    known = recorded_conversations(caller, expire=True)
    if key is None and not summaries:
        if as_json:
            output.show_json({"conversations": list(map(asdict, known))})
        elif not known:
            output.say("No conversations are recorded. The hooks of `memserver install` record them.")
        else:
            rows = [
                (
                    c.id[:8],
                    c.at[:16],
                    c.bytes // BYTES_PER_TOKEN,
                    c.denials,
                    c.summaries,
                    one_line(c.opening, 80),
                )
                for c in known
            ]
            output.table(["ID", "LAST (UTC)", "TOKENS", "DENIALS", "SUMMARIES", "OPENING"], rows)
        return
    chosen = next((c for c in known if key in (None, "latest") or c.id.startswith(key)), None)
    if chosen is None:
        raise NotFound("No such conversation in this project. `memserver conversations` lists them.")
    records = conversation_records(caller, chosen.id, only_summaries=summaries)
    text = "\n\n".join(
        f"{r.at[:19]} {r.kind} ({r.speaker}), {r.occasion}, {tokens(r.text)} tokens\n  {indented(r.text)}"
        for r in records
    )
    output.result(
        as_json, {"id": chosen.id, "records": list(map(asdict, records))}, text or "Nothing recorded."
    )
