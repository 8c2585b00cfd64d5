"""Walking through the review queue."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memory_server.cli import options, output, terminal
from memory_server.cli.change import changed_in_editor
from memory_server.cli.memory_views import line_of
from memory_server.cli.opening import open_caller
from memory_server.cli.options import Group, Json, Project, examples, option
from memory_server.errors import InvalidInput, NotFound
from memory_server.memory import Memory
from memory_server.operations.admin.reviewing import (
    Settled,
    arrival,
    find_item,
    queue,
    reword,
    settle,
    unreadable_files,
)
from memory_server.operations.caller import Caller
from memory_server.operations.memories.history import one_run
from memory_server.operations.memories.quotations import quotations
from memory_server.render.entries import entry
from memory_server.text.escape import indented, one_line
from memory_server.text.lists import typed_lists
from memory_server.text.times import day

if TYPE_CHECKING:
    from memory_server.upkeep.review import Item

commands = typer.Typer()

#: The columns of a row that the two texts of a pair do not get.
_BESIDE_A_PAIR = 26
_LABELS = {
    "both": "keep [b]oth",
    "newer": "keep the [n]ewer",
    "older": "keep the [o]lder",
    "first": "keep the [1]st",
    "second": "keep the [2]nd",
    "share": "s[h]are",
}
_KEYS = {"n": "newer", "o": "older", "1": "first", "2": "second", "h": "share"}


@commands.command(
    rich_help_panel=Group.EVERYDAY, epilog=examples("review", "review --list", "review 7c1d newer")
)
def review(
    key: Annotated[
        str | None, typer.Argument(metavar="ITEM", help="Settle this item without asking.")
    ] = None,
    choice: Annotated[str | None, typer.Argument(metavar="CHOICE", help="One of the item's choices.")] = None,
    only_list: Annotated[
        bool, option("--list", help="Print the queue, or ITEM whole, and ask nothing.")
    ] = False,
    forbid_commands: options.ForbidCommands = None,
    forbid_paths: options.ForbidPaths = None,
    ask: options.Ask = None,
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Settle conflicts, duplicates, new rules and what was learned."""
    caller = open_caller(project)
    guard = {"forbid_commands": forbid_commands, "forbid_paths": forbid_paths, "ask": ask}
    if any(guard.values()) and choice != "guard":
        raise InvalidInput("--forbid-command, --forbid-path and --ask go with `review ITEM guard`.")
    if key and only_list and not choice:
        item = find_item(caller, key)
        if as_json:
            output.show_json({"items": [item.to_json()]})
        else:
            _show(caller, item, item.question.id)
            output.say(_command(item))
        return
    if key:
        done = settle(caller, key, choice or "", changes=_given(guard))
        answer = {"id": done.item.question.id, "choice": choice, "run": done.run}
        output.result(as_json, answer, _outcome(caller, done))
        output.notes(done.notices)
        return
    for skipped in unreadable_files(caller):
        output.tell(f"Skipped {skipped}")
    items = queue(caller)
    if as_json or not items:
        output.result(as_json, {"items": [item.to_json() for item in items]}, "Nothing to review.")
        return
    if only_list and output.on_terminal():
        _table(items)
        return
    later_learned = [item for item in items if item.question.kind == "learned"][1:]
    for number, item in enumerate(items, 1):
        _show(caller, item, f"{number} of {len(items)}", with_reason=item not in later_learned)
        if only_list:
            output.say(_command(item))
            continue
        try:
            _ask(caller, item)
        except typer.Abort:
            output.tell("\nThe rest stays in the queue; `memserver review --list` prints it.")
            return
        except (InvalidInput, NotFound) as error:
            output.tell(str(error))


def _command(item: "Item") -> str:
    return f"memserver review {item.question.id} {'|'.join(item.choices + item.further_choices)}"


def _given(guard: dict[str, Any]) -> dict[str, Any]:
    return typed_lists({name: value for name, value in guard.items() if value})


def _outcome(caller: Caller, done: Settled) -> str:
    (listed,) = one_run(caller, done.run or "")
    return f"{listed.summary}\n`memserver undo {done.run}` takes that back."


def _value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return indented("; ".join(value) if isinstance(value, list) else str(value or "")) or "(none)"


