"""Showing a time on the user's own clock. What is stored, and JSON, stay in UTC."""

from datetime import UTC, datetime

from memory_server.memory import parse_time

#: A stored time in ISO 8601, seconds since 1970, or a time with its zone.
Moment = str | float | datetime


def _local(moment: Moment) -> datetime:
    if not isinstance(moment, datetime):
        moment = parse_time(moment) if isinstance(moment, str) else datetime.fromtimestamp(moment, UTC)
    try:
        return moment.astimezone()
    except (OverflowError, ValueError, OSError):  # The system knows no zone for a year such as 9999.
        return moment


def day(moment: Moment) -> str:
    """The date. One that was given without a time is stored as midnight in UTC, and stays the day that was given."""
    if isinstance(moment, str) and moment.endswith("T00:00:00Z"):
        return moment.partition("T")[0]
    return _local(moment).date().isoformat()


def minute(moment: Moment) -> str:
    """The date and the time of day, such as 2025-03-12 15:04."""
    return f"{_local(moment):%Y-%m-%d %H:%M}"
