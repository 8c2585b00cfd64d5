"""Commands that overrule the guard and the hooks: `allow`, `pause`, `resume` and `mute`."""

from dataclasses import asdict
from typing import Annotated

import typer

from memory_server.cli import output
from memory_server.cli.opening import open_caller
from memory_server.cli.options import Group, Json, Project, examples, option
from memory_server.episode import iso_time
from memory_server.errors import InvalidInput
from memory_server.memory import stamp
from memory_server.operations.admin import allowing
from memory_server.operations.past import muting, pausing
from memory_server.text.escape import one_line
from memory_server.text.times import minute

commands = typer.Typer()

_TEXT_WIDTH = 100
Everywhere = Annotated[bool, option("--all", help="Every project, and not just this one.")]


@commands.command(rich_help_panel=Group.OVERRULE, epilog=examples("allow k3f9", "allow k3f9 --for 1h"))
def allow(
    keys: Annotated[list[str], typer.Argument(metavar="ID", help="The rule that the denial names.")],
    duration: Annotated[
        str | None, option("--for", metavar="TIME", help="All calls for so long, such as 30m or 1h.")
    ] = None,
    end: Annotated[bool, option("--end", help="Take an allowance back.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Let the next call through a guard."""
    if end and duration:
        raise InvalidInput("Give --for or --end, but not both.")
    caller, until = open_caller(project), None
    if end:
        rules, verdict = allowing.withdraw(caller, keys), "Guarding again"
    else:
        done = allowing.allow(caller, keys, duration)
        rules, until = done.rules, done.until
        output.notes(done.notices)
        time = minute(until)
        verdict = (
            f"All calls pass until {time}" if duration else "The next call passes, if it comes within a day"
        )
    report = {"ids": [m.id for m in rules], "once": not (end or duration), "until": until and stamp(until)}
    output.result(as_json, report, "\n".join(f"[{m.id}] {verdict}: {one_line(m.text, 100)}" for m in rules))


@commands.command(rich_help_panel=Group.OVERRULE, epilog=examples("pause --for 2h", "pause --all --guards"))
def pause(
    duration: Annotated[
        str | None, option("--for", metavar="TIME", help="Such as 30m or 2h. Default: until resume.")
    ] = None,
    everywhere: Everywhere = False,
    guards: Annotated[bool, option("--guards", help="Turn the guards off too.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Stop recording and injecting. The guards stay on."""
    begun = pausing.pause(open_caller(project), everywhere=everywhere, duration=duration, guards=guards)
    until = begun.end and iso_time(begun.end)
    output.result(as_json, {"paused": True, "all": everywhere, "guards": guards, "until": until}, str(begun))


@commands.command(rich_help_panel=Group.OVERRULE)
def resume(everywhere: Everywhere = False, project: Project = None, as_json: Json = False) -> None:
    """End a pause."""
    caller = open_caller(project)
    ended, guessed_start = pausing.resume(caller, everywhere=everywhere)
    if guessed_start is not None:
        output.tell(
            "Warning: by this clock, the pause began in the future. It is taken to have begun "
            f"{minute(guessed_start)}. If it began earlier, correct the last "
            "`start` in pauses.json before you run `learn`."
        )
    still = pausing.current_pause(caller)
    text = "Resumed. What was said during the pause is never learned." if ended else "Nothing was paused."
    output.result(as_json, {"resumed": ended, "paused": bool(still)}, str(still or text))


@commands.command(rich_help_panel=Group.OVERRULE, epilog=examples("mute k3f9", "mute k3f9 --undo", "mute"))
def mute(
    keys: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID", help="A memory or an episode. With none, list the muted."),
    ] = None,
    undo: Annotated[bool, option("--undo", help="Let it arrive again.")] = False,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Keep what was not useful from arriving unasked."""
    caller = open_caller(project)
    if undo and not keys:
        raise InvalidInput("Give the id that may arrive again. `memserver mute` lists the muted ones.")
    if not keys:
        found = muting.muted(caller)
        if as_json or not found:
            output.result(
                as_json, [asdict(item) | {"muted_at": at} for item, at in found], "Nothing is muted."
            )
        else:
            rows = [
                (each.id, output.when(at, caller.now()), each.kind, one_line(each.text, _TEXT_WIDTH))
                for each, at in found
            ]
            output.table(["ID", output.when_header(), "KIND", "TEXT"], rows)
        return
    items = muting.set_muted(caller, keys, wanted=not undo)
    verdict = "May arrive again" if undo else "Muted"
    lines = "\n".join(f"[{item.id}] {verdict}: {one_line(item.text, _TEXT_WIDTH)}" for item in items)
    output.result(as_json, {"ids": [item.id for item in items], "muted": not undo}, lines)
    if not undo:
        output.notes(f"The guard of [{item.id}] stays on." for item in items if item.guards)
        output.tell(
            f"`recall` still finds it. To take this back: memserver mute {' '.join(i.id for i in items)} --undo"
        )
