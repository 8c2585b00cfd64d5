"""Reading a stretch of time, such as "yesterday" or "2h", on the user's own clock."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from dateutil.parser import parse
from dateutil.relativedelta import relativedelta

from memory_server.errors import InvalidInput
from memory_server.text.escape import one_line
from memory_server.text.times import day, minute

#: Its start, and the first moment after it.
Period = tuple[datetime, datetime]

_UNIT_SECONDS = {
    "s": 1,
    "m": 60,
    "h": 3600,
    "d": 86_400,
    "w": 7 * 86_400,
    "mo": 30 * 86_400,
    "y": 365 * 86_400,
}
_UNIT = (
    r"s(?:ec(?:ond)?s?)?|mo(?:nths?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?|y(?:ears?)?"
)
_LENGTH = rf"(\d{{1,5}}(?:\.\d+)?|an?|one) ?({_UNIT})"
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAYS_BACK = {"today": 0, "this morning": 0, "yesterday": 1, "last night": 1}

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)"
)
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:19|20)\d\d"
_DATE = (
    rf"{_YEAR}-\d\d(?:-\d\d)?|{_YEAR}/\d\d/\d\d|\d\d?\.\d\d?\.{_YEAR}|(?:{_MONTH} {_DAY}|{_DAY} (?:of )?{_MONTH})(?:(?:, ?| ){_YEAR})?"
    rf"|{_MONTH},? {_YEAR}|(?:(?<=\bin )|(?<=\bsince )|\A(?=\w+\Z)){_MONTH}"
    rf"|{'|'.join(_DAYS_BACK)}|(?:last )?(?:{'|'.join(_WEEKDAYS)})|(?:this|last) (?:week|month|year)"
    r"|\d\d? (?:day|week|month)s? ago"
)
#: What stands in quotes is passed over. So is a date that is part of a name, a path or a time of day, and one
#: from which another is only reckoned, as in "the week before 5 March".
_IN_A_SEARCH = re.compile(
    rf"""(?i)"[^"]*"|`[^`]*`|\b\w*(?:day|week|month|year)s? (?:before|after) (?:{_DATE})"""
    r"|(?<![\w./\\:@=#-])(?:"
    r"(?:in )?(?:the )?(?:(?:last|past) (?P<count>\d{1,3}) |past )(?P<unit>hour|day|week|month|year)s?"
    rf"|(?:(?P<word>since|after|before|until|from|between|on|in) )?(?P<first>{_DATE})"
    rf"(?:(?: ?\.\. ?| (?:to|until|and|-) )(?P<last>{_DATE})|(?P<open>\.\.))?"
    r")(?:'s)?(?![\w/\\@=-]|[.:]\w| \d\d?:\d\d)"
)


@dataclass(frozen=True)
class SearchedPeriod:
    """A period that a search names."""

    #: In seconds since 1970, its start and the first moment after it. Either may be infinite.
    since: float
    until: float
    #: The words that name it, and the search without them.
    typed: str
    rest: str

    @property
    def description(self) -> str:
        """Such as "from 2025-03-10 to 2025-03-12", with both days included."""
        if self.since == -math.inf:
            return f"before {day(self.until)}"
        if self.until == math.inf:
            return f"since {minute(self.since).removesuffix(' 00:00')}"
        return "from " + " to ".join(dict.fromkeys([day(self.since), day(self.until - 1)]))


def _seconds(amount: str, unit: str) -> float:
    count = float(amount) if amount[0].isdigit() else 1
    return count * _UNIT_SECONDS["mo" if unit.startswith("mo") else unit[0]]


def read_duration(text: str) -> timedelta:
    """A length of time, such as 90m, 2h or 1h30m."""
    words = text.strip().lower()
    seconds = sum(_seconds(*part) for part in re.findall(_LENGTH, words))
    if not (re.fullmatch(rf"(?:{_LENGTH} ?){{1,4}}", words) and 0 < seconds <= 10 * _UNIT_SECONDS["y"]):
        raise InvalidInput(f"{one_line(text, 40)!r} is not a length of time. Write it as 30m, 2h or 1d.")
    return timedelta(seconds=seconds)


def _days(first: date, count: int) -> Period:
    start, end = (datetime.combine(first + timedelta(days), time()).astimezone() for days in (0, count))
    return start, end


def _month(year: int, month: int) -> Period:
    first = date(year, month, 1)
    return _days(first, ((first + timedelta(31)).replace(day=1) - first).days)


def read_period(text: str, now: datetime) -> Period:
    """The period that a date, a time or such words as "last week" name. Raises ValueError if they name none."""
    words, today = " ".join(text.lower().split()), now.astimezone().date()
    if words == "now":
        return now, now
    if words in _DAYS_BACK:
        return _days(today - timedelta(_DAYS_BACK[words]), 1)
    if (weekday := words.removeprefix("last ")) in _WEEKDAYS:
        back = (today.weekday() - _WEEKDAYS.index(weekday)) % 7
        if back == 0 and words.startswith("last "):
            back = 7
        return _days(today - timedelta(back), 1)
    if named := re.fullmatch(r"(this|last) (week|month|year)", words):
        return _calendar_period(today, named[2], previous=named[1] == "last")
    if ago := re.fullmatch(rf"(?:(?:last|past) )?{_LENGTH}( ago)?", words):
        moment = now - timedelta(seconds=_seconds(ago[1], ago[2]))
        return _days(moment.astimezone().date(), 1) if ago[3] and ago[2][0] in "dw" else (moment, moment)
    return _written_date(text.strip())


