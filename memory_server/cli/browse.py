"""Commands that look at memories and episodes: `list`, `show` and `ui`."""

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from memory_server.cli import episode_views, memory_views, output
from memory_server.cli.opening import open_app, open_caller
from memory_server.cli.options import (
    Group,
    Id,
    Json,
    Kind,
    Paths,
    Project,
    Tags,
    examples,
    option,
    split_commas,
)
from memory_server.errors import InvalidInput, NotFound
from memory_server.memory import STATUSES
from memory_server.operations.caller import Caller
from memory_server.operations.memories import browsing
from memory_server.operations.past import episodes
from memory_server.render.past import excerpt_text

commands = typer.Typer()

_TABLE_ROWS = 50


@commands.command(
    "list",
    rich_help_panel=Group.BROWSE,
    epilog=examples("list --kind constraint --path src/pay", "list --all --limit 200", "list --past"),
)
@output.paged()
def list_memories(
    everything: Annotated[bool, option("--all", help="Superseded and archived ones too.")] = False,
    kind: Kind = None,
    status: Annotated[
        Literal["active", "superseded", "archived"] | None, option(help="Only this status.")
    ] = None,
    scope: Annotated[Literal["project", "global"] | None, option(help="Only this scope.")] = None,
    tags: Tags = None,
    paths: Paths = None,
    pinned: Annotated[bool | None, option("--pinned/--no-pinned", help="Only pinned ones, or none.")] = None,
    past: Annotated[bool, option("--past", help="Earlier conversations and commits.")] = False,
    limit: Annotated[
        int | None, option("--limit", "-n", metavar="N", min=1, help="Default: 50, or all with --json.")
    ] = None,
    offset: Annotated[int, option("--offset", metavar="N", min=0, help="Skip so many.")] = 0,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """List memories or episodes, the newest first."""
    if past and (everything or kind or status or scope or tags or pinned is not None):
        raise InvalidInput("Episodes can be filtered only by --path. Leave the other filters out.")
    caller = open_caller(project)
    limit = limit or (None if as_json else _TABLE_ROWS)
    if past:
        _list_episodes(caller, split_commas(paths) or [], limit, offset, as_json)
        return
    listed = browsing.list_memories(
        caller,
        {"kind": kind, "tags": split_commas(tags), "paths": split_commas(paths)},
        statuses=STATUSES if everything and not status else [status or "active"],
        scope=scope,
        pinned=pinned,
        limit=limit,
        offset=offset,
    )
    if as_json:
        output.show_json([memory.to_json() for memory in listed.memories])
    elif listed.memories:
        memory_views.memory_table(listed.memories, caller.now())
    elif browsing.list_memories(caller, {}, limit=1).total:
        output.prose("No memories match. `memserver list` shows all.")
    else:
        output.prose("No memories here. Add one with `memserver remember`.")
        output.prose("`memserver import .` reads this project's rule files.")
    if listed.total > offset + len(listed.memories):
        output.tell(f"{len(listed.memories)} of {listed.total:,} shown. Use --limit, --offset or a filter.")
    if not caller.project:
        output.tell("No project is known here, so only global memories are listed. Pass --project DIR.")
    if listed.parent:
        output.tell(f"The rules of {listed.parent} apply in this submodule too. List them there.")
    for message in listed.skipped:
        output.tell(f"Skipped {message}")


def _list_episodes(caller: Caller, paths: list[str], limit: int | None, offset: int, as_json: bool) -> None:
    listed, total = episodes.list_episodes(caller, paths=paths, limit=limit, offset=offset)
    if as_json:
        output.show_json([each.to_json() for each in listed])
    elif listed:
        episode_views.episode_table(listed, caller.now())
    else:
        output.prose(episodes.why_empty(caller) or "No episodes match.")
    if total > offset + len(listed):
        output.tell(f"{len(listed)} of {total:,} shown. Use --limit, --offset or --path.")


@commands.command(rich_help_panel=Group.BROWSE, epilog=examples("show k3f9", "show k3f9 --json"))
@output.paged()
def show(key: Id, project: Project = None, as_json: Json = False) -> None:
    """Show one memory with its history, or one episode."""
    caller = open_caller(project)
    try:
        shown = browsing.show(caller, key)
    except NotFound:
        if not (episode := episodes.episode_named(caller, key)):
            raise
        _show_episode(caller, episode.id, as_json)
        return
    values = shown.memory.to_json() | {"conflicts": list(shown.memory.conflicts)}
    sources = episodes.sources_of(caller, shown.memory)
    if as_json:
        values |= {"history": list(map(asdict, shown.history)), "chain": [m.id for m in shown.chain]}
        output.show_json(values | {"episodes": [each.to_json() for each in sources]})
        return
    memory_views.print_memory(shown, sources, caller.now())


def _show_episode(caller: Caller, key: str, as_json: bool) -> None:
    excerpt = episodes.show(caller, key)
    memories = episodes.memories_from(caller, excerpt.episode)
    if as_json:
        output.show_json(excerpt.to_json() | {"memories": [memory.to_json() for memory in memories]})
        return
    if output.on_terminal():
        episode_views.print_episode(excerpt)
    else:
        output.prose(excerpt_text(excerpt))
    if memories:
        output.prose("\nMemories from this episode", "bold")
        memory_views.memory_table(memories, caller.now())


@commands.command(rich_help_panel=Group.EVERYDAY)
def ui(
    port: Annotated[int, option("--port", metavar="N", min=0, max=65535, help="Default: any free one.")] = 0,
    browser: Annotated[bool, option("--open/--no-open", help="Open a browser.")] = True,
    project: Project = None,
) -> None:
    """Browse the memory on a local web page."""
    from memory_server.web.server import serve  # No other command needs the web server.

    serve(open_app(project, wait_for_download=False), port, browser)
