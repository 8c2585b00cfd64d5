"""Commands that go on after their tool call has returned, and so have no result yet."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

#: How a result opens when the command was started in the background, or moved there by the user or a timeout.
_STARTED = re.compile(
    r"Command (?:running in |was manually |was moved to the |did not complete within [^\n]{0,80}?)background"
    r"[^\n]{0,60}?\bID: ([\w-]{1,80})"
)
_NOTIFICATION = re.compile(r"<task-notification>(.{0,4000}?)(?:</summary>|</task-notification>)", re.DOTALL)
_EXIT_CODE = re.compile(r"exit code:? (\d{1,10})\)?\s*\Z")
_QUOTED = re.compile(r"""<<-? ?['"]?(\w+)['"]?.*?\n\s*\1\b|"(?:[^"\\]|\\.)*+"|'[^']*+'|\\.""", re.DOTALL)
#: The shell's own `&`, unless `wait` follows. PowerShell's `&` stands before a command.
_DETACHES = re.compile(r"[^\s&|;<>(={][ \t]*&(?![&>])(?!.*\bwait\b)", re.DOTALL)
#: After these the exit code is another command's.
_HIDES_EXIT_CODE = re.compile(r"[|;\n]")
_COMMAND_READ, _MAX_NOTIFICATIONS = 4000, 20
#: Stands for the id of a task whose end no notification can name.
UNNAMED = "unnamed"


@dataclass(frozen=True)
class Ending:
    """What a notification says of a task that ran in the background."""

    task: str
    #: None if it gives no result, as for a task that was stopped.
    failed: bool | None


def task_started(given: Mapping[str, Any], result: Mapping[str, Any], output: str) -> str:
    """The id of the task that a shell call has left running, or nothing if the command has ended."""
    if task := result.get("backgroundTaskId") or ((started := _STARTED.match(output)) and started[1]):
        return str(task)
    is_asked_for = given.get("run_in_background") is True or given.get("is_background") is True
    return UNNAMED if is_asked_for or _DETACHES.search(_unquoted(str(given.get("command")))) else ""


def endings_in(prompt: str) -> list[Ending]:
    """The ends of tasks that a submitted prompt announces."""
    endings = []
    for body in _NOTIFICATION.findall(prompt)[:_MAX_NOTIFICATIONS]:
        fields = dict(re.findall(r"<(task-id|status)>([^<]*)<", body))
        code = _EXIT_CODE.search(body)
        failed = {"completed": bool(code and int(code[1])), "failed": True}.get(fields.get("status", ""))
        if "task-id" in fields and fields.get("status", "running") != "running":
            endings.append(Ending(fields["task-id"], failed))
    return endings


def result_of(command: str, ending: Ending) -> bool | None:
    """Whether the command failed. None if that is not known: `failing | tail` ends with 0 too."""
    bare = _unquoted(command).strip()
    hides_failure = _HIDES_EXIT_CODE.search(bare) or _DETACHES.search(bare)
    return None if ending.failed is False and hides_failure else ending.failed


def _unquoted(command: str) -> str:
    return _QUOTED.sub("_", command[:_COMMAND_READ])