@output.paged()
def _table(items: list["Item"]) -> None:
    first_width = (terminal.console().width - _BESIDE_A_PAIR) // 2

    def about(item: "Item") -> str:
        texts = [line_of(memory) for memory in item.memories] or [item.text or item.reason]
        if len(texts) == 1:
            return texts[0]
        return f"{one_line(texts[0], first_width)} ↔ {texts[1]}"

    output.table(
        ["ITEM", "KIND", "TEXT"], [(item.question.id, item.question.kind, about(item)) for item in items]
    )
    output.prose("\n`memserver review` goes through these. `review ITEM --list` shows one whole.", "dim")


def _show(caller: Caller, item: "Item", place: str, *, with_reason: bool = True) -> None:
    output.prose(f"\n{place}, {item.question.kind}" + f": {item.reason}" * with_reason)
    for n, memory in enumerate(item.memories):
        shown = replace(memory, paths=[]) if memory.is_learned else memory
        output.prose(entry(shown, caller.now(), [*item.sides[n : n + 1], *["muted"] * memory.muted]))
        if memory.quote:
            source = filter(None, [quotations(caller, [memory])[memory.id].speaker, day(memory.created_at)])
            output.prose(f'  quote: "{memory.quote}" ({", ".join(source)})')
        if memory.is_learned:
            output.prose(f"  {indented(arrival(memory))}")
    if item.accepted:
        output.prose(f"Until you accept that, this holds:\n{entry(item.accepted, caller.now())}")
    for name, (old, new) in item.changes.items():
        output.prose(f"Changes {name}: {_value(old)} → {_value(new)}")
    if item.text:
        output.prose(f"  {indented(item.text)}")
    for choice, notices in item.warnings.items():
        output.prose(f"If you choose {choice}: {' '.join(notices)}")


def _ask(caller: Caller, item: "Item") -> None:
    choices = item.choices + item.further_choices
    offered = [*choices, *(["edit"] if "decline" not in choices else []), "skip", "quit"]
    prompt, chosen = ", ".join(_LABELS.get(name, f"[{name[0]}]{name[1:]}") for name in offered), None
    while chosen is None:
        typed = typer.prompt(prompt, "s", show_default=False, err=True).strip().lower()
        typed = item.choice_for(_KEYS.get(typed, typed))
        chosen = next((name for name in ("skip", *offered) if name.startswith(typed)), None)
        if chosen is None:
            output.tell("That is not a choice here. Type one of the keys in brackets, or only Enter to skip.")
    if chosen == "quit":
        raise typer.Abort
    if chosen == "skip":
        return
    if chosen == "edit":
        memory = item.memories[0]
        if item.sides:
            which = " or ".join(_LABELS[side].removeprefix("keep ") for side in item.sides)
            if typer.prompt(f"Edit {which}", "n", show_default=False, err=True).startswith(("o", "2")):
                memory = item.memories[1]
        with changed_in_editor(memory) as changes:
            done = reword(replace(caller, folder=None), item.question.id, memory.id, changes, item.version)
    else:
        guard = _ask_for_guard(item.memories[0]) if chosen == "guard" else {}
        done = settle(caller, item.question.id, chosen, item.version, guard)
    if done.run:
        output.prose(_outcome(caller, done))
    output.notes(notice for notice in done.notices if notice not in item.warnings.get(chosen, []))
    # An edit leaves the item open, unless it accepted the memory by giving it a pin or a guard.
    if chosen == "edit" and (
        edited := [each for each in queue(caller) if each.question.id == item.question.id]
    ):
        _show(caller, edited[0], "Still open", with_reason=False)
        _ask(caller, edited[0])


def _ask_for_guard(memory: Memory) -> dict[str, Any]:
    """A memory is shown before its commands, among which may be the right one. So none is forbidden by default."""
    if where := ", ".join(memory.commands + memory.paths):
        output.tell(f"It is shown before: {where}")
    commands, paths = (
        typer.prompt(f"{what} to forbid, with commas between", "", show_default=False, err=True)
        for what in ("Commands", "Files or globs")
    )
    ask = typer.confirm("Ask you, in place of denying?", err=True)
    return _given({"forbid_commands": commands and [commands], "forbid_paths": paths and [paths], "ask": ask})