def _calendar_period(today: date, unit: str, *, previous: bool) -> Period:
    if unit == "week":
        return _days(today - timedelta(today.weekday() + 7 * previous), 7)
    if unit == "year":
        return _month(today.year - previous, 1)[0], _month(today.year - previous, 12)[1]
    inside = today.replace(day=1) - timedelta(previous)
    return _month(inside.year, inside.month)


def _written_date(text: str) -> Period:
    """What the text leaves out is found by reading it with two sets of defaults."""
    one = parse(text, default=datetime(2000, 1, 1, 0))
    other = parse(text, default=datetime(2004, 3, 3, 1), dayfirst=not re.match(r"\d{4}", text))
    if one == other:
        return one.astimezone(), one.astimezone()
    if one.date() == other.date():
        return _days(one.date(), 1)
    if (one.year, one.month, one.day, other.day) == (other.year, other.month, 1, 3):
        return _month(one.year, one.month)
    if re.fullmatch(r"\d{4}", text) and one.year == other.year:
        return _month(one.year, 1)[0], _month(one.year, 12)[1]
    raise ValueError("not one date")


def read_bounds(
    since: str | None, until: str | None, now: datetime
) -> tuple[datetime | None, datetime | None]:
    """The start of what `since` names and the end of what `until` names, so both are included."""

    def period(name: str, text: str) -> Period:
        try:
            return read_period(text[:80], now)
        except (ValueError, ArithmeticError, OSError):
            forms = "Write YYYY-MM-DD, or words such as yesterday, monday, last week or 3 days ago."
            raise InvalidInput(f"`{name}`: {one_line(text, 40)!r} is not one clear date. {forms}") from None

    start, end = period("since", since)[0] if since else None, period("until", until)[1] if until else None
    if start and end and start >= end:
        raise InvalidInput("`since` is not before `until`. Swap them, or leave one out.")
    return start, end


def searched_period(search: str, now: datetime) -> SearchedPeriod | None:
    """The period that a search names. Of several, the one that is spelt out at most length."""
    text = " ".join(search.split())
    for found in sorted(_IN_A_SEARCH.finditer(text), key=lambda each: -len(each[0])):
        if found["first"] or found["unit"]:
            with suppress(ValueError, ArithmeticError, OSError):
                rest = f"{text[: found.start()]}{text[found.end() :]}".strip()
                return SearchedPeriod(*_searched_bounds(found, now), found[0], rest)
    return None


def _searched_bounds(found: re.Match[str], now: datetime) -> tuple[float, float]:
    if found["unit"]:
        return now.timestamp() - _seconds(found["count"] or "1", found["unit"].lower()), math.inf
    start, end = _date_in_a_search(found["first"], now, now)
    if found["last"]:
        last_start, last_end = _date_in_a_search(found["last"], now, now)
        if re.search(_YEAR, found["last"]):
            start, end = _date_in_a_search(
                found["first"], now, datetime.fromtimestamp(last_start).astimezone()
            )
        elif last_end <= start:  # On a Tuesday, "Monday to Friday" ends on a day that is still to come.
            return start, math.inf
        return min(start, last_start), max(end, last_end)
    open_ended = {
        "since": (start, math.inf),
        "after": (end, math.inf),
        "before": (-math.inf, start),
        "until": (-math.inf, end),
    }
    return open_ended.get("since" if found["open"] else (found["word"] or "").lower(), (start, end))


def _date_in_a_search(date_text: str, now: datetime, begun_by: datetime) -> tuple[float, float]:
    """The bounds of a date. Without its year, it is the latest such date that has `begun_by` then."""
    if ago := re.fullmatch(r"(\d+) (week|month)s? ago", date_text.lower()):  # Nobody means that very day.
        step = relativedelta(months=1) if ago[2] == "month" else relativedelta(weeks=1)
        then = now.astimezone().date() - step * int(ago[1])
        start, end = _calendar_period(then, ago[2], previous=False)
        return start.timestamp(), end.timestamp()
    if "." in date_text:  # With dots, the day comes first.
        date_text = datetime.strptime(date_text, "%d.%m.%Y").date().isoformat()
    lacks_year = re.search(rf"(?i)\b{_MONTH}\b", date_text) and not re.search(_YEAR, date_text)
    this_year = begun_by.astimezone().year
    for year in (
        range(this_year, this_year - 5, -1) if lacks_year else [""]
    ):  # 29 February may be four years back.
        with suppress(ValueError):
            start, end = read_period(f"{date_text.replace(',', ' ')} {year}", now)
            if start <= begun_by or not lacks_year:
                return start.timestamp(), end.timestamp()
    raise ValueError("not a date")
