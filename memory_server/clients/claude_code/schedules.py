"""The tools with which the agent schedules a prompt."""

from typing import Any

_SCHEDULING_TOOLS = ("CronCreate", "ScheduleWakeup")


def scheduled_prompt(tool: str, given: dict[str, Any]) -> str:
    """The prompt that this call has the client submit later, as though the user had typed it."""
    prompt = given.get("prompt") if tool in _SCHEDULING_TOOLS else None
    return prompt if isinstance(prompt, str) else ""
