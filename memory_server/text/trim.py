"""Choosing the lines of a long output that explain it."""

import re
from collections import Counter, defaultdict

from memory_server.memory import size
from memory_server.text.escape import clip, visible
from memory_server.text.signature import ANSI
from memory_server.text.unusual_lines import unusualness

_WIDTH = 320
_TIME = re.compile(r"^\ufeff?\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]? ?")
_PROGRESS = re.compile(
    r"[#=█░▓━]{8,}>? *\]? *\d|\d% ?[|\[(]|^[\s.FEsx]{20,}(?:\[ *\d+%\])?$|^[\W_]{1,400}$|^##\[endgroup"
    r"|^\s{0,8}(?:Download(?:ing|ed)|Receiving objects|Resolving deltas|remote: C|Updating files|Collecting|Unpacking)\b"
)
_FAILS = re.compile(
    r"(?i:\b(?:error|fatal|panic)(?:\[\w+\]| [A-Z]+\d+)?:)|^##\[error|^::error|[a-z](?:Error|Exception)\b(?::|$)|\bFAIL(?:ED|URE)?\b"
    r"|^E {2,}\S|^\s{0,8}[●✕✗✘×✖] |^\s{0,8}\d+\) \S|panicked at|\bERR!|\bERROR\b|^Traceback|Segmentation fault"
    r"|undefined reference|^\s{0,8}\d+:\d+ +error|^error\b|\b[1-9]\d{0,5} (?:failed|failing|errors?)\b|^\*\* \("
    r"|^\s{0,12}not ok\b|^Bail out!|^\w{0,3}make(?:\[\d+\])?: \*\*\* "
)
_HINTS = re.compile(
    r"(?i)(?<![\w./-])(?:errors?|fail(?:ed|s|ure|ing)?|cannot|could not|unable to|not found|denied|refused|timed out|expected"
    r"|assert\w*|invalid|missing|unexpected|exit (?:code|status) [1-9]|please|killed)(?![\w/-]|\.\w)"
)
_IS_FINE = re.compile(
    r"^\s{0,12}(?:PASS\b|ok\b|--- (?:PASS|SKIP)|=== RUN|[✓✔√]|Compiling |Checking )|\b(?:PASSED|SKIPPED|XFAIL)\b|\.\.\. ok$"
)
_LOCATION = re.compile(r"\w\.\w{1,5}(?::\d|\(\d|\", line \d)")
_LIBRARY = re.compile(
    r"node_modules|site-packages|node:internal|\(internal/|/usr/lib|\bat (?:java|jdk|sun|org\.junit)\."
)
_VARIES = re.compile(r"\b[0-9a-f]{7,}\b|\d+")
# A line is unusual from this score on. A few such lines rank just under errors, and many only fill spare room.
_UNUSUAL, _UNUSUAL_WORTH, _FEW_UNUSUAL = 0.3, 9, 8
_LEAST_WORTH = 0.5


def clean(output: str) -> list[str]:
    """As a terminal would end up showing it, without colour, progress bars and leading times."""
    lines = []
    for raw in output.split("\n"):
        line = _TIME.sub("", ANSI.sub("", raw.rstrip("\r").rpartition("\r")[2])).rstrip()
        if len(line) > 2 * _WIDTH and not _FAILS.search(line[:_WIDTH]):
            # What a very long line has to say may stand anywhere in it.
            start = found.start() - 40 if (found := _FAILS.search(line)) else len(line) - _WIDTH // 2
            line = f"{line[:80]} … {line[start : start + _WIDTH]}"
        head = line[:_WIDTH]
        if line and (not _PROGRESS.search(head) or _FAILS.search(head) or _HINTS.search(head)):
            lines.append(line)
    return lines


def _own_worth(line: str) -> float:
    if _IS_FINE.search(line):
        return 0
    return 10 if _FAILS.search(line) else 4 if _HINTS.search(line) else 0


