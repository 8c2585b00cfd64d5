"""What a change means for the user, worded once for every front end."""

from dataclasses import replace
from datetime import datetime

from memory_server.memory import GUARD_FIELDS, LIMIT_FIELDS, Memory
from memory_server.text.escape import one_line, unquoted
from memory_server.text.globs import exceptions, is_exception
from memory_server.text.times import day


def not_in_force(memory: Memory, now: datetime) -> list[str]:
    """Why a memory that was just written has no effect, if it has none."""
    if memory.status == "superseded":
        cause = f"It was replaced by [{memory.replaced_by or '?'}]"
    elif memory.status == "archived":
        cause = "It is archived"
    elif memory.expires_at and memory.expired(now):
        cause = f"It expired on {day(memory.expires_at)}"
    else:
        return []
    return [f"{cause}, so it is neither recalled nor enforced."]


def lost_powers(old: Memory, new: Memory) -> list[str]:
    """The guards and the pin that end or change, now or at a date, when `new` takes the place of `old`."""
    lost = []
    for name in GUARD_FIELDS:
        had, has = getattr(old, name), getattr(new, name)
        if ended := [item for item in had if item not in has and not is_exception(item)]:
            lost.append(f"its guard ({name}: {one_line(', '.join(ended), 120)})")
    if old.pinned and not new.pinned:
        lost.append("its pin")
    notices = [f"[{old.id}] loses {' and '.join(lost)}."] if lost else []
    if old.guards and new.guards and new.ask != old.ask:
        notices.append(f"The guard of [{old.id}] gives way to one that {'asks' if new.ask else 'denies'}.")
    if (old.guards or old.pinned) and (limits := _other_limits(old, new)):
        where = "; ".join(f"{name}: {one_line(', '.join(values), 120)}" for name, values in limits.items())
        notices.append(f"The rule [{old.id}] gives way to one with other limits ({where}).")
    ends_sooner = new.expires_at and not (old.expires_at and old.expires_at <= new.expires_at)
    if ends_sooner and (old.guards or old.pinned):
        notices.append(f"The rule [{old.id}] gives way to one that ends on {day(new.expires_at or '')}.")
    return notices


def _other_limits(old: Memory, new: Memory) -> dict[str, list[str]]:
    """By field, the values of `new` that may keep it from holding where `old` held."""
    names = [*LIMIT_FIELDS, *(["paths"] if old.forbid_content and new.forbid_content else [])]
    limits = {
        name: getattr(new, name) for name in names if getattr(new, name) not in ([], getattr(old, name))
    }
    if old.forbid_paths and (excepted := exceptions(new.forbid_paths) - exceptions(old.forbid_paths)):
        limits["forbid_paths"] = sorted(excepted)
    if old.scope == "global" and new.scope != "global":
        limits["scope"] = ["this project only"]
    return limits


def lost_guards(old: Memory, new: Memory) -> list[str]:
    """The same as `lost_powers`, for the guards alone."""
    return lost_powers(replace(old, pinned=False), new)


def commands_with_commas(memory: Memory) -> list[str]:
    """Says so if a forbidden command holds a comma, since two commands given as one would forbid neither."""
    return [
        f"`{one_line(command, 80)}` is forbidden as one command. If it is two, give each by itself."
        for command in memory.forbid_commands
        if "," in command
    ]


def content_in_quotes(memory: Memory) -> list[str]:
    """Says so if a forbidden text has quotes around it, which may or may not be meant as part of it."""
    return [
        f"{one_line(text, 80)} is forbidden only with its quotes. If they are no part of it, leave them out."
        for text in memory.forbid_content
        if unquoted(text) != text
    ]
