"""Commands that change a memory."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from memory_server.cli import fields, output
from memory_server.cli.base import (
    Id,
    Json,
    KindFilter,
    Paths,
    Project,
    Tags,
    Yes,
    cli,
    confirmed,
    open_core,
    option,
)
from memory_server.errors import InvalidInput
from memory_server.text.escape import plural

if TYPE_CHECKING:
    from memory_server.model import Memory


@cli.command()
def edit(
    key: Id,
    text: Annotated[str | None, option("--text", help="The statement.")] = None,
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
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Change fields; '' clears one. Without options, opens $EDITOR."""
    changes = fields.written(locals())
    from memory_server.core import browse, lifecycle, replies

    core = open_core(project)
    before = browse.show(core, key).memory
    memory, redacted = lifecycle.edit(core, before.id, changes or in_editor(before))
    verdict = "Unchanged." if memory == before else "Edited."
    output.result(as_json, memory.to_json(), f"[{memory.id}] {verdict}")
    if redacted:
        output.tell(replies.REDACTED)


def in_editor(memory: "Memory") -> dict[str, Any]:
    import os
    import shlex
    import subprocess
    import sys
    import tempfile
    from pathlib import Path

    import yaml

    from memory_server.files import read_text
    from memory_server.inputs import Fields

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not (editor or sys.stdin.isatty()):
        raise InvalidInput("Name what to change, such as --text, or set EDITOR.")
    values = {name: getattr(memory, name) for name in Fields.model_fields}
    handle, name = tempfile.mkstemp(".yaml", "memory-")
    with os.fdopen(handle, "w", encoding="utf-8") as stream:
        yaml.safe_dump(values, stream, allow_unicode=True, sort_keys=False, width=100)
    program = shlex.split(editor or ("notepad" if os.name == "nt" else "vi"), posix=os.name != "nt")
    try:
        subprocess.run([*program, name], check=True)
        edited = yaml.safe_load(read_text(Path(name), 1_000_000))
        Fields.read(edited if isinstance(edited, dict) else {})
    except (OSError, subprocess.CalledProcessError, yaml.YAMLError, InvalidInput) as error:
        raise InvalidInput(f"Nothing was changed: {error}\nYour edit is kept in {name}.") from None
    os.unlink(name)
    return dict.fromkeys(values) | dict(edited)


@cli.command()
def forget(
    key: Id,
    reason: Annotated[str | None, option("--reason", help="Why it no longer holds.")] = None,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Archive a memory. It can be restored."""
    from memory_server.core import lifecycle
    from memory_server.inputs import Forgetting

    asked = Forgetting.read({"id": key, "reason": reason})
    memory = lifecycle.forget(open_core(project), asked.id, asked.reason)
    output.result(
        as_json, memory.to_json(), f"[{memory.id}] Archived. `memserver restore {memory.id}` brings it back."
    )


@cli.command()
def restore(key: Id, project: Project = None, as_json: Json = False) -> None:
    """Make an archived or superseded memory active again."""
    from memory_server.core import lifecycle

    memory = lifecycle.restore(open_core(project), key)
    output.result(as_json, memory.to_json(), f"[{memory.id}] Active.")


@cli.command()
def purge(
    keys: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="Ids, or their starts.")] = None,
    archived: Annotated[bool, option("--archived", help="All of this project's archived memories.")] = False,
    delete_backups: Annotated[
        bool, option("--delete-backups", help="Delete backups that hold them.")
    ] = False,
    yes: Yes = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Erase memories and their history for good."""
    import sys

    from memory_server.core import browse, lifecycle

    if not (keys or archived):
        raise InvalidInput("Name the ids to erase, or pass --archived.")
    core = open_core(project)
    with core.store.read() as tx:
        ids = [core.find(tx, key).id for key in keys or []]
    if archived:
        ids += [
            m.id for m in browse.listing(core, spaces=[core.require_project()[0]], statuses=["archived"])[0]
        ]
    if ids and not confirmed(f"Erase {plural(len(set(ids)), 'memory')}? This cannot be undone.", yes):
        raise InvalidInput("Nothing was erased.")
    purged = lifecycle.purge(core, ids)
    lines = [f"Erased {plural(len(purged.ids), 'memory')}."]
    lines += [f"Still in the shared file {path}, and in its git history." for path in purged.shared_files]
    if purged.backups and not (delete_backups or yes) and sys.stdin.isatty():
        delete_backups = confirmed(
            "\n".join([*map(str, purged.backups), "These still hold the text. Delete?"]), False
        )
    for path in purged.backups:
        if delete_backups:
            for suffix in ("", "-wal", "-shm"):
                path.with_name(path.name + suffix).unlink(missing_ok=True)
        lines.append(f"Deleted the backup {path}" if delete_backups else f"Still in the backup {path}")
    if purged.backups and not delete_backups:
        lines.append("Delete those files to be rid of it, as --delete-backups would have.")
    report = {"purged": purged.ids, "shared_files": purged.shared_files, "backups": purged.backups}
    output.result(as_json, report | {"backups_deleted": delete_backups}, "\n".join(lines))