def _worth(lines: list[str]) -> list[float]:
    heads = [line[:_WIDTH] for line in lines]
    own = list(map(_own_worth, heads))
    # A CI runner marks where the job failed. What follows is its cleaning up.
    marked = [n for n, line in enumerate(heads) if line.startswith("##[error]")]
    end = marked[-1] if marked else len(lines) - 1
    step = max((n for n in range(end) if heads[n].startswith("##[group]Run ")), default=0)
    worth = [0.0] * len(lines)

    def offer(start: int, stride: int, value: float, decay: float, count: int) -> None:
        for distance in range(count):
            if 0 <= (n := start + stride * distance) < len(lines):
                worth[n] = max(worth[n], value * decay**distance)

    seen: Counter[str] = Counter()
    for n, value in enumerate(own):
        if value:
            # The first errors are the cause, and the fortieth of one sort says little.
            sort = _VARIES.sub("", heads[n].strip())[:12]
            value *= (1 if step <= n <= end + 5 else 0.35) * max(0.93 ** seen[sort], 0.4)
            seen[sort] += 1
            offer(n, 1, value, 0.86 if own[n] == 10 else 0.6, 12)
            offer(n, -1, value, 0.65, 4)
    offer(end, -1, 8, 0.94, 80)
    offer(end, 0, 12, 1, 1)
    offer(step, 1, 9 if marked else 3, 0.7, 6)
    for n, line in enumerate(heads):
        if line.startswith("Complete job name:"):
            worth[n] = 9
        elif _LIBRARY.search(line) or _IS_FINE.search(line):
            worth[n] *= 1 if own[n] == 10 else 0.4
        elif _LOCATION.search(line):
            worth[n] *= 1.25
    return worth


def _shapes(lines: list[str]) -> tuple[list[str], set[int]]:
    """Lines that differ only in numbers are repeats, unless they report an error or are the odd one out:
    the one 500 among many 200s."""
    shapes = [line if _FAILS.search(line[:_WIDTH]) else _VARIES.sub("#", line[:_WIDTH]) for line in lines]
    groups, odd = defaultdict(list), set[int]()
    for n, shape in enumerate(shapes):
        groups[shape].append(n)
    for group in (group for group in groups.values() if len(group) >= 10):
        for column in zip(*(_VARIES.findall(lines[n][:_WIDTH]) for n in group), strict=False):
            usual, count = Counter(column).most_common(1)[0]
            if len(group) - count <= min(5, len(group) // 10):
                odd.update(n for n, value in zip(group, column, strict=True) if value != usual)
    return [lines[n] if n in odd else shape for n, shape in enumerate(shapes)], odd


def _raise_unusual(worth: list[float], shapes: list[str]) -> None:
    """Make lines that are unlike their neighbours worth showing, whatever their words."""
    scores = unusualness([shape[:_WIDTH] for shape in shapes])
    repeats = Counter(shapes)
    unusual = [
        n for n, score in enumerate(scores) if score >= _UNUSUAL and repeats[shapes[n]] <= _FEW_UNUSUAL
    ]
    rarity = _FEW_UNUSUAL / max(len(unusual), _FEW_UNUSUAL)
    for n in unusual:
        worth[n] = max(worth[n], _LEAST_WORTH + _UNUSUAL_WORTH * rarity * scores[n] ** 0.5)


def trim(output: str, room: int) -> str:
    """In at most `room` bytes. A repeat is shown once with its count, and a gap as …"""
    lines = clean(output)
    worth = _worth(lines)
    shapes, odd = _shapes(lines)
    for n in odd:
        worth[n] = max(worth[n], 3)
    _raise_unusual(worth, shapes)
    identical = Counter(lines)
    counts, chosen, shown = Counter(shapes), dict[int, str](), set[str]()
    for n in sorted(range(len(lines)), key=lambda n: (-worth[n], -n)):
        if room < 20 or (worth[n] < _LEAST_WORTH and chosen):
            break
        if shapes[n] not in shown:
            width = min(_WIDTH, room - 25) if not chosen else _WIDTH
            text = visible(re.sub(r"(?<=\S) {4,}|(?<=^ {4}) +", "  ", lines[n]))
            text = text if size(text) <= width else clip(text, width) + "…"
            if (count := counts[shapes[n]]) > 1:
                text += f"  (×{count})" if identical[lines[n]] == count else f"  (+{count - 1} similar)"
            cost = size(text) + 1 + 4 * (1 - (n - 1 in chosen) - (n + 1 in chosen))
            if cost <= room:
                chosen[n], room = text, room - cost
                shown.add(shapes[n])
    return "\n".join(("…\n" if n and n - 1 not in chosen else "") + chosen[n] for n in sorted(chosen))
