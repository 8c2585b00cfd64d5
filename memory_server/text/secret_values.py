"""What a value looks like: a placeholder, a place, a name, or something that a generator made."""

import re

MARKER = "[REDACTED]"

_PLACEHOLDERS = (
    re.escape(MARKER[:-1]) + r".*",
    r"\$(?:[A-Z_0-9]+|[a-z_]+|[a-z]+(?:[A-Z][a-z]+)+|env:\w+|[A-Z_]{3,}[/:.$\\\"'@-].*)",  # Shell variables
    r"\$(?:\{(?:\{.*|[\w.]*+(?:[-:}\[(/#%?| ].*)?)|\((?:[\w./<-]*+(?:[ )].*)?))",  # ${NAME:-default}, $(command)
    r"\{\{.*|<%.*|#\{[\w.\[\]:]*\}?|\{[A-Za-z_. ]*(?:[(\[][\w'\"]*[)\]]?)?\}?|%[A-Za-z_]+%?|%\(\w+\)s|@\w+@",  # Templates
    r"<[A-Za-z_ -]+(?:>\W*)?|<[\w -]+>|\[[A-Za-z_ -]+\]?|\([A-Za-z_ -]+\)?",  # <your key>, [hidden]
    r"(?i:your|example|placeholder|redacted)(?:[A-Za-z]*|[A-Za-z]*[-_ .].*)",
    r".*(?:\*\*\*|\.\.\.|…|(?i:xxxx)).*|[\W_]+",
    r"(?i:none|null|nil|true|false|undefined|str|string|text|required|optional|self|empty|unset|hidden)",
    r"(?i:enabled|disabled|hashed|encrypted|varchar|boolean|number|object|unknown)",
    r"(?i:password|passwd|token|1password|auth0)",
)
_PLACEHOLDER = re.compile("|".join(_PLACEHOLDERS))
_ALGORITHM = re.compile(
    r"(?i)(?:oauth|base|sha|argon|pbkdf|aes|rsa|[hre]s|ed|secp|utf|uuid|md|x|u?int|bytes)-?v?\d{1,5}"
    r"(?:id|k1|r1|array)?(?:[-/][a-z]+\d{0,3})*|\d{1,4}-?(?:bits?|bytes?|char\w*|digits?)\b.*"
    r"|[bs]crypt(?:js)?|yescrypt|argon|hmac|plaintext|scram-sha-\d+"
)
_FILE_ENDING = re.compile(
    r"\.(?:json|ya?ml|toml|ini|cfg|conf|env|txt|md|xml|properties|pem|key|crt|cer|pub|p8|p12|pfx|jks|keystore"
    r"|gpg|asc|enc|age|kdbx|db|csv|log|sh|py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|html|css|vue|tf|sql)(?::\d+)*$"
)
_NOT_IN_FILE_NAME = re.compile(r"[@#!^&=?]")
_PATH_START = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:)?[/\\]|\.(?=[a-z])")
_ADDRESS = re.compile(r"[a-z][a-z0-9+]{1,20}://|arn:aws|(?:localhost|[a-z0-9-]+(?:\.[a-z0-9-]+)+):\d{2,5}$")
_NAME_PART = re.compile(
    r"(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,5}(?=[A-Z][a-z]{2}))(?:\d?[A-Z][a-z]{2,14}|Id|Of|To|By|In)*+(?:[A-Z]{2,4})?(?:V?\d{1,4})?"
    r"|[A-Z]{1,14}\d{0,4}|\d{1,5}[a-z]{0,3}|[a-z]{1,3}\d{1,2}[a-z]{1,2}|ed25519|"
)
_MEMBER = r"(?:[?!]?\.|->|::)"
_ATTRIBUTE = re.compile(rf"[(&*!@$]?(?P<names>[A-Za-z_]\w*+(?:{_MEMBER}[A-Za-z_]\w*+)++)!?")
_CALL = re.compile(rf"[(&*!@]?(?P<names>[A-Za-z_]\w*+(?:{_MEMBER}\w++)*+)!?[(\[<{{](?:\s|[^\n]*[)\]>}}]|$)")
_NOT_IN_CODE = re.compile(r".[#%^~@]|[(\[<{][-+=;,.?!|)\]>}]*\d+[A-Za-z]{2}")
_MESSAGE = re.compile(
    r"(?i:passw|de passe|contraseña)|^[A-Z][a-z]+ (?:[a-z].*[.:?]$|(?i:(?:.* )?(?:must|should|required|invalid|incorrect"
    r"|wrong|match|least|characters|empty|blank|short|weak|missing|field|account|your)\b))"
    r"|^(?:Must|Should|Please|Enter|Type|Choose|Confirm|Repeat|Invalid|Incorrect|Wrong|Required|Missing|Use|Leave|Not?) "
)
_TYPE = re.compile(r"(?:[A-Z]{1,5}[a-z]{2,14}\d?){1,4}(?:Token|Key|Credentials?|Bearer|Str|String|Type)")
_SHORTEST_NOISE = 10
_NEVER_NOISE = re.compile(r"REDACTED|\*\*\*|\.\.\.|…|\s|^\$?\{+[\w.]+\}*$")
_PRONOUNCEABLE = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z][a-z]{2}|[A-Z_]{4,}")
_RARE_SYMBOL = re.compile(r"[!#$%&*+;<=>?@^`|~\\]")
# Latin, Greek and Cyrillic come before this. In Chinese or Japanese, a whole sentence has no space.
_END_OF_SPACED_SCRIPTS = "\u0530"
# Licence keys and app passwords come in four or more groups of one length, which a name's words hardly do.
_EVEN_GROUPS = re.compile("|".join(rf"[^\W_]{{{n}}}(?:-[^\W_]{{{n}}}){{3,}}" for n in (4, 5, 6)))
_NAME_SEPARATOR = re.compile(r"[-_./\\:@]")


