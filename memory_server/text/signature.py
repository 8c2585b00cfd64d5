"""Reducing a command's output to what identifies its failure."""

import re
from dataclasses import dataclass

from memory_server.memory import digest

ANSI = re.compile(
    r"\x1b(?:\[[0-9;?]{0,40}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|[()][A-Z0-9])"
)
_MAX_LINE = 400
_MAX_LINES = 8
#: How many lines are read from the start, and from the end, of a long output.
_HEAD_LINES, _TAIL_LINES = 100, 300
#: If no line states an error, so many of the last lines stand for it.
_LAST_LINES = 3
_MIN_WORDS = 3

# What differs between two runs of one failure. Other numbers stay: a 404 is not a 500.
_VOLATILE = [
    (re.compile(pattern), mark)
    for pattern, mark in (
        (r"\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d[:_]\d\d(?:[:_]\d\d)?(?:[.,_]\d+)?(?:Z|[+-]\d\d:?\d\d)?)?", ""),
        (r"(?:\b[A-Z][a-z]{2},? +(?:[A-Z][a-z]{2} +)?\d\d? )?\b\d\d?:\d\d:\d\d(?:[.,]\d+)?", ""),
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b0x[0-9a-fA-F]{5,}|\b[0-9a-f]{10,}\b", "#"),
        (
            r"(?i)(?:/private)?(?:/tmp|/var/folders|/var/tmp|\b[a-z]:\\\S{0,80}?\\temp)[/\\][^\s'\":,)]*",
            "<tmp>",
        ),
        (r"(?<![\w/.:@])(?:[A-Za-z]:\\(?:[\w.@ -]+\\)+|/(?:home|Users|root|work\w*)/(?:[\w.@-]+/)*)", ""),
        (r"\b(?:\d{1,3}\.){3}\d{1,3}(?::[3-6]\d{4}\b)?|(?<=localhost):[3-6]\d{4}\b", "<address>"),
        (r"(?i)\b(line|ln|col|column|pid|process|thread|goroutine|seed)[ =:#-]{1,2}\d+", r"\1 #"),
        (r"(?<=[A-Za-z>])(?::\d+){2}|(\.[A-Za-z]{1,5}|<tmp>)(?::\d+|\(\d+(?:, ?\d+)?\))", r"\1"),
        (r"^#\d+ \d+\.\d+ |^\d+:\d+ |^\|[ ^~-]+", ""),
        (r"\b\d+(?:\.\d+)? ?(?:ms|s|sec|seconds?|µs|ns)\b", "#s"),
    )
]
_STATES_ERROR = re.compile(
    r"(?:[a-z]Error|Exception|Panic)\b|\bERR_|\bE[A-Z]{4,}:|\bE(?:CONN|ADDR|NO|ACC|RES)[A-Z]+\b|^E(?: {2,}|: )\S"
    r"|^● |^(?:Expected|Received)\b|\bexpected .{1,80}(?:found|but|got)\b"
    r"|(?i:\b(?:error|fatal|panic(?:ked)?|failed|failure|fail|cannot|can't|could not|couldn't|unable to"
    r"|not found|no such|denied|refused|undefined|unresolved|invalid|timed out|segmentation fault"
    r"|no module named|does not exist|rejected)\b|\berr!)"
)
_SAYS_NOTHING = re.compile(
    r"(?i)^(?:traceback|exit (?:code|status)|file \"|at \S|raise |throw |except |>|\d+ +\||[=_-]{3,}|warn"
    r"|during handling|the above exception|make(?:\[\d+\])?: \*\*\*|(?:tests?|test suites|test result):"
    r"|fail(?:ed|ure|ures)?:?(?: \(.*\))?$|\d+ (?:failed|errors?)\b|found \d+ errors?"
    r"|npm (?:err!|error) (?:a complete log|command|path|lifecycle|$)|error: could not compile"
    r"|(?:error:? )?(?:command|process|build) (?:failed|completed|exited)(?: with exit code \d+)?\.?$)"
)
_SPECIFIC = re.compile(r"_[A-Z]|\bE(?!RROR)[A-Z]{4,}\b|[A-Z]\d{4}|: \S")
_TEST_PREFIX = re.compile(r"^(?:E {2,}|FAILED \S+ - (?!assert )|[\[\]() |:-]+)")


@dataclass(frozen=True)
class Signature:
    #: The lines that state the error, without what changes from run to run.
    lines: tuple[str, ...]
    #: Every line, in the same form.
    everything: tuple[str, ...]
    #: The most telling line as it was printed.
    headline: str
    #: Whether any line reads as an error. If none does, the last lines stand in.
    states_error: bool = True

    @property
    def key(self) -> str:
        """A digest of the lines that state the error, in whatever order they came."""
        return digest(sorted(self.lines))

    def matches(self, seen: "Signature") -> bool:
        """Whether this remembered error, perhaps only an excerpt, occurs in the output that was seen."""
        if not self.lines:
            return False
        if self.key == seen.key:
            return True
        # An exception's type alone, or a word or two, would match far too much.
        if sum(len(line.split()) for line in self.lines) < _MIN_WORDS and not _SPECIFIC.search(self.lines[0]):
            return False
        whole = "\n".join(seen.everything)
        return all(re.search(rf"(?<!\w){re.escape(line)}(?![\w-]|\.\w)", whole) for line in self.lines)


def steady(line: str) -> str:
    """The line without what changes from run to run, such as times, addresses and line numbers."""
    for pattern, mark in _VOLATILE:
        line = pattern.sub(mark, line)
    return " ".join(_TEST_PREFIX.sub("", line.strip()).split())


def signature(output: str) -> Signature:
    """Pick out the lines of an output that state its error."""
    printed = [line.strip()[:_MAX_LINE] for line in ANSI.sub("", output).splitlines() if line.strip()]
    if len(printed) > _HEAD_LINES + _TAIL_LINES:
        printed = printed[:_HEAD_LINES] + printed[-_TAIL_LINES:]
    lines = [(line, steady(line)) for line in printed]
    said = [(line, calm) for line, calm in lines if calm and not _SAYS_NOTHING.match(calm)]
    telling = [
        (line, calm) for line, calm in said if _STATES_ERROR.search(line) or _STATES_ERROR.search(calm)
    ]
    states_error, telling = bool(telling), telling or said[-_LAST_LINES:]
    named = [line for line, calm in telling if re.match(r"[\w.]*(?:Error|Exception)\b", calm)]
    headline = named[-1] if named else telling[0][0] if telling else "".join(printed[:1])
    unique = list(dict.fromkeys(calm for _, calm in telling))
    if len(unique) > _MAX_LINES:
        unique = unique[: _MAX_LINES // 2] + unique[-_MAX_LINES // 2 :]
    return Signature(tuple(unique), tuple(calm for _, calm in lines), headline, states_error)
