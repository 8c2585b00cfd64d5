"""Commands that move memories in and out."""

from pathlib import Path
from typing import Annotated

import typer

from memory_server.cli import output
from memory_server.cli.base import DryRun, Json, Project, cli, open_core, option


@cli.command("import")
def import_files(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...")],
    keep_projects: Annotated[
        bool, option("--keep-projects", help="Each memory to the project it names.")
    ] = False,
    dry_run: DryRun = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Import JSON Lines."""
    from dataclasses import asdict
    from functools import partial

    from memory_server.core.importing import Importer
    from memory_server.core.records import Document
    from memory_server.formats import jsonl

    importer = Importer(open_core(project), keep_projects=keep_projects, dry_run=dry_run)
    for path in paths:
        with output.progress("Storing") as progress:
            importer.stream(Document(path, "jsonl", partial(jsonl.read, path)), progress)
    if not dry_run:
        with output.progress("Embedding") as progress:
            importer.embed(progress)
    report = importer.report
    output.result(
        as_json, asdict(report), f"{report.added} added, {report.changed} changed, {report.skipped} skipped."
    )


@cli.command()
def export(
    everything: Annotated[
        bool, option("--all", help="Every project, the global scope and the history.")
    ] = False,
    project: Project = None,
) -> None:
    """Print this project's memories as JSON Lines."""
    from memory_server.core import whole_store
    from memory_server.formats import jsonl

    for item in whole_store.export(open_core(project), everything=everything):
        print(output.dumps(jsonl.to_json(item)))
