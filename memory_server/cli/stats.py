"""`stats`, which says what memory did this week."""

from dataclasses import asdict
from typing import Annotated

import typer

from memory_server.cli import output
from memory_server.cli.opening import open_caller
from memory_server.cli.options import Group, Json, Project, option
from memory_server.errors import StoreError
from memory_server.operations.caller import across_projects
from memory_server.operations.memories import browsing
from memory_server.operations.past.gain import Gain, gain
from memory_server.text.escape import plural

commands = typer.Typer()


@commands.command(rich_help_panel=Group.EVERYDAY)
def stats(
    all_projects: Annotated[
        bool, option("--all-projects", help="Every project, and not just this one.")
    ] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Say what memory did this week, and what it cost."""
    caller = across_projects(open_caller(project)) if all_projects else open_caller(project)
    stored, week, lately = browsing.stats(caller), None, None
    try:
        week = gain(caller)
        lately = gain(caller, caller.app.settings.conversation_lifetime.days) if as_json else None
    except StoreError as error:
        output.tell(f"The conversation records cannot be read. {error}")
    if as_json:
        output.show_json(stored | {"week": week and asdict(week), "lately": lately and asdict(lately)})
        return
    rows = []
    if week:
        where = "all projects" if all_projects else stored["project_name"] or "no project"
        output.prose(
            f"The last {plural(week.days, 'day')} in {where}: {plural(week.conversations, 'conversation')}",
            "bold",
        )
        rows = _rows(week)
    active = plural(stored["by_status"]["active"], "memory")
    store = f"{active} in force, {stored['pinned']:,} pinned; {stored['store_bytes'] / 1e6:.1f} MB in {stored['store']}"
    output.labelled([*rows, ("Stored", store)])
    output.prose("\n`memserver ui` leads from each number to its moments.", "dim")


def _rows(week: Gain) -> list[tuple[str, str]]:
    def with_details(whole: str, *details: tuple[int, str]) -> str:
        named = ", ".join(f"{count:,} {what}" for count, what in details if count)
        return f"{whole} ({named})" if named else whole

    learned = with_details(plural(week.learned, "memory"), (week.learned_waiting, "to review"))
    after_fixes = (
        (week.fixes_passed, "where the next command passed"),
        (week.fixes_failed, "where the next command failed"),
        (week.fixes_untried, "with no command after it"),
    )
    costs = (
        (week.tokens, "injected"),
        (week.tool_tokens, "in replies of tools"),
        (week.distill_tokens, "for distilling"),
    )
    return [
        ("Learned", f"{learned}; {week.remembered:,} stored by you or your agent"),
        ("Stopped", f"{plural(week.calls_stopped, 'call')}; asked you about {week.calls_asked:,}"),
        ("Fixes", with_details(f"for {plural(week.fixes_offered, 'error')}", *after_fixes)),
        (
            "Came up",
            f"{plural(week.memories_brought, 'memory')}; quoted {plural(week.episodes_quoted, 'episode')}",
        ),
        ("Restored", f"{plural(week.rules_restored, 'rule')} after compaction"),
        ("Cost", with_details(f"about {plural(week.all_tokens, 'token')}", *costs)),
    ]
