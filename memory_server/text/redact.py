"""Replacing secrets with a marker.

A secret is known either by its form, which the tables here list, or by a label such as `password`, which
labelled_secrets.py handles. Every pattern starts at a fixed string and looks a bounded way ahead, so time is
linear in the length of the text.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from memory_server.text.labelled_secrets import labelled_secrets
from memory_server.text.secret_values import MARKER, is_placeholder

__all__ = ["MARKER", "redact", "redact_all"]

_PRIVATE_KEY = (
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?s:(?!-----).)*+-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"|(?:(?:\s|\\n)++[A-Za-z0-9+/=]{16,}+)++)"
)
_VENDOR_TOKENS = (
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
    r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|gl(?:pat|rt|dt)-[\w-]{20,}",  # GitHub, GitLab
    r"sk-(?:ant|proj|svcacct|or)-[\w-]{20,}|sk-[A-Za-z0-9]{20,}[\w-]*",  # Model providers
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{12,}|whsec_[A-Za-z0-9+/=]{20,}",  # Stripe
    r"xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}",  # Slack
    r"AIza[\w-]{30,}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"(?:npm|hf|gsk|dop_v1|shpat|sbp|lin_api)_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,}|dckr_pat_[\w-]{20,}",
    r"hv[sb]\.[\w-]{24,}|SG\.[\w-]{16,}+\.[\w-]{16,}|AGE-SECRET-KEY-1\w{50,}",  # Vault, SendGrid, age
    r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}",  # JSON Web Tokens
)
_VENDOR_TOKEN = re.compile(rf"(?<![A-Za-z0-9_-])(?:{'|'.join(_VENDOR_TOKENS)})")

_ARGUMENT = r"""(?:'([^'\n]{3,200})'|"([^"\n]{3,200})"|(?![-'"])([^\s`]{2,200}[^\s`'".,;)]))"""
_SAME_COMMAND = r"\b(?:[^\n|;&`]|(?<=\\)\n){0,200}?"
# Each row has a string that the text must hold in lower case, and a pattern whose last matching group is
# the secret. So most patterns are never compiled, let alone run.
_PLACES = (
    ("private key", f"({_PRIVATE_KEY})"),
    ("://", r"://[^\s:/@]{0,100}:(?!\d{1,5}[/?#])([^\s/]{1,300}|[^\s@]{1,100})(?=@)"),
    ("://", r"://([A-Za-z0-9_-]{24,300})(?=@)"),
    ("hooks", r"(?:hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/)([\w/-]{20,})"),
    ("bearer ", r"(?i)\bbearer (?=[\w.~+/-]{0,60}\d)([\w.~+/-]{16,}=*)"),
    ("authorization", r"(?i)\bauthorization['\"\]]{0,2} ?[:=,] ?['\"]?(?:basic|token) ([\w+/]{8,}=*)"),
    ("identified ", r"(?i)\bidentified (?:with \w{1,40} )?by '([^'\n]{3,200})'"),
    ("curl ", r"\bcurl [^\n]{0,200}?(?:-u|--user)[ =]?['\"]?[\w.@-]{1,60}:([^\s'\"`]{3,200})"),
    # For most programs -p is a port, a path or a project, so these are named one by one.
    ("mysql", rf"\bmysql\w{{0,5}}{_SAME_COMMAND} -p{_ARGUMENT}"),
    ("mariadb", rf"\bmariadb{_SAME_COMMAND} -p{_ARGUMENT}"),
    (
        " login",
        rf"\b(?:docker|podman|buildah|skopeo|nerdctl|oras|registry|az|acr|oc|cf) login{_SAME_COMMAND} -p[ =]?{_ARGUMENT}",
    ),
    ("mongo", rf"\bmongo(?:sh|dump|restore|import|export)?(?= -| mongodb){_SAME_COMMAND} -p {_ARGUMENT}"),
    ("sshpass", rf"\bsshpass -p ?{_ARGUMENT}"),
    ("redis-cli", rf"\bredis-cli{_SAME_COMMAND} -a {_ARGUMENT}"),
    ("sqlcmd", rf"\bsqlcmd{_SAME_COMMAND} -P ?{_ARGUMENT}"),
)
# Taking out one secret can bring another within a pattern's reach, so a changed text is read again.
_MAX_PASSES = 4


def redact(text: str) -> str:
    """The text with each secret replaced by MARKER. Redacting the result changes nothing."""
    for _ in range(_MAX_PASSES):
        before, text = text, _redact_once(text)
        if text == before:
            break
    return text


def redact_all(value: Any) -> Any:
    """Redact every string in a JSON-like value."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list):
        return [redact_all(item) for item in value]
    if isinstance(value, dict):
        return {redact_all(key): redact_all(item) for key, item in value.items()}
    return value


def _redact_once(text: str) -> str:
    lower = text.lower()
    for hint, pattern in _PLACES:
        if hint in lower:
            text = _replace(text, _secrets_matching(pattern, text))
    text = _VENDOR_TOKEN.sub(MARKER, text)
    return _replace(text, labelled_secrets(text))


def _secrets_matching(pattern: str, text: str) -> Iterator[tuple[int, int]]:
    for found in re.finditer(pattern, text):
        group = found.lastindex or 0
        if "PRIVATE KEY" in found[group] or not is_placeholder(found[group]):
            yield found.span(group)


def _replace(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Put MARKER in the place of each span. The spans are in order and do not overlap."""
    kept, position = [], 0
    for start, end in spans:
        kept.append(text[position:start])
        position = end
    return MARKER.join([*kept, text[position:]])
