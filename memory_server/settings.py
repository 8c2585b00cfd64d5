"""Settings: defaults, then config.toml, then MEMORY_SERVER_* variables. See docs/settings.md."""

import math
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, get_args

from memory_server.errors import BadFile, InvalidInput
from memory_server.system.files import read_text
from memory_server.system.home import home_folder

PREFIX = "MEMORY_SERVER_"
DEFAULT_MODELS = {
    "onnx": "Xenova/all-MiniLM-L6-v2",
    "sentence-transformers": "sentence-transformers/all-MiniLM-L6-v2",
}
_MAX_FILE_BYTES = 1024 * 1024
#: Every number must be below this, which also keeps infinity out.
_NUMBER_LIMIT = 1e12
#: Dates cannot go back much further.
_MAX_DAYS = 100_000
#: Settings whose names start so may be 0, which turns them off.
_MAY_BE_ZERO = ("warn_", "remind_", "backups")
_TRUE_WORDS = ("1", "true", "t", "yes", "y", "on")
_FALSE_WORDS = ("0", "false", "f", "no", "n", "off")

Backend = Literal["onnx", "sentence-transformers"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Every setting, with its default. `load_settings` reads and checks them."""

    home: Path
    project: str | None = None
    database_url: str | None = field(default=None, repr=False)
    author: str | None = None

    model: str | None = None
    backend: Backend = "onnx"
    rerank: bool = False
    rerank_model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    entailment: bool = False
    entailment_model: str = "cross-encoder/nli-deberta-v3-xsmall"

    briefing: bool = True
    reminders: bool = True
    remind_prompts: int = 5
    remind_tool_calls: int = 40
    user_words: bool = True
    suggest_rules: bool = True
    recall_on_prompt: bool = True
    recall_on_read: bool = True
    rule_before_edit: bool = True
    guard: bool = True
    confirm_changes: bool = True
    failure_fixes: bool = True
    failure_loops: bool = True
    compaction_notes: bool = True
    keep_summaries: bool = True
    working_state: bool = True
    warn_context_tokens: int = 150_000
    warn_spent_tokens: int = 20_000_000
    conversation_days: int = 14

    #: None leaves it to `install` and `learn`.
    past: bool | None = None
    past_days: float = 365

    upkeep: bool = True
    upkeep_hours: float = 24
    backups: int = 3
    half_life_note: float = 20
    half_life_failure: float = 60
    half_life_decision: float = 120
    half_life_handoff: float = 5

    @property
    def model_name(self) -> str:
        """The embedding model: the one that was chosen, or else the backend's default."""
        return self.model or DEFAULT_MODELS[self.backend]

    @property
    def conversation_lifetime(self) -> timedelta:
        """How long the records of an idle conversation are kept."""
        return timedelta(days=min(self.conversation_days, _MAX_DAYS))


def load_settings(environ: Mapping[str, str] = os.environ, **given: Any) -> Settings:
    """Read the settings once. Keyword arguments win over everything else."""
    home = Path(given.pop("home", None) or home_folder()).expanduser().absolute()
    names = [f.name for f in fields(Settings) if f.name != "home"]
    values = _from_file(home / "config.toml", names)
    values |= {name: value for name in names if (value := environ.get(PREFIX + name.upper(), "").strip())}
    if unknown := given.keys() - set(names):
        raise InvalidInput(f"Unknown setting {min(unknown)!r}. docs/settings.md lists them.")
    values |= {name: value for name, value in given.items() if value is not None}
    return _validated(home, values)


def _from_file(path: Path, names: list[str]) -> dict[str, Any]:
    if not os.path.isfile(path):
        return {}
    try:
        values = {
            key.lower(): value for key, value in tomllib.loads(read_text(path, _MAX_FILE_BYTES)).items()
        }
    except tomllib.TOMLDecodeError as error:
        raise BadFile(path, f"not valid TOML: {error}. Correct it or remove the file.") from error
    for key in values.keys() - set(names):
        from difflib import get_close_matches

        hint = "".join(f" Did you mean {name!r}?" for name in get_close_matches(key, names, 1))
        raise BadFile(path, f"unknown setting {key!r}.{hint} docs/settings.md lists them.")
    return values


def _validated(home: Path, values: dict[str, Any]) -> Settings:
    """Convert and check the values, wherever they came from. Every hook does this, so it does without pydantic."""

    def invalid(name: str, cause: object) -> InvalidInput:
        return InvalidInput(f"Setting {name}: {cause}. Correct {PREFIX}{name.upper()} or {home}/config.toml.")

    converted = dict(values)
    for setting in fields(Settings):
        if setting.name in values:
            try:
                converted[setting.name] = _CONVERTERS[setting.type](values[setting.name])
            except ValueError as error:
                raise invalid(setting.name, error) from None
    for name, value in converted.items():
        turned_off = value == 0 and name.startswith(_MAY_BE_ZERO)
        if type(value) in (int, float) and not (0 < value < _NUMBER_LIMIT or turned_off):
            raise invalid(name, f"{value} is not a positive number")
    return Settings(home=home, **converted)


def _to_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("Input should be a valid string")
    return value


def _to_backend(value: object) -> object:
    if value not in get_args(Backend):
        raise ValueError(f"Input should be {' or '.join(map(repr, get_args(Backend)))}")
    return value


def _to_boolean(value: object) -> bool:
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        value = str(int(value))
    if not isinstance(value, str):
        raise ValueError("Input should be a valid boolean")
    if value.lower() not in _TRUE_WORDS + _FALSE_WORDS:
        raise ValueError("Input should be a valid boolean, unable to interpret input")
    return value.lower() in _TRUE_WORDS


def _to_integer(value: object) -> int:
    if isinstance(value, str):
        whole = re.fullmatch(r"([+-]?[0-9]+(?:_[0-9]+)*)(\.0+)?", value.strip())
        if whole is None:
            raise ValueError("Input should be a valid integer, unable to parse string as an integer")
        return int(whole[1])
    if not isinstance(value, int | float):
        raise ValueError("Input should be a valid integer")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("Input should be a finite number")
    if value != int(value):
        raise ValueError("Input should be a valid integer, got a number with a fractional part")
    return int(value)


def _to_number(value: object) -> float:
    if isinstance(value, str):
        with suppress(ValueError):
            if value.isascii():
                return float(value)
        raise ValueError("Input should be a valid number, unable to parse string as a number")
    if isinstance(value, int | float):
        with suppress(OverflowError):
            return float(value)
    raise ValueError("Input should be a valid number")


#: By a setting's type. Each returns the value as that type, or raises a ValueError that says what is wrong.
_CONVERTERS: dict[object, Callable[[object], Any]] = {
    str: _to_text,
    str | None: _to_text,
    Backend: _to_backend,
    bool: _to_boolean,
    bool | None: _to_boolean,
    int: _to_integer,
    float: _to_number,
}
