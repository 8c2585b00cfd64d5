"""Commands that look at memories."""

from typing import Annotated, Any, Literal

from memory_server.cli import output
from memory_server.cli.base import Id, Json, KindFilter, Paths, Project, Tags, cli, items, open_caller, option
from memory_server.cli.episodes import list_past, show_episode
from memory_server.errors import InvalidInput, NotFound
from memory_server.text.escape import indented, one_line, plural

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
    past: Annotated[bool, option("--past", help="Earlier conversations and commits.")] = False,
    limit: Annotated[
        int | None, option("--limit", "-n", min=1, help="Default: 50, or all with --json.")
    ] = None,
    offset: Annotated[int, option("--offset", min=0, help="Skip so many.")] = 0,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """List memories or episodes, the newest first."""
    from memory_server.memory import STATUSES
    from memory_server.operations import browsing

    caller = open_caller(project)
    if past:
        if everything or kind or status or scope or tags or pinned is not None:
            raise InvalidInput("Episodes can be filtered only by --path. Leave the other filters out.")
        list_past(caller, items(paths) or [], limit or (None if as_json else _TABLE_ROWS), offset, as_json)
        return
    listed = browsing.list_memories(
        caller,
        {"kind": kind, "tags": items(tags), "paths": items(paths)} if kind or tags or paths else {},
        statuses=[status] if status else STATUSES if everything else ["active"],
        scope=scope,
        pinned=pinned,
        limit=limit or (None if as_json else _TABLE_ROWS),
        offset=offset,
    )
    memories, total = listed.memories, listed.total
    if as_json:
        output.show_json([memory.to_json() for memory in memories])
    elif memories:
        output.memory_table(memories, caller.now())
    else:
        output.say("No memories here. Add one with `memserver remember`, or try `memserver import .`.")
    if total > offset + len(memories):
        output.tell(f"{len(memories)} of {total:,} shown. Use --limit, --offset or a filter.")
    if not caller.project:
        output.tell("No project is known here, so only global memories are listed. Pass --project DIR.")
    if listed.parent:
        output.tell(f"The rules of {listed.parent} apply in this submodule too. List them there.")
    for message in listed.skipped:
        output.tell(f"Skipped {message}")


@cli.command()
def show(key: Id, project: Project = None, as_json: Json = False) -> None:
    """Show one memory with its history, or one episode."""
    from dataclasses import asdict

    from memory_server.operations import browsing, episodes
    from memory_server.render.entries import pointer
    from memory_server.render.past import excerpts_text

    caller = open_caller(project)
    try:
        shown = browsing.show(caller, key)
    except NotFound:
        if show_episode(caller, key, as_json):
            return
        raise
    values = shown.memory.to_json() | {"conflicts": list(shown.memory.conflicts)}
    sources = episodes.sources_of(caller, shown.memory)
    if as_json:
        values |= {"history": list(map(asdict, shown.history)), "chain": [m.id for m in shown.chain]}
        output.show_json(values | {"episodes": [each.to_json() for each in sources]})
        return
    for name, value in (values | {"from_repository": shown.memory.from_repository}).items():
        if value and name not in ("handoff", "refers_to", "origin", "status_code"):
            text = (
                ", ".join(value)
                if isinstance(value, list)
                else "yes"
                if value is True or name == "shared"
                else value
            )
            output.say(f"{name:<19}" + indented(str(text)).replace("\n  ", "\n" + " " * 19))
    if sources:
        output.say(excerpts_text("\nTaken from (`memserver show ID` gives the whole episode)", sources))
    if shown.chain:
        output.say("\nChain of replacements\n" + "\n".join(pointer(m, caller.now()) for m in shown.chain))
    output.say("\nHistory")
    rows = [
        (c.at[:19], c.run, c.author or "", c.action, describe_change(c.reason, c.changes))
        for c in shown.history
    ]
    output.table(["WHEN (UTC)", "RUN", "WHO", "WHAT", ""], rows)


def describe_change(reason: str | None, changes: dict[str, list[Any]]) -> str:
    """One line of a memory's history: the reason, and each field that a person would care about."""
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
    """Count what is stored, and what it has done for this project lately."""
    from memory_server.operations import browsing

    figures = browsing.stats(open_caller(project))
    if as_json:
        output.show_json(figures)
        return
    lately = figures.pop("lately")
    figures["store"] += f" ({figures.pop('store_bytes') / 1e6:.1f} MB)"
    for name, value in figures.items():
        text = ", ".join(f"{n:,} {key}" for key, n in value.items()) if isinstance(value, dict) else value
        output.say(f"{name.replace('_', ' '):<17}{'none' if text is None else text}")
    if lately is None:
        output.say("\nThe conversation records cannot be read. Run `memserver doctor`.")
        return
    days, count = lately.pop("days"), lately.pop("conversations")
    output.say(f"\nIn the last {plural(days, 'day')}: {plural(count, 'conversation')}")
    if count:
        spent = lately.pop("tokens")
        for name, value in lately.items():
            output.say(f"{name.replace('_', ' '):<17}{value:,}")
        output.say(f"{'tokens added':<17}{spent:,} ({round(spent / count):,} a conversation)")
