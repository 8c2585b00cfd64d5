"""Commands that look at memories."""

from typing import Annotated, Any, Literal

from memory_server.cli import output
from memory_server.cli.base import Id, Json, KindFilter, Paths, Project, Tags, cli, items, open_core, option
from memory_server.text.escape import indented, one_line

_TABLE_ROWS = 50


@cli.command("list")
def list_memories(
    everything: Annotated[bool, option("--all", "-a", help="Superseded and archived ones too.")] = False,
    kind: KindFilter = None,
    status: Annotated[
        Literal["active", "superseded", "archived"] | None, option(help="Only this status.")
    ] = None,
    scope: Annotated[Literal["project", "global"] | None, option(help="Only this scope.")] = None,
    tags: Tags = None,
    paths: Paths = None,
    pinned: Annotated[bool | None, option("--pinned/--no-pinned", help="Only pinned ones, or none.")] = None,
    limit: Annotated[
        int | None, option("--limit", "-n", min=1, help="Default: 50, or all with --json.")
    ] = None,
    offset: Annotated[int, option("--offset", min=0, help="Skip so many.")] = 0,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """List memories, the newest first."""
    from memory_server.memories.browse import listing
    from memory_server.memory import STATUSES

    core = open_core(project)
    conditions: dict[str, Any] = {"statuses": [status] if status else STATUSES if everything else ["active"]}
    if scope:
        conditions["spaces"] = [core.global_space if scope == "global" else core.require_project()[0]]
    if kind or tags or paths:
        from memory_server.inputs import Query

        asked = Query.read({"kind": kind, "tags": items(tags), "paths": items(paths)})
        conditions |= {"kind": asked.kind, "tags": asked.tags, "paths": asked.paths}
    limit = limit or (None if as_json else _TABLE_ROWS)
    memories, total = listing(core, limit, offset, pinned=pinned, **conditions)
    if as_json:
        output.show_json([memory.to_json() for memory in memories])
    elif memories:
        output.memory_table(memories, core.clock())
    else:
        output.say("No memories here. Add one with `memserver remember`, or try `memserver import .`.")
    if total > offset + len(memories):
        output.tell(f"{len(memories)} of {total:,} shown. Use --limit, --offset or a filter.")
    if not core.project:
        output.tell("No project is known here, so only global memories are listed. Pass --project DIR.")
    if core.parent and core.parent.checkout:
        output.tell(f"The rules of {core.parent.checkout.root} apply in this submodule too. List them there.")
    for message in core.shared.skipped:
        output.tell(f"Skipped {message}")


@cli.command()
def show(key: Id, project: Project = None, as_json: Json = False) -> None:
    """Show one memory whole, with its history."""
    from dataclasses import asdict

    from memory_server.memories import browse
    from memory_server.render.entries import pointer

    core = open_core(project)
    shown = browse.show(core, key)
    values = shown.memory.to_json()
    if as_json:
        output.show_json(
            values | {"history": list(map(asdict, shown.history)), "chain": [m.id for m in shown.chain]}
        )
        return
    for name, value in values.items():
        if value and name not in ("handoff", "refers_to", "origin", "status_code"):
            text = (
                ", ".join(value)
                if isinstance(value, list)
                else "yes"
                if value is True or name == "shared"
                else value
            )
            output.say(f"{name:<19}" + indented(str(text)).replace("\n  ", "\n" + " " * 19))
    if shown.chain:
        output.say("\nChain of replacements\n" + "\n".join(pointer(m, core.clock()) for m in shown.chain))
    output.say("\nHistory")
    rows = [
        (c.at[:19], c.run, c.author or "", c.action, describe_change(c.reason, c.changes))
        for c in shown.history
    ]
    output.table(["WHEN (UTC)", "RUN", "WHO", "WHAT", ""], rows)


def describe_change(reason: str | None, changes: dict[str, list[Any]]) -> str:
    routine = (
        "updated_at",
        "last_used_at",
        "fades_from",
        "status",
        "status_code",
        "status_reason",
        "replaced_by",
        "refers_to",
    )
    edits = [
        f"{name}: {one_line(str(old), 120)} → {one_line(str(new), 120)}"
        for name, (old, new) in changes.items()
        if name not in (*routine, "shared")
    ]
    return "; ".join([one_line(reason, 200), *edits] if reason else edits)


@cli.command()
def stats(project: Project = None, as_json: Json = False) -> None:
    """Count what is stored."""
    from memory_server.memories import browse

    figures = browse.stats(open_core(project))
    if as_json:
        output.show_json(figures)
        return
    figures["store"] += f" ({figures.pop('store_bytes') / 1e6:.1f} MB)"
    for name, value in figures.items():
        text = ", ".join(f"{n:,} {key}" for key, n in value.items()) if isinstance(value, dict) else value
        output.say(f"{name.replace('_', ' '):<17}{'none' if text is None else text}")
