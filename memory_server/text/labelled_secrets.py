"""Finding secrets by their label, as in `DB_PASSWORD=…` or `<apiKey>…</apiKey>`.

Three things decide: what the label names, how the value is joined to it, and what the value looks like.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

from memory_server.text import secret_values as values


class Label(Enum):
    #: People choose these, so any word may be one.
    PASSWORD = auto()
    #: `api_key`, `client_secret`: surely a credential.
    CREDENTIAL = auto()
    #: `token`, `secret`: a credential, or the name of a design token or of a Kubernetes secret.
    AMBIGUOUS = auto()
    #: `STRIPE_KEY`, `auth`: more often something else.
    WEAK = auto()
    #: `NEXT_TOKEN`, `pull_secret`, `GITHUB_PAT`: something else, unless the value is random.
    DOUBTFUL = auto()


class Setting(Enum):
    #: An environment variable, a connection string or a flag, where even a plain word is the value.
    VARIABLE = auto()
    #: A string in code or in a data file.
    LITERAL = auto()
    #: After a colon or an equals sign, where a plain word may be a variable or prose.
    BARE = auto()
    #: In a list of arguments, in a table's column, or alone on the line below.
    LISTED = auto()
    #: In a sentence.
    PROSE = auto()


# The last word of a label, before any suffix such as PROD.
_LABEL_WORDS = {
    Label.PASSWORD: r"[a-z]*(?:password|passwd|passphrase|passcode)|pwd|pw|pass|(?:db|ssh|store|key|require)pass",
    Label.CREDENTIAL: r"(?:api|access|secret|private|auth)(?:key|token|secret)|clientsecret",
    Label.AMBIGUOUS: r"secret|token|credentials?|creds",
    Label.WEAK: r"key|auth",
    Label.DOUBTFUL: r"pat",
}
_LABEL_WORD = {label: re.compile(pattern) for label, pattern in _LABEL_WORDS.items()}
_LABEL_HINT = re.compile(r"pass|pw|secret|token|cred|key|auth|_pat\b")
# Before `key`, `token` or `secret`, these words make it a credential.
_CREDENTIAL_PREFIX = re.compile(
    r"api|access|secret|private|account|auth|signing|encryption|master|client|jwt|session|webhook|refresh|bearer"
    r"|licen[sc]e"
)
# With one of these before or after it, a label mostly names something about a secret, or no secret at all.
_OTHER_PREFIX = re.compile(
    r"existing|design|color|theme|css|public|pub|publishable|next|continuation|eos|bos|pad|unk|max|min|num|has|is"
    r"|use|show|pull|tls|k8s"
)
# These say so only of a key: `CACHE_SECRET` is a secret.
_OTHER_KEY_PREFIX = re.compile(
    r"primary|foreign|sort|partition|cache|idempotency|object|routing|row|page|gpg"
)
_OTHER_SUFFIX = re.compile(
    r"(?:file|filename|path|dir|folder|name|id|ref|arn|url|uri|endpoint|host|port|server|service|store|provider"
    r"|manager|type|kind|format|mode|method|algorithm|alg|alias|version|env|var|header|field|param|prefix|label"
    r"|length|len|size|count|limit|min|max|ttl|timeout|lifetime|expiry|expire|expiration|at|day|age|policy"
    r"|regex|pattern|error|message|hint|prompt|placeholder|enabled|required|reset|stdin|command|cmd|helper"
    r"|hash|digest|fingerprint|address|user|username|email|domain|issuer|audience|scope|region|location|source"
    r"|round|cost|hasher|encoder|strength|validator|authentication|rotation|budget|usage|class|strategy)s?"
)
_NAME_END = re.compile(r"(?:[A-Za-z0-9_]|[.-](?=[A-Za-z0-9])){0,60}+")
_NAME_START = re.compile(r"(?:(?<![A-Za-z])[A-Za-z]{1,12} )?[A-Za-z0-9_.-]*+\Z")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MAX_PREFIX = 40

# What closes the label's own markup: quotes, a subscript, Markdown's bold.
_CLOSE = r"""(?:\\?["'`\]*]){0,4}+"""
_GAP = r"[ \t\xa0]{0,40}+"
_TYPE = r"(?:\??: ?[&A-Za-z][\w.\[\]<>|&'? ]{0,30}?| [Ss]tring )"
# The ways to join a value to its label, and the setting of a value that is then quoted, or not. None: no value.
_JOINTS = [
    (re.compile(pattern), quoted, bare)
    for pattern, quoted, bare in (
        # name: DB_PASSWORD, value: … in Kubernetes, ECS and .NET
        (
            rf"{_CLOSE}[,\s]\s{{0,40}}+{_CLOSE}[Vv]alue{_CLOSE}{_GAP}[:=]{_GAP}",
            Setting.LITERAL,
            Setting.LITERAL,
        ),
        # Terraform's variable "db_password" { default = "…" }
        (r'" \{[^{}]{0,300}?\b(?:default|value) {0,40}= ?', Setting.LITERAL, None),
        # process.env.JWT_SECRET || "…", getenv("API_KEY") or "…"
        (rf"{_CLOSE}(?:\)? ?(?:\|\||\?\?|\?:)=?|\) or) ?(?=[\"'`])", Setting.LITERAL, None),
        # Alone on the line below
        (
            rf"{_CLOSE}:{_CLOSE}{_GAP}(?:\r?\n){{1,2}}{_GAP}(?![\w.-]{{1,60}}[:=])(?=\S{{1,200}}+{_GAP}(?:[\r\n]|\Z))",
            Setting.LISTED,
            Setting.LISTED,
        ),
        # api_key: str = "…"
        (rf"{_TYPE} ?= ?(?=[\w(]{{0,20}}[\"'`])", Setting.LITERAL, None),
        # YAML's block scalars
        (r": [|>]-?\r?\n[ \t]{1,40}+", None, Setting.BARE),
        (rf"{_CLOSE}{_GAP}[=!]==?{_GAP}(?=[\"'])", Setting.LITERAL, None),
        # Assignments, JSON, YAML, and **Password (staging):** …
        (
            rf"{_CLOSE}(?: \([\w ]{{1,20}}\){_CLOSE})?{_GAP}(?::=|\?=|=>|=|:(?!:)|：)(?:\*\*?(?= ))?{_GAP}",
            Setting.LITERAL,
            Setting.BARE,
        ),
        # define("API_KEY", "…"), setPassword("…")
        (r"""["'],\s{0,40}+|\(""", Setting.LISTED, None),
        # The password for staging is …
        (
            rf"{_CLOSE}(?: (?:for|of|on|to|in)(?: [\w.@-]{{1,30}}){{1,3}}?)?(?: (?:is|was|to)(?: now| set to)?:?|:| [-–—→]) ",
            Setting.PROSE,
            Setting.PROSE,
        ),
        # A table's next cell, a flag's argument, or the next word
        (rf"{_CLOSE} {_GAP}\| {_GAP}|{_CLOSE}[ \t]{{1,8}}+", Setting.PROSE, Setting.PROSE),
    )
]
_QUOTED = re.compile(
    r"""(?:[A-Z]\w{1,20}\(|[bru@])?(?P<quote>\\?["']|\"\"\"|`|\*\*)(?!\s)(?P<value>(?:\\.|''|[^\n\\]){1,2000}?)(?P=quote)(?!\w|(?<=')'\w)"""
    r"""|[“‘](?P<curly>[^\n”’]{1,200})[”’]"""
)
# It ends at a space, at a closing tag, or where the next setting of a connection string starts.
_VALUE_END = r"[&;,](?:[A-Za-z][a-z_ ]{1,30}+(?:[A-Z][a-z_ ]{1,20}+){0,4}+(?:ID)?|[A-Z_]{3,30})=|</[A-Za-z]+>"
_UNQUOTED = re.compile(rf"""["']?(?P<value>(?:(?!{_VALUE_END})[^\s，。；]){{1,2000}}+)""")
# Where the label is itself inside a string, the value also ends with that string or with one of its lines.
_UNQUOTED_IN_STRING = re.compile(
    rf"""["']?(?P<value>(?:(?!{_VALUE_END}|[&;,][A-Za-z]=|,["']|\\n|["'`](?![A-Za-z0-9]))[^\s，。；]){{1,2000}}+)"""
)
_ELEMENT_TEXT = re.compile(
    r"""(?:["']|(?: [\w:]{1,20}="[^"\n]{0,40}"){0,3})>\s{0,40}+(?:<!\[CDATA\[)?+"""
    r"(?P<value>[^\s<](?:[^\n<]{0,500}?\S)??)(?:\]\]>)?\s{0,40}+</"
)
_CONSTANT = re.compile(r"[A-Z][A-Z0-9]{0,14}_[A-Z]\d?[A-Z]*\d?(?:_[A-Z0-9]{1,15})*|--?[a-z][a-z-]*")
_VARIABLE = re.compile(r"[&*!]?(?:_?(?:[a-z]+\d?[a-z]*_)+[a-z]+\d?|(?P<camel>[a-z]+(?:[A-Z][a-z]+)+\d?))")
_NAMES_A_SECRET = re.compile(r"(?i)pass|pw|secret|token|cred|key|hash")
_PATTERN_SYNTAX = re.compile(r"\\[A-Za-z.]|[.\])][*+]")
_OPEN_CALL = re.compile(r"\w\([^()]*\Z|,\s+\Z")
_ARGUMENT_END = re.compile(r",|\s{0,40}\)")
_OPENER = {")": "(", "]": "[", "}": "{"}
_CONTEXT = 200
_SHORTEST = {Label.PASSWORD: 4, Label.CREDENTIAL: 8, Label.AMBIGUOUS: 8, Label.WEAK: 12, Label.DOUBTFUL: 8}
_SHORTEST_MIXED_PASSWORD, _SHORTEST_PASSPHRASE, _SHORTEST_KEY_IN_PROSE = 6, 15, 16


def labelled_secrets(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each secret that follows a label, in order."""
    # Only this letter gets longer in lower case, which would shift every position after it.
    lower, position = text.replace("İ", "I").lower(), 0
    while hint := _LABEL_HINT.search(lower, position):
        earliest = max(position, hint.start() - _MAX_PREFIX)
        # The name has at most one word before it, so the search need not start further back.
        last_space = max(text.rfind(" ", earliest, hint.start()), earliest)
        before = _NAME_START.search(text, max(text.rfind(" ", earliest, last_space), earliest), hint.start())
        after = _NAME_END.match(text, hint.end())
        assert before and after  # Both match the empty string.
        position = after.end()
        phrase = text[before.start() : position]
        if label := _classify(phrase):
            if span := _secret_after(text, position, phrase.rpartition(" ")[2], label):
                yield span
                position = span[1]


def labels_in(text: str) -> Iterator[str]:
    """Each name in the text that is a label, with the word before it."""
    names = re.findall(r"[\w-]{1,60}", text)
    return filter(_classify, map(" ".join, pairwise(["", *names])))


def is_listed_secret(value: str, heading: str) -> bool:
    """Whether a value is a secret, given a label that stands elsewhere, such as its column's heading."""
    label = _classify(heading)
    if (
        label is None
        or values.is_code(value, value)
        or (label is Label.WEAK and len(_WORD.findall(heading)) == 1)
    ):
        return False
    return _is_secret(value, heading, label, Setting.LISTED)


@lru_cache(maxsize=1024)
def _classify(phrase: str) -> Label | None:
    """What a name, with the word that stands before it, is the label of."""
    name = phrase.rpartition(" ")[2]
    words = [word.lower() for word in _WORD.findall(phrase)]
    own = len(_WORD.findall(name))
    if values.is_file_name(name):
        return None
    for index in reversed(range(len(words) - own, len(words))):
        word, prefix = words[index], words[index - 1] if index else ""
        label = next((label for label, pattern in _LABEL_WORD.items() if pattern.fullmatch(word)), None)
        if label is None:
            if _OTHER_SUFFIX.fullmatch(word):
                return None
        elif label is Label.PASSWORD:
            # These are mostly a verb and a test's result.
            return Label.WEAK if name in ("Pass", "PASS") else label
        elif label is Label.WEAK and _OTHER_KEY_PREFIX.fullmatch(prefix):
            return None
        elif _OTHER_PREFIX.fullmatch(prefix) and (own > 1 or prefix not in ("is", "use", "has", "next")):
            return Label.DOUBTFUL if label is Label.AMBIGUOUS else None
        else:
            return Label.CREDENTIAL if _CREDENTIAL_PREFIX.fullmatch(prefix) and word != "auth" else label
    return None


def _secret_after(text: str, position: int, name: str, label: Label) -> tuple[int, int] | None:
    """The span of the value that the label ending at `position` has, if that is a secret."""
    if element := _ELEMENT_TEXT.match(text, position):
        return element.span("value") if _is_secret(element["value"], name, label, Setting.LITERAL) else None
    for pattern, if_quoted, if_bare in _JOINTS:
        if not (joint := pattern.match(text, position)):
            continue
        if if_quoted and (found := _QUOTED.match(text, joint.end())):
            start, end = found.span("value" if found["value"] else "curly")
            # Backticks and bold mark up names as often as values.
            is_markup = found["quote"] in ("`", "**") and if_quoted is Setting.LITERAL
            setting = Setting.BARE if is_markup else if_quoted
        elif if_bare and (found := _unquoted(text, joint)):
            start, setting = found.start("value"), if_bare
            end = start + len(_without_punctuation(found["value"]))
            # In an environment file, `Birch.Grove` is a password. Code has `settings.password`.
            may_be_code = not (name.isupper() and joint[0] == "=" and text[start : start + 1].isupper())
            value = text[start:end]
            if (
                may_be_code
                and values.is_code(value, text[start : start + _CONTEXT])
                and not values.is_noise(value)
            ):
                return None
        else:
            continue
        if (
            setting is Setting.BARE
            and _VARIABLE.fullmatch(text[start:end])
            and _is_argument(text, start, end)
        ):
            return None
        if _is_variable_setting(text, name, joint, end, setting):
            setting = Setting.VARIABLE
        return (start, end) if _is_secret(text[start:end], name, label, setting) else None
    return None


def _unquoted(text: str, joint: re.Match[str]) -> re.Match[str] | None:
    """The value after a joint, when no pair of quotes marks its end."""
    found = _UNQUOTED.match(text, joint.end())
    line = text[max(joint.end() - _CONTEXT, 0) : joint.end()].rpartition("\n")[2]
    is_in_the_open = len(line) < _CONTEXT and not re.search(r"[\"'`]|\\n", line)
    if (
        found
        and is_in_the_open
        and values.is_generated(found["value"])
        and not re.search(r"\\n[A-Z_]{3,}=", found[0])
    ):
        return found
    return _UNQUOTED_IN_STRING.match(text, joint.end())


def _is_argument(text: str, start: int, end: int) -> bool:
    """Whether this stretch of the text ends an argument of a call."""
    return bool(_ARGUMENT_END.match(text, end) and _OPEN_CALL.search(text[max(start - _CONTEXT, 0) : start]))


def _without_punctuation(value: str) -> str:
    """An unquoted value without what closes the sentence, the brackets or the bold type around it."""
    bare = value.rstrip(".,;:)]}")
    following = value[len(bare) : len(bare) + 1]
    closes_its_own = following in _OPENER and bare.count(_OPENER[following]) > bare.count(following)
    return bare + following if closes_its_own else bare.removesuffix("**")


def _is_variable_setting(text: str, name: str, joint: re.Match[str], end: int, setting: Setting) -> bool:
    """Whether this is `NAME=value`, `NAME: value`, `--name value` or `name=value` outside a call."""
    sign, ends_line = joint[0], text[end : end + 1] in ("", "\n", "\r")
    before = text[max(joint.start() - len(name) - _CONTEXT, 0) : joint.start() - len(name)]
    if sign == "=":
        is_argument = setting is Setting.BARE and _is_argument(text, joint.start() - len(name), end)
        return not is_argument and (name.isupper() or name.startswith("--") or setting is Setting.BARE)
    if sign == " ":
        is_quoted = text[joint.end()] in "'\""
        is_flag = name.startswith("--") and (is_quoted or ends_line or text.startswith(" -", end))
        return is_flag or (name.isupper() and (is_quoted or before.endswith("ENV ")))
    is_yaml = sign == ": " and ends_line
    if name.isupper() and "_" in name:
        return is_yaml or setting is Setting.LITERAL
    # A type has a capital, and a key of YAML starts its line.
    return is_yaml and text[joint.end() : end].islower() and not before.rpartition("\n")[2].strip()


def _is_secret(value: str, name: str, label: Label, setting: Setting) -> bool:
    if len(value) < _SHORTEST[label] or (
        _is_something_else(value, name, label, setting) and not values.is_noise(value)
    ):
        return False
    is_environment = setting is Setting.VARIABLE and name.isupper()
    if label is Label.PASSWORD and (name != "pass" or setting not in (Setting.PROSE, Setting.LISTED)):
        return _is_password(value, setting)
    if " " in value:
        return (
            is_environment and not values.is_message(value) and label in (Label.CREDENTIAL, Label.AMBIGUOUS)
        )
    if value.isdigit():
        return False
    if setting is Setting.PROSE and len(value) < _SHORTEST_KEY_IN_PROSE:
        return False
    if setting in (Setting.PROSE, Setting.LISTED) and not (
        values.is_encoded(value) or _is_capitalized_mix(value)
    ):
        return False
    if label is Label.DOUBTFUL:
        return values.is_generated(value) and not _PATTERN_SYNTAX.search(value)
    if label is Label.WEAK:
        if len(_WORD.findall(name)) > 1:
            return values.is_generated(value) and not re.match(r"[A-Za-z]{3,}:", value)
        # A plain `key` is followed by hashes and ids, which have letters of one case.
        return values.is_encoded(value) and value not in (value.lower(), value.upper())
    is_phrase = (
        setting is Setting.LITERAL and len(value) >= _SHORTEST_PASSPHRASE and not _VARIABLE.fullmatch(value)
    )
    if is_environment or (is_phrase and label is Label.CREDENTIAL) or values.is_generated(value):
        return True
    is_one_word = values.name_parts(value) == 1
    return values.is_mixed(value) and (label is Label.CREDENTIAL or is_one_word or _is_capitalized_mix(value))


def _is_capitalized_mix(value: str) -> bool:
    """Whether it is like `Falcon-Maple-2931`. Names of things, such as `postgres-creds-v2`, keep to one case."""
    return (
        values.is_mixed(value) and values.name_parts(value) > 0 and value[0].isupper() and not value.isupper()
    )


def _is_something_else(value: str, name: str, label: Label, setting: Setting) -> bool:
    """Whether the value stands for a secret, describes it or says where it is."""
    if values.is_placeholder(value) or values.is_algorithm(value) or _CONSTANT.fullmatch(value):
        return True
    if values.is_place(value):
        # A password such as `Tr0ub4dor.js` only ends like a file.
        return label is not Label.PASSWORD or bool(re.search(r"[/\\:]", value) or values.name_parts(value))
    is_flag_or_environment = setting is Setting.VARIABLE and (name.isupper() or name.startswith("--"))
    if is_flag_or_environment or setting is Setting.LITERAL:
        return False
    if not (variable := _VARIABLE.fullmatch(value)):
        return values.is_type(value)
    # People write passwords in camel case too. A variable has no digit, and mostly says what it holds.
    may_be_chosen = value[-1].isdigit() or (label is Label.PASSWORD and not _NAMES_A_SECRET.search(value))
    return not (variable["camel"] and may_be_chosen)


def _is_password(value: str, setting: Setting) -> bool:
    if " " in value:
        return setting in (Setting.VARIABLE, Setting.LITERAL) and not values.is_message(value)
    if setting in (Setting.VARIABLE, Setting.LITERAL):
        return True
    if len(value) < _SHORTEST_MIXED_PASSWORD:
        return False
    if setting in (Setting.PROSE, Setting.LISTED):
        return values.is_mixed(value) and not (values.name_parts(value) > 1 and value.islower())
    is_passphrase = (
        len(value) >= _SHORTEST_PASSPHRASE and value.isascii() and value.replace("-", "").isalpha()
    )
    return values.is_mixed(value) or values.is_generated(value) or value.isdigit() or is_passphrase