def is_placeholder(value: str) -> bool:
    """Whether it stands for a value that is given elsewhere, or for none."""
    return bool(_PLACEHOLDER.fullmatch(value))


def is_algorithm(value: str) -> bool:
    """Whether it describes a secret, as `argon2id` and `256-bit` do."""
    return bool(_ALGORITHM.fullmatch(value))


def is_message(value: str) -> bool:
    """Whether several words are a form's label or an error about a password, and so no passphrase."""
    return bool(_MESSAGE.search(value))


def is_type(value: str) -> bool:
    """Whether it is the name of a class of credentials, as `OAuth2Token` is."""
    return bool(_TYPE.fullmatch(value))


def is_noise(value: str) -> bool:
    """Whether it has both cases, symbols and hardly a word, whatever its first characters resemble."""
    if len(value) < _SHORTEST_NOISE or value in (value.lower(), value.upper()) or _NEVER_NOISE.search(value):
        return False
    in_words = sum(map(len, _PRONOUNCEABLE.findall(value)))
    return in_words * 2 < len(value) and len(set(_RARE_SYMBOL.findall(value))) > 1


def is_code(value: str, rest_of_line: str) -> bool:
    """Whether an unquoted value is an attribute, a call or a subscript. `rest_of_line` starts with it."""
    found = _ATTRIBUTE.fullmatch(value) or _CALL.match(rest_of_line)
    if not found or _NOT_IN_CODE.search(re.split("[\"'`]", value)[0]):
        return False
    return all(name_parts(name) for name in re.findall(r"\w+", found["names"]))


def is_file_name(value: str) -> bool:
    """Whether it ends as a known kind of file does, and has no password's symbols."""
    return bool(_FILE_ENDING.search(value)) and ("/" in value or not _NOT_IN_FILE_NAME.search(value))


def is_place(value: str) -> bool:
    """Whether it is a file, a path or an address. A key in base64 may start with a slash too."""
    if is_file_name(value) or _ADDRESS.match(value):
        return True
    if not _PATH_START.match(value):
        return "/" in value and value.islower() and name_parts(value) > 0
    in_words = sum(len(part) + 1 for part in _NAME_SEPARATOR.split(value) if _NAME_PART.fullmatch(part))
    return in_words * 2 > len(value) + 2


def name_parts(value: str) -> int:
    """How many words and small numbers make up a name such as `color-primary-500`. 0 if it is no name."""
    parts = _NAME_SEPARATOR.split(value)
    return len(parts) if all(map(_NAME_PART.fullmatch, parts)) else 0


def is_mixed(value: str) -> bool:
    """Whether it joins letters with digits or with symbols, as no ordinary word does."""
    return bool(
        max(value, default="") < _END_OF_SPACED_SCRIPTS
        and " " not in value
        and re.search(r"[A-Za-z]", value)
        and re.search(r"\d|[!#$%&*+=?@^~].*[A-Za-z]|[a-z][#$%&@^]|[A-Z].*!$", value)
    )


def is_encoded(value: str) -> bool:
    """Whether it is generated, and has only the characters of hexadecimal or base64."""
    return bool(re.fullmatch(r"[\w+/.~-]+=*", value)) and is_generated(value)


def is_generated(value: str) -> bool:
    """Whether it looks random: it is no name, and no phrase."""
    is_scrambled = bool(re.fullmatch(r"[A-Za-z+/=_-]{16,}", value))
    if is_mixed(value) and _EVEN_GROUPS.fullmatch(value):
        return True
    return (is_mixed(value) or is_scrambled) and not name_parts(value)
