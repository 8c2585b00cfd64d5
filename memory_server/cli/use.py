"""The agent's tools, as commands."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memory_server.cli import options, output
from memory_server.cli.episode_views import print_matches
from memory_server.cli.memory_views import memory_table
from memory_server.cli.opening import open_caller
from memory_server.cli.options import (
    Group,
    Json,
    Kind,
    Paths,
    Project,
    Since,
    Tags,
    Until,
    examples,
    from_stdin,
    option,
    split_commas,
)
from memory_server.operations.memories import finding, writing
from memory_server.render import replies
from memory_server.text.terms import terms

if TYPE_CHECKING:
    from memory_server.search.ranking import Hit
    from memory_server.search.recall import Recalled

commands = typer.Typer()

_RECALL_TOKENS = 800
MaxTokens = Annotated[
    int, option("--max-tokens", metavar="N", help="The budget of the reply.", show_default=True)
]


@commands.command(
    rich_help_panel=Group.EVERYDAY,
    epilog=examples(
        'remember "Orders live in PostgreSQL." -k decision --rejected MongoDB',
        'remember "Use pnpm." --forbid-command "npm install"',
        'remember "The API listens on 8081." --replaces k3f9',
    ),
)
def remember(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The statement, or - to read it from stdin.")],
    kind: Kind = None,
    why: options.Why = None,
    salience: options.Salience = None,
    tags: Tags = None,
    paths: Paths = None,
    pinned: options.Pinned = None,
    rejected: options.Rejected = None,
    error: options.Error = None,
    fix: options.Fix = None,
    commands: options.Commands = None,
    forbid_commands: options.ForbidCommands = None,
    forbid_paths: options.ForbidPaths = None,
    forbid_content: options.ForbidContent = None,
    ask: options.Ask = None,
    only_on: options.OnlyOn = None,
    only_in: options.OnlyIn = None,
    scope: options.Scope = None,
    expires_at: options.ExpiresAt = None,
    replaces: Annotated[
        list[str] | None, option("--replaces", metavar="ID", help="What this corrects.")
    ] = None,
    episode: Annotated[
        str | None, option("--episode", metavar="ID", help="The episode that it is taken from.")
    ] = None,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Store a decision, constraint, failure or note."""
    given = options.given_fields(locals()) | {"text": from_stdin(text)}
    caller = open_caller(project)
    done = writing.remember(caller, given)
    report = done.memory.to_json() | {"reinforced": done.reinforced, "redacted": done.redacted}
    report |= {"replaced": [m.id for m in done.replaced], "similar": [m.id for m in done.similar]}
    text = replies.remembered(done, caller.now(), "repeat the command with --replaces")
    output.result(as_json, report | {"notices": done.notices}, text)


