"""Settings: defaults, then config.toml, then MEMORY_SERVER_* variables. See docs/settings.md."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, Literal

from memory_server.errors import BadFile, InvalidInput
from memory_server.system.files import read_text
from memory_server.system.home import home_folder

PREFIX = "MEMORY_SERVER_"
DEFAULT_MODELS = {
    "onnx": "Xenova/all-MiniLM-L6-v2",
    "sentence-transformers": "sentence-transformers/all-MiniLM-L6-v2",
}
_PLAIN_TEXT = {"project", "model", "database_url", "author", "rerank_model", "entailment_model"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    home: Path
    project: str | None = None
    database_url: str | None = field(default=None, repr=False)
    author: str | None = None

    model: str | None = None
    backend: Literal["onnx", "sentence-transformers"] = "onnx"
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

    upkeep: bool = True
    upkeep_hours: float = 24
    backups: int = 3
    half_life_note: float = 20
    half_life_failure: float = 60
    half_life_decision: float = 120
    half_life_handoff: float = 5

    @property
    def model_name(self) -> str:
        return self.model or DEFAULT_MODELS[self.backend]


def load_settings(environ: Mapping[str, str] = os.environ, **given: Any) -> Settings:
    """Read the settings once. Keyword arguments win over everything else."""
    home = Path(given.pop("home", None) or home_folder()).expanduser().absolute()
    names = [f.name for f in fields(Settings) if f.name != "home"]
    values = _from_file(home / "config.toml", names)
    values |= {name: value for name in names if (value := environ.get(PREFIX + name.upper(), "").strip())}
    if unknown := given.keys() - set(names):
        raise InvalidInput(f"Unknown setting {min(unknown)!r}. docs/settings.md lists them.")
    values |= {name: value for name, value in given.items() if value is not None}
    # pydantic takes longer to import than most commands take to run, so plain text goes without it.
    if all(name in _PLAIN_TEXT and isinstance(value, str) for name, value in values.items()):
        return Settings(home=home, **values)
    return _validated(home, values)


def _from_file(path: Path, names: list[str]) -> dict[str, Any]:
    if not os.path.isfile(path):
        return {}
    try:
        values = {key.lower(): value for key, value in tomllib.loads(read_text(path, 1 << 20)).items()}
    except tomllib.TOMLDecodeError as error:
        raise BadFile(path, f"not valid TOML: {error}. Correct it or remove the file.") from error
    for key in values.keys() - set(names):
        from difflib import get_close_matches

        hint = "".join(f" Did you mean {name!r}?" for name in get_close_matches(key, names, 1))
        raise BadFile(path, f"unknown setting {key!r}.{hint} docs/settings.md lists them.")
    return values


@cache
def _adapter() -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(Settings)


def _validated(home: Path, values: dict[str, Any]) -> Settings:
    from pydantic import ValidationError

    def invalid(name: str, cause: str) -> InvalidInput:
        return InvalidInput(f"Setting {name}: {cause}. Correct {PREFIX}{name.upper()} or {home}/config.toml.")

    try:
        settings: Settings = _adapter().validate_python({"home": home, **values})
    except ValidationError as error:
        first = error.errors()[0]
        raise invalid(str(first["loc"][0]), first["msg"]) from None
    for name in values:
        value = getattr(settings, name)
        may_be_zero = name.startswith(("warn_", "remind_", "backups"))
        if type(value) in (int, float) and not (0 < value < 1e12 or (value == 0 and may_be_zero)):
            raise invalid(name, f"{value} is not a positive number")
    return settings
