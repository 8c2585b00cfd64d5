"""Redaction as the release with format 0002 did it. Never change this, and never use it on what is stored.

That release hashed redacted text into the ids of imported memories and into the acceptance of shared rules.
This copy gives those hashes again, so that an upgrade revives no forgotten rule and ends no guard.
"""

import re
from typing import Any

MARKER = "[REDACTED]"

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).)*+-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"|(?:(?:\s|\\n)++[A-Za-z0-9+/=]{16,}+)++)",
    re.DOTALL,
)
_TOKEN = re.compile(
    r"(?<![A-Za-z0-9_-])(?:"
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|gl(?:pat|rt|dt)-[\w-]{20,}"
    r"|sk-(?:ant|proj|svcacct|or)-[\w-]{20,}|sk-[A-Za-z0-9]{20,}[\w-]*"
    r"|[sr]k_(?:live|test)_[A-Za-z0-9]{12,}|whsec_[A-Za-z0-9+/=]{20,}"
    r"|xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}|AIza[\w-]{30,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}"
    r"|(?:npm|hf|gsk|dop_v1|shpat|sbp|lin_api)_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,}|dckr_pat_[\w-]{20,}"
    r"|hv[sb]\.[\w-]{24,}|SG\.[\w-]{16,}+\.[\w-]{16,}|AGE-SECRET-KEY-1\w{50,}"
    r"|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}"
    r")"
)
# In these the first group stays and the rest of the match goes.
_AFTER_PREFIX = (
    re.compile(r"(://[^\s:/@]{0,100}:)(?![$<{%*\[])(?!\d{1,5}[/?#])(?:[^\s/]{1,300}|[^\s@]{1,100})(?=@)"),
    re.compile(r"(://)[A-Za-z0-9_-]{24,300}(?=@)"),
    re.compile(r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)[\w/-]{20,}"),
    re.compile(r"(?i)(\bbearer )(?=[\w.~+/-]{0,60}\d)[\w.~+/-]{16,}=*"),
    re.compile(r"(?i)(\bauthorization['\"]?: ?['\"]?(?:basic|token) )[\w+/]{8,}=*"),
    re.compile(r"(\bcurl [^\n]{0,200}?(?:-u|--user) ?['\"]?[\w.@-]{1,60}:)(?![$<{\[])[^\s'\"]{3,}"),
    re.compile(r"(\bmysql\w{0,5} [^\n]{0,100}?(?<= )-p)(?![$<{\[])[^\s]{4,}"),
)
_ASSIGNMENT = re.compile(
    r"(?i)(?P<name>passw(?:or)?d|passphrase|(?<=_)pwd|(?<=_)pass|secret|token|credentials?"
    r"|(?:api|access|secret|private|account|auth|signing|encryption)[ _-]?key(?:_base)?)"
    r"(?P<sign>['\"]?[ \t]{0,4}(?::=|=>|[:=])[ \t]{0,4}| is | )"
    r"(?:(?P<quote>['\"`])(?P<quoted>[^'\"`\n]{4,500})(?P=quote)|(?P<bare>(?:(?![&;,]\w{1,40}=)[^\s'\"`]){4,500}))"
)
_NOT_A_VALUE = re.compile(
    r"[<{%*\[(/~=:]|\$(?:[{(]|[A-Z_0-9]+$|[a-z_]+$)|\.\.?/|-{1,2}[a-z]|\w+://|(?i:your|example)"
    r"|.*(?:\*\*\*|\.\.\.|…|(?i:xxxx))|[A-Za-z_][\w.]*[(\[<]|[A-Z]+[0-9]?(?:_[A-Z0-9]+)+$|[A-Za-z_]+(?:\.[A-Za-z_]+\d?)+$"
    r"|(?i:(?:none|null|true|false|undefined|string|required|self|\w*(?:password|passwd|token))$)"
    r"|(?i:(?:oauth|base|sha|argon|pbkdf|aes|rsa|[hre]s|ed|utf|uuid|md|x)-?v?\d{1,5}(?:id)?(?:-[a-z]+)?$)"
)


def _assigned(found: re.Match[str]) -> str:
    group, name, sign = "quoted" if found["quote"] else "bare", found["name"], found["sign"]
    value = found[group] if found["quote"] else found[group].rstrip(".,;:)]}")
    if len(value) < 4 or _NOT_A_VALUE.match(value):
        return found[0]
    password = name.lower().startswith("p") and "key" not in name.lower()
    mixed = bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value)) and " " not in value
    if name.isupper() and sign == "=":  # An environment variable
        secret = password or (len(value) >= 8 and not value.isdigit())
    elif not found["quote"] and re.fullmatch(r"(?:[a-z]+\d?[a-z]*_)+[a-z]+\d?", value):  # A variable's name
        secret = False
    elif sign == " ":
        secret = mixed and len(value) >= (8 if password else 20) and not re.fullmatch(r"[a-z]+-?\d+", value)
    elif password:
        literal = found["quote"] in ("'", '"') or sign == "="
        secret = literal or (mixed and len(value) >= 6) or (value.isalpha() and len(value) >= 15)
    else:
        secret = mixed and len(value) >= (16 if sign == " is " else 8)
    if not secret:
        return found[0]
    start = found.start(group) - found.start()
    return found[0][:start] + MARKER + found[0][start + len(value) :]


def redact(text: str) -> str:
    """The text as the release with schema 0002 would have stored it."""
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub(MARKER, text)
    text = _TOKEN.sub(MARKER, text)
    for pattern in _AFTER_PREFIX:
        text = pattern.sub(rf"\1{MARKER}", text)
    return _ASSIGNMENT.sub(_assigned, text)


def redact_all(value: Any) -> Any:
    """Redact every string in a JSON-like value."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list):
        return [redact_all(item) for item in value]
    if isinstance(value, dict):
        return {redact_all(key): redact_all(item) for key, item in value.items()}
    return value
