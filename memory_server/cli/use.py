"""The agent's tools, as commands."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from memory_server.cli import fields, output
from memory_server.cli.base import (
    Json,
    KindFilter,
    Paths,
    Project,
    Tags,
    cli,
    from_stdin,
    items,
    open_core,
    option,
)

if TYPE_CHECKING:
    from memory_server.core.recall import Hit

MaxTokens = Annotated[int, option("--max-tokens", help="The budget of the reply.", show_default=True)]


@cli.command()
def remember(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The statement, or - to read it from stdin.")],
    kind: KindFilter = None,
    why: fields.Why = None,
    salience: fields.Salience = None,
    tags: Tags = None,
    paths: Paths = None,
    pinned: fields.Pinned = None,
    rejected: fields.Rejected = None,
    error: fields.Error = None,
    fix: fields.Fix = None,
    forbid_commands: fields.Commands = None,
    forbid_paths: fields.Globs = None,
    forbid_content: fields.Content = None,
    scope: fields.Scope = None,
    expires_at: fields.Expires = None,
    replaces: Annotated[
        list[str] | None, option("--replaces", metavar="ID", help="What this corrects.")
    ] = None,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Store a decision, constraint, failure or note."""
    given = fields.written(locals()) | {"text": from_stdin(text)}
    from memory_server.core import replies
    from memory_server.core.remember import remember
    from memory_server.inputs import Draft

    draft = Draft.read(given)
    core = open_core(project)
    done = remember(core, draft, source="cli")
    report = done.memory.to_json() | {"reinforced": done.reinforced, "redacted": done.redacted}
    report |= {"replaced": [m.id for m in done.replaced], "similar": [m.id for m in done.similar]}
    text = replies.remembered(done, core.clock(), "repeat the command with --replaces")
    output.result(as_json, report | {"notices": done.notices}, text)


@cli.command()
def recall(
    query: Annotated[
        str | None, typer.Argument(metavar="QUERY", help="A question, identifier or error.")
    ] = None,
    kind: KindFilter = None,
    tags: Tags = None,
    paths: Paths = None,
    ids: Annotated[list[str] | None, option("--id", "--ids", help="Fetch this memory whole.")] = None,
    limit: Annotated[int, option("--limit", "-n", help="Most hits.", show_default=True)] = 8,
    offset: Annotated[int, option("--offset", help="Where to continue.")] = 0,
    max_tokens: MaxTokens = 800,
    explain: Annotated[bool, option("--explain", help="Show the parts of each score.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Search by meaning and keyword, as the agent does."""
    from memory_server.core import replies
    from memory_server.core.recall import mark_used, recall
    from memory_server.inputs import Query

    filters = {"kind": kind, "tags": items(tags), "paths": items(paths), "ids": items(ids)}
    paging = {"limit": limit, "offset": offset, "max_tokens": max_tokens}
    asked = Query.read({"query": query and from_stdin(query), **filters, **paging})
    core = open_core(project)
    found = recall(core, asked)
    reply = replies.recalled(found, core.clock())
    mark_used(core, [hit.memory.id for hit in found.hits] if as_json else reply.shown)
    if as_json:
        output.show_json([_as_json(hit, explain) for hit in found.hits])
        for notice in found.notices + ([replies.nothing_found(found)] if found.archived else []):
            output.tell(notice)
        return
    output.say(reply.text)
    if explain and (scored := [(hit.memory.id, _parts(hit)) for hit in found.hits if hit.score]):
        output.say()
        rows = [[key, *("-" if n is None else f"{n:.3f}" for n in parts.values())] for key, parts in scored]
        output.table(["id", *scored[0][1]], rows)


def _parts(hit: "Hit") -> dict[str, float | None]:
    evidence = {"cosine": hit.evidence.cosine, "bm25": hit.evidence.bm25}
    return {"score": hit.score.total, **vars(hit.score), **evidence} if hit.score else {}


def _as_json(hit: "Hit", explain: bool) -> dict[str, Any]:
    extra = {"score": hit.score and round(hit.score.total, 4), "conflicts": hit.conflicts}
    return hit.memory.to_json() | extra | ({"explain": _parts(hit)} if explain else {})
