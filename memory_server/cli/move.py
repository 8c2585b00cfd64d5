"""Commands that move memories in and out."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from memory_server.cli import output
from memory_server.cli.base import DryRun, Json, KindFilter, Project, Tags, cli, items, open_core, option
from memory_server.errors import InvalidInput
from memory_server.text.escape import one_line, plural

if TYPE_CHECKING:
    from memory_server.transfer.records import Imported

_LISTED = 25


@cli.command("import")
def import_files(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or folders.")],
    keep_projects: Annotated[
        bool, option("--keep-projects", help="Each memory to the project it names.")
    ] = False,
    dry_run: DryRun = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Import rule files, decision records, JSON Lines or another product's memories."""
    from dataclasses import asdict

    from memory_server.transfer.import_paths import import_paths

    with output.progress("Importing") as progress:
        report = import_paths(
            open_core(project, read_only=dry_run),
            paths,
            progress,
            keep_projects=keep_projects,
            dry_run=dry_run,
        )
    if as_json:
        output.show_json(asdict(report))
    elif report.files or report.archived:
        _describe(report)
    elif not report.errors:
        output.say("Found nothing to import. To read any Markdown file as rules, name the file itself.")
    secrets = (
        [f"A secret was replaced by [REDACTED] in {plural(report.redacted, 'memory')}."]
        if report.redacted
        else []
    )
    for line in (
        *secrets,
        *report.notices,
        *(f"Error: {error} Nothing of it was imported." for error in report.errors),
    ):
        output.tell(line)
    if report.errors:
        raise typer.Exit(1)


def _describe(report: "Imported") -> None:
    for file in report.files[:_LISTED]:
        output.say(f"{file['path']}: {plural(file['entries'], 'entry')} ({file['format']})")
    if len(report.files) > _LISTED:
        output.say(f"... and {plural(len(report.files) - _LISTED, 'more file')}")
    if report.dry_run and report.preview:
        output.table(["", ""], [(outcome, one_line(text, 110)) for outcome, text in report.preview])
    counts = ", ".join(
        f"{getattr(report, name):,} {name}"
        for name in ("added", "changed", "archived", "unchanged", "skipped")
    )
    output.say(f"Dry run, so nothing changed. Would be: {counts}." if report.dry_run else f"{counts}.")
    if report.skipped:
        output.say("Skipped entries were forgotten, replaced or purged here, or are newer in the store.")
    if report.run:
        output.say(f"`memserver undo {report.run}` reverts this import.")


@cli.command()
def export(
    target: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Default: stdout.")] = None,
    form: Annotated[
        Literal["jsonl", "markdown", "rules"] | None,
        option(
            "--format",
            "-f",
            help="Default: by the file's name. `rules` is a block inside AGENTS.md or the like.",
        ),
    ] = None,
    into: Annotated[Path | None, option("--output", "-o", metavar="FILE", help="The same as FILE.")] = None,
    everything: Annotated[
        bool, option("--all", help="Every project, the global scope and the history.")
    ] = False,
    everyone: Annotated[
        bool, option("--everyone", help="With PostgreSQL: others' global memories too.")
    ] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Write JSON Lines, readable Markdown, or a block of rules."""
    from memory_server.memory import Memory
    from memory_server.transfer import whole_store
    from memory_server.transfer.discover import is_rule_file
    from memory_server.transfer.formats import export_file, jsonl

    target, core = target or into, open_core(project)
    if target:
        export_file.require_ordinary_file(target)
    loaded = target and is_rule_file(target)
    form = (
        "rules"
        if loaded and form != "jsonl"
        else form or ("markdown" if target and target.suffix == ".md" else "jsonl")
    )
    if (form == "rules" and (everything or everyone)) or (loaded and form == "jsonl"):
        raise InvalidInput(
            "A rule file takes only this project's constraints and decisions. Leave out --all and --format."
        )
    found = whole_store.export(core, everything=everything, everyone=everyone)
    if form == "jsonl" and as_json and not target:
        output.show_json({"records": list(map(jsonl.to_json, found))})
        return
    lines: Iterable[str] = (output.dumps(jsonl.to_json(item)) for item in found)
    if form != "jsonl":
        from memory_server.store.rows import without_secrets
        from memory_server.transfer.formats import readable

        memories = [core.shared.apply(item) for item in found if isinstance(item, Memory)]
        # What came from a rule file would be loaded twice.
        rules = [
            without_secrets(m) for m in core.live(memories) if not (m.kind == "constraint" and m.rule_file)
        ]
        lines = [readable.block(rules)] if form == "rules" else readable.document(memories)
        if form == "rules" and target:
            changed = readable.write_block(target, rules)
            output.result(
                as_json,
                {"path": target, "changed": changed},
                f"{'Updated' if changed else 'Unchanged:'} {target}",
            )
            return
    if target:
        empty = not whole_store.has_memories(core, everything=everything or everyone)
        if copy := export_file.save(target, lines, empty=empty):
            output.tell(
                f"There are no memories here. The earlier export is kept as {copy}; `memserver import` reads it."
            )
        output.result(as_json, {"path": target, "changed": True}, f"Wrote {target}")
    else:
        for line in lines:
            print(line)


@cli.command()
def share(
    keys: Annotated[
        list[str] | None, typer.Argument(metavar="[ID...]", help="None: only update the files.")
    ] = None,
    everything: Annotated[
        bool, option("--all", help="All active memories, but for handoffs and imported files.")
    ] = False,
    kind: KindFilter = None,
    tags: Tags = None,
    remove: Annotated[bool, option("--remove", help="Stop sharing these, and keep them here.")] = False,
    dry_run: DryRun = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Keep memories in the repository, under .memory/."""
    from memory_server.inputs import Query
    from memory_server.memories import browse
    from memory_server.sharing import publish

    core, keys = open_core(project, read_only=dry_run), keys or []
    if everything or kind or tags:
        wanted = Query.read({"kind": kind, "tags": items(tags)})
        listed, _ = browse.listing(
            core, spaces=[core.require_project()[0]], kind=wanted.kind, tags=wanted.tags
        )
        keys += [m.id for m in listed if m.kind != "handoff" and not m.rule_file]
    done = (publish.unshare if remove else publish.share)(core, keys, dry_run=dry_run)
    verbs = ("Would write", "Would remove") if dry_run else ("Wrote", "Removed")
    lines = [
        f"{verb} {path}"
        for verb, paths in zip(verbs, (done.written, done.removed), strict=True)
        for path in paths
    ]
    advice = (
        "Commit .memory/ for your teammates."
        if lines
        else "Nothing to write. To share more, name ids or pass --all."
    )
    output.result(as_json, vars(done), "\n".join([*lines, *([] if dry_run and lines else [advice])]))
    for message in done.skipped:
        output.tell(f"Skipped {message}")
