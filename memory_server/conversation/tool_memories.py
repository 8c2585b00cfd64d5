"""The memories about a tool call: those whose `commands` name its command, and those whose `paths` cover its file."""

from collections import defaultdict
from collections.abc import Sequence

from memory_server.conversation.hook_context import HookContext
from memory_server.guard.shell.patterns import forbids
from memory_server.memory import Memory, size
from memory_server.render.budget import BudgetedText
from memory_server.render.entries import in_brief, rule
from memory_server.search import relevant
from memory_server.text.escape import one_line

#: How many memories are shown about a file that was read, and about a command.
_MOST_FOR_FILE, _MOST_FOR_COMMAND = 5, 3
#: In bytes: one memory about a file, all such memories beside the rules, and one memory about a command.
_FILE_MEMORY_ROOM, _FILE_MEMORIES_ROOM, _COMMAND_MEMORY_ROOM = 500, 2800, 2200
_PATH_WIDTH = 200
#: The bytes that one event may bring of imported text which covers a whole folder or kind of file.
_BROAD_RULES_ROOM = 1000


def about_command(hook: HookContext) -> list[Memory]:
    """The memories that name the event's command."""
    found = hook.ask(relevant.with_commands) if hook.event.command else None
    return [m for m in found or [] if any(forbids(each, hook.calls) for each in m.commands)]


def add_for_command(hook: HookContext, reply: BudgetedText) -> None:
    """Add the command's memories that the agent has not seen. A client that takes no text before a call gets them after it."""
    found = [m for m in hook.unseen(about_command(hook)) if m.id not in reply.shown][:_MOST_FOR_COMMAND]
    for memory in reply.add_memories(
        "Remembered about this command:", found, lambda m: in_brief(m, hook.now, _COMMAND_MEMORY_ROOM)
    ):
        hook.roles["brought"].append(memory.id)
        hook.conversation.first_time(f"command {memory.id}")


def came_with_command(hook: HookContext, memory: Memory) -> bool:
    """Whether the agent has been given this memory at a command that it names."""
    return f"command {memory.id}" in hook.conversation.said


def add_for_file(hook: HookContext, reply: BudgetedText, path: str) -> None:
    """Add the rules and other memories about a file that the agent has read."""
    named = "this file" if len(hook.event.reads) == 1 else one_line(path, _PATH_WIDTH)
    about = hook.unseen(hook.ask(lambda core: relevant.about_file(core, path)))
    found, too_long = within_budget(hook, [m for m in about if m.id not in reply.shown], [path])
    rules, others = [m for m in found if m.kind == "constraint"], [m for m in found if m.kind != "constraint"]
    shown_before = len(reply.shown)
    reply.add_rules(rules, keep=_FILE_MEMORIES_ROOM if others else 0, title=f"Rules for {named}:")
    added = reply.add_memories(
        f"Remembered about {named}:",
        others[:_MOST_FOR_FILE],
        lambda m: in_brief(m, hook.now, _FILE_MEMORY_ROOM),
    )
    hook.roles["brought"] += reply.shown[shown_before:]
    if added and len(others) > len(added):
        reply.add(f"{len(others) - len(added)} more: `recall` with this path.")
    if new := [origin for origin in too_long if origin not in hook.view.named_files]:
        files = one_line(", ".join(origin.partition(":")[2] for origin in new), 2 * _PATH_WIDTH)
        if reply.add(f"Rules that cover {named} are also in: {files}"):
            hook.view.named_files += new


def within_budget(
    hook: HookContext, memories: list[Memory], paths: Sequence[str]
) -> tuple[list[Memory], list[str]]:
    """Those of the memories about these files that may be shown, and the origins that are left out as too long.

    A rule file comes whole or not at all, since its first few rules are no more use than the rest.
    """
    names = {path.rpartition("/")[2] for path in paths}
    broad = defaultdict(list)
    for memory in memories:
        names_the_file = any(glob.rpartition("/")[2] in names for glob in memory.paths)
        if memory.origin and not (memory.pinned or memory.guards or names_the_file):
            broad[memory.origin].append(memory)
    needs = {origin: sum(size(rule(m)) + 1 for m in own) for origin, own in broad.items()}
    room, left_out = _BROAD_RULES_ROOM, []
    for origin in sorted(needs, key=needs.__getitem__):
        if needs[origin] <= room and origin not in hook.view.named_files:
            room -= needs[origin]
        else:
            left_out.append(origin)
    dropped = {memory.id for origin in left_out for memory in broad[origin]}
    return [memory for memory in memories if memory.id not in dropped], left_out