@commands.command(
    rich_help_panel=Group.EVERYDAY,
    epilog=examples(
        'recall "where are orders kept?"',
        "recall ECONNRESET --kind failure",
        'recall "the retry limit" --past --since yesterday',
    ),
)
@output.paged()
def recall(
    query: Annotated[
        list[str] | None, typer.Argument(metavar="QUERY", help="A question, identifier or error.")
    ] = None,
    kind: Kind = None,
    tags: Tags = None,
    paths: Paths = None,
    ids: Annotated[
        list[str] | None, option("--id", metavar="ID", help="Fetch this memory or episode whole.")
    ] = None,
    past: Annotated[bool, option("--past", help="Search earlier conversations and commits.")] = False,
    all_projects: Annotated[bool, option("--all-projects", help="Search every project.")] = False,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, option("--limit", "-n", metavar="N", help="Most hits.", show_default=True)] = 8,
    offset: Annotated[int, option("--offset", metavar="N", help="Where to continue.")] = 0,
    max_tokens: Annotated[
        int | None,
        option("--max-tokens", metavar="N", help="Print the agent's reply, in this budget. In a pipe: 800."),
    ] = None,
    explain: Annotated[bool, option("--explain", help="Show the parts of each score.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Search by meaning and keyword, as the agent does."""
    filters = {
        "kind": kind,
        "tags": split_commas(tags),
        "paths": split_commas(paths),
        "ids": split_commas(ids),
    }
    paging = {
        "limit": limit,
        "offset": offset,
        "max_tokens": _RECALL_TOKENS if max_tokens is None else max_tokens,
    }
    given = {
        "query": from_stdin(" ".join(query)) if query else None,
        **filters,
        **paging,
        "past": past,
        "all_projects": all_projects,
        "since": since,
        "until": until,
    }
    caller = open_caller(project)
    as_table = output.on_terminal() and not ids and max_tokens is None
    answer = finding.recall(caller, given, whole=as_json or as_table)
    found = answer.found
    if as_json:
        output.show_json(
            [_as_json(hit, explain) for hit in found.hits] + [each.to_json() for each in found.past]
        )
        for notice in replies.notices(found):
            output.tell(notice)
        return
    if as_table and (found.hits or found.past):
        _print_matches(found, caller.now())
    else:
        output.prose(answer.text)
    if explain and (scored := [(hit.memory.id, _parts(hit)) for hit in found.hits if hit.score]):
        output.say()
        # A terminal has no room for the parts that played no role.
        names = [
            name
            for name in scored[0][1]
            if not output.on_terminal() or any(parts[name] for _, parts in scored)
        ]
        rows = [
            [key, *("-" if parts[n] is None else f"{parts[n]:.3f}" for n in names)] for key, parts in scored
        ]
        output.table(["id", *names], rows, optional=names[:0:-1])


def _print_matches(found: "Recalled", now: datetime) -> None:

    wanted = set(terms(found.query.query or ""))
    if found.hits:
        projects = {hit.memory.id: hit.project_name or "" for hit in found.hits if found.query.all_projects}
        memory_table([hit.memory for hit in found.hits], now, wanted, projects)
    else:
        print_matches(found.past, now, wanted)
    output.notes(found.notices)
    if found.more:
        output.tell(f"More match: use --offset {found.query.offset + len(found.hits or found.past)}.")


def _parts(hit: "Hit") -> dict[str, float | None]:
    evidence = {"cosine": hit.evidence.cosine, "bm25": hit.evidence.bm25}
    return {"score": hit.score.total, **vars(hit.score), **evidence} if hit.score else {}


def _as_json(hit: "Hit", explain: bool) -> dict[str, Any]:
    extra: dict[str, Any] = {"score": hit.score and round(hit.score.total, 4), "conflicts": hit.conflicts}
    extra |= {"project_name": hit.project_name} if hit.project_name else {}
    return hit.memory.to_json() | extra | ({"explain": _parts(hit)} if explain else {})


@commands.command(rich_help_panel=Group.REMEMBER, epilog=examples('briefing "add refunds to checkout"'))
@output.paged()
def briefing(
    task: Annotated[str | None, typer.Argument(metavar="TASK", help="What is about to be done.")] = None,
    max_tokens: MaxTokens = 1500,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Print what an agent must know before it starts."""
    answer = finding.briefing(open_caller(project), {"task": task, "max_tokens": max_tokens})
    found, text = answer.found, answer.text
    report = {
        "rules": [m.to_json() for m in found.rules],
        "handoff": found.handoff and found.handoff.to_json(),
    }
    output.result(as_json, report | {"pointers": [m.to_json() for m in found.pointers], "text": text}, text)


@commands.command(
    rich_help_panel=Group.REMEMBER,
    epilog=examples('check "move orders to MongoDB"', 'check --strict --command "git push -f"'),
)
def check(
    plan: Annotated[str | None, typer.Argument(metavar="PLAN", help="The intended approach.")] = None,
    command: Annotated[
        str | None, option("--command", metavar="COMMAND", help="A shell command to be run.")
    ] = None,
    paths: Paths = None,
    strict: Annotated[
        bool, option("--strict", help="Exit with 1 if any guard forbids it, or .memory/ is unreadable.")
    ] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Say which rules, failures and decisions a step runs into."""
    step = {"plan": plan, "command": command, "paths": split_commas(paths)}
    answer = finding.check(open_caller(project), step)
    found = answer.found
    report = {
        "denied": bool(found.violations),
        "violations": [{"forbids": v.what, "memory": v.rule.to_json()} for v in found.violations],
        "reopened": [{"alternative": option, "memory": m.to_json()} for m, option in found.reopened],
        "rules": [m.to_json() for m in found.rules],
        "failures": [m.to_json() for m in found.failures],
        "reverted": [each.to_json() for each in found.reverted],
        "waiting": [{"forbids": what, "memory": m.to_json()} for m, what in found.waiting],
        "skipped": found.skipped,
    }
    output.result(as_json, report, answer.text)
    if strict and (found.violations or found.skipped or any(what for _, what in found.waiting)):
        raise typer.Exit(1)


@commands.command(
    rich_help_panel=Group.REMEMBER,
    epilog=examples('handoff "Add refunds" --done "The schema" --next "The endpoint"'),
)
def handoff(
    goal: Annotated[str, typer.Argument(metavar="GOAL", help="What the work is for.")],
    done: Annotated[
        list[str] | None, option("--done", metavar="TEXT", help="A finished step. Repeatable.")
    ] = None,
    following: Annotated[
        list[str] | None, option("--next", metavar="TEXT", help="A remaining step. Repeatable.")
    ] = None,
    errors: Annotated[list[str] | None, option("--open-error", metavar="TEXT", help="An open error.")] = None,
    paths: Paths = None,
    verbatim: Annotated[
        list[str] | None, option("--verbatim", metavar="TEXT", help="Words that must survive.")
    ] = None,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Record the state of the work, for a fresh context."""
    parts = {
        "done": done,
        "next": following,
        "open_errors": errors,
        "paths": split_commas(paths),
        "verbatim": verbatim,
    }
    stored = writing.hand_off(open_caller(project), {"goal": goal, **parts})
    output.result(as_json, stored.memory.to_json(), replies.handed_off(stored))
