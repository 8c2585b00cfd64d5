"""Walking through the review queue."""

from typing import TYPE_CHECKING, Annotated

import typer

from memory_server.cli import output, terminal
from memory_server.cli.change import edit_in_editor
from memory_server.cli.memory_views import line_of
from memory_server.cli.opening import open_caller
from memory_server.cli.options import Group, Json, Project, examples, option
from memory_server.errors import InvalidInput, NotFound
from memory_server.operations.admin.maintenance import find_item, queue, settle
from memory_server.operations.caller import Caller
from memory_server.render.entries import entry, quotation
from memory_server.text.escape import indented, one_line

if TYPE_CHECKING:
    from memory_server.upkeep.review import Item

commands = typer.Typer()

#: The columns of a row that the two texts of a pair do not get.
_BESIDE_A_PAIR = 26
_LABELS = {"both": "keep [b]oth", "newer": "keep the [n]ewer", "older": "keep the [o]lder"}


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
    project: Project = None,
    as_json: Json = False,
) -> None:
    """Settle conflicts, duplicates, new rules and what was learned."""
    caller = open_caller(project)
    if key and only_list and not choice:
        item = find_item(caller, key)
        if as_json:
            output.show_json({"items": [item.to_json()]})
        else:
            _show(caller, item, item.question.id)
            output.say(f"memserver review {item.question.id} {'|'.join(item.choices)}")
        return
    if key:
        notices = settle(caller, item := find_item(caller, key), choice or "")
        output.result(as_json, {"id": item.question.id, "choice": choice}, "Settled.")
        output.notes(notices)
        return
    items = queue(caller)
    if as_json or not items:
        output.result(as_json, {"items": [item.to_json() for item in items]}, "Nothing to review.")
        return
    if only_list and output.on_terminal():
        _table(items)
        return
    for number, item in enumerate(items, 1):
        _show(caller, item, f"{number} of {len(items)}")
        if only_list:
            output.say(f"memserver review {item.question.id} {'|'.join(item.choices)}")
            continue
        try:
            _ask(caller, item)
        except typer.Abort:
            output.tell("\nThe rest stays in the queue; `memserver review --list` prints it.")
            return
        except (InvalidInput, NotFound) as error:
            output.tell(str(error))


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


def _show(caller: Caller, item: "Item", place: str) -> None:
    output.prose(f"\n{place}, {item.question.kind}: {item.reason}")
    for memory, mark in zip(item.memories, (["newer"], ["older"]), strict=False):
        output.prose(entry(memory, caller.now(), mark if len(item.memories) == 2 else []))
        if memory.quote:
            output.prose(f"  quote: {quotation(memory)}")
    if item.accepted:
        output.prose(f"Until you accept that, this holds:\n{entry(item.accepted, caller.now())}")
    if item.text:
        output.prose(f"  {indented(item.text)}")
    for choice, notices in item.warnings.items():
        output.prose(f"If you choose {choice}: {' '.join(notices)}")


def _ask(caller: Caller, item: "Item") -> None:
    choices = item.choices
    offered = [*choices, *(["edit"] if "decline" not in choices else []), "skip", "quit"]
    prompt, chosen = ", ".join(_LABELS.get(name, f"[{name[0]}]{name[1:]}") for name in offered), None
    while chosen is None:
        typed = typer.prompt(prompt, "s", show_default=False, err=True).strip().lower()
        chosen = next((name for name in offered if name.startswith(typed)), None)
    if chosen == "quit":
        raise typer.Abort
    if chosen == "edit":
        memory = item.memories[0]
        if len(item.memories) == 2:
            if typer.prompt("Edit the [n]ewer or the [o]lder", "n", err=True).startswith("o"):
                memory = item.memories[1]
        output.notes(edit_in_editor(caller, memory.id).notices)
        output.say("Edited.")
        _ask(caller, find_item(caller, item.question.id))
    elif chosen != "skip":
        settle(caller, item, chosen)
