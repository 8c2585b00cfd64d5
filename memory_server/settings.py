"""Settings: defaults, then config.toml, then MEMORY_SERVER_* variables. See docs/settings.md."""

import os
import re
import tomllib
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from memory_server.errors import BadFile, InvalidInput, MemoryServerError
from memory_server.system.files import read_text
from memory_server.system.home import home_folder

PREFIX = "MEMORY_SERVER_"
DEFAULT_MODELS = {
    "onnx": "Xenova/all-MiniLM-L6-v2",
    "sentence-transformers": "sentence-transformers/all-MiniLM-L6-v2",
}
_MAX_FILE_BYTES = 1024 * 1024
_NUMBER_LIMIT = 10**12
#: Dates cannot go back much further.
_MAX_DAYS = 100_000


def _refuse_switch(value: object) -> object:
    """Pydantic would read `past_days = true` as one day."""
    if isinstance(value, bool):
        raise PydanticCustomError("number_type", "Input should be a number")
    return value


_NUMBER = BeforeValidator(_refuse_switch)
#: A count of 0 turns its setting off.
Count = Annotated[int, Field(ge=0, lt=_NUMBER_LIMIT), _NUMBER]
PositiveCount = Annotated[int, Field(gt=0, lt=_NUMBER_LIMIT), _NUMBER]
PositiveNumber = Annotated[float, Field(gt=0, lt=_NUMBER_LIMIT, allow_inf_nan=False), _NUMBER]


class Settings(BaseSettings):
    """Every setting, with its default. Get them from `load_settings` or `usable_settings`.

    `python dev.py docs` writes docs/settings.md from the text under each field.
    """

    model_config = SettingsConfigDict(frozen=True)

    home: Path
    """The folder of all [stored files](privacy.md#what-is-stored). It cannot be set in `config.toml`."""
    project: str | None = None
    """The project's folder, in place of the repository around the working folder."""
    database_url: str | None = Field(default=None, repr=False)
    """[PostgreSQL](postgres.md) in place of SQLite."""
    author: str | None = None
    """Who you are in the history, in place of git's `user.email` or your login."""

    model: str | None = None
    """A hub name or a folder, in place of all-MiniLM-L6-v2. Run `memserver reindex` after a change."""
    backend: Literal["onnx", "sentence-transformers"] = "onnx"
    """`onnx` needs a model with `tokenizer.json` and an ONNX file. `sentence-transformers` needs `[models]`."""
    rerank: bool = False
    """Reorder the best hits with a cross-encoder. Needs `[models]`."""
    rerank_model: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    """That cross-encoder."""
    entailment: bool = False
    """Let upkeep merge paraphrases. Needs `[models]`."""
    entailment_model: str = "cross-encoder/nli-deberta-v3-xsmall"
    """The model that judges them."""

    briefing: bool = True
    """Give the briefing at the start, to subagents and after compaction."""
    reminders: bool = True
    """Repeat the pinned rules."""
    remind_prompts: Count = 5
    """Repeat them after so many prompts. 0 is never."""
    remind_tool_calls: Count = 40
    """Repeat them after so many tool calls. 0 is never."""
    user_words: bool = True
    """Keep your prompts and accepted plans, and restore them after compaction."""
    suggest_rules: bool = True
    """Suggest `remember` when a prompt asks to remember something."""
    recall_on_prompt: bool = True
    """Add what stands out for a prompt."""
    recall_on_read: bool = True
    """Add what is known about a file that is read."""
    rule_before_edit: bool = True
    """Stop an edit once if the agent has not seen that file's rule."""
    guard: bool = True
    """Deny forbidden calls."""
    confirm_changes: bool = True
    """Ask you before the agent ends or weakens a rule, or stores a global memory."""
    accept_shared: bool = False
    """Let the rules in `.memory/` hold [without review](teams.md#ci-and-cloud-agents)."""
    failure_fixes: bool = True
    """Give the fix for a known error."""
    failure_loops: bool = True
    """Say what was tried when a command fails the same way a third time."""
    compaction_notes: bool = True
    """Tell the summariser what must stay verbatim."""
    keep_summaries: bool = True
    """Record each compaction's summary."""
    working_state: bool = True
    """Restore open errors and edited files after compaction."""
    warn_context_tokens: Count = 150_000
    """Suggest a handoff at this size of the context. 0 is never."""
    warn_spent_tokens: Count = 20_000_000
    """Suggest one when a conversation has spent so many tokens. 0 is never."""
    conversation_days: PositiveCount = 14
    """How long an idle conversation's records, and the logs of `run`, are kept."""

    past: bool | None = None
    """Keep and quote the past. If unset, what `install` or `learn` chose holds."""
    past_days: PositiveNumber | None = None
    """Erase an episode that was neither learned nor recalled for so long."""
    past_in_database: bool = False
    """Keep [your past in PostgreSQL](postgres.md#your-past-on-several-machines) too."""

    distill: bool | None = None
    """Distil in the background. If unset, your answer to `install` holds."""
    distill_command: str | None = None
    """A [judge of your own](memory.md#learning). It runs without a shell, in an empty folder."""
    distill_daily_tokens: Count = 50_000
    """The most that background runs send in a day."""
    distill_seconds: PositiveNumber = 180
    """How long a judge may take for one reply."""

    upkeep: bool = True
    """Let [upkeep](memory.md#upkeep) archive and merge memories."""
    upkeep_hours: PositiveNumber = 24
    """The time between its runs."""
    backups: Count = 3
    """How many of its latest backups are kept. So is each day's first, for that many days."""
    half_life_note: PositiveNumber = 20
    """The working days in which an unused note loses half its salience."""
    half_life_failure: PositiveNumber = 60
    """The same for a failure."""
    half_life_decision: PositiveNumber = 120
    """The same for a decision."""
    half_life_handoff: PositiveNumber = 5
    """The same for a handoff."""

    @field_validator("past_in_database")
    @classmethod
    def _needs_a_database(cls, is_on: bool, others: ValidationInfo) -> bool:
        if is_on and not others.data.get("database_url"):
            raise PydanticCustomError("no_database", "It needs PostgreSQL, and `database_url` is not set")
        return is_on

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: PydanticBaseSettingsSource, *_: Any, **__: Any
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """The library's other sources read this process's variables, which in the engine are not the client's."""
        return (init_settings,)

    @property
    def model_name(self) -> str:
        """The embedding model: the one that was chosen, or else the backend's default."""
        return self.model or DEFAULT_MODELS[self.backend]

    @property
    def conversation_lifetime(self) -> timedelta:
        """How long the records of an idle conversation are kept."""
        return timedelta(days=min(self.conversation_days, _MAX_DAYS))


_NAMES = [name for name in Settings.model_fields if name != "home"]


def load_settings(environ: Mapping[str, str] = os.environ, **given: Any) -> Settings:
    """Read the settings. Keyword arguments win over everything else. Raises for the first that is wrong."""
    settings, faults = _read(environ, given)
    if faults:
        raise faults[0]
    return settings


def usable_settings(environ: Mapping[str, str] = os.environ, **given: Any) -> tuple[Settings, list[str]]:
    """The settings without those that are wrong, and a message for each of these.

    Hooks and the server go on, so that a typo does not turn the guard off. A fault that may concern
    `database_url` is still raised, since memories must not go to another store.
    """
    settings, faults = _read(environ, given)
    return settings, [f"A setting is ignored. {fault}" for fault in faults]


def _read(environ: Mapping[str, str], given: dict[str, Any]) -> tuple[Settings, list[MemoryServerError]]:
    home = Path(given.pop("home", None) or home_folder(environ)).expanduser().absolute()
    if unknown := given.keys() - set(_NAMES):
        raise InvalidInput(f"Unknown setting {min(unknown)!r}. docs/settings.md lists them.")
    in_file, faults = _read_file(home / "config.toml")
    variables = {name: value for name in _NAMES if (value := environ.get(PREFIX + name.upper(), "").strip())}
    keywords = {name: value for name, value in given.items() if value is not None}
    values = ChainMap[str, Any]({"home": home}, keywords, variables, in_file)
    while True:
        try:
            return Settings(**values), faults
        except ValidationError as error:
            problem = error.errors()[0]
        name = str(problem["loc"][0])
        fault = InvalidInput(
            f"Setting {name}: {problem['msg']}. Correct {PREFIX}{name.upper()} or {home}/config.toml."
        )
        if name == "database_url":
            raise fault
        faults.append(fault)
        # A wrong value is left out of its own layer only, so that a right one below it still holds.
        del next(layer for layer in values.maps if name in layer)[name]


def _read_file(path: Path) -> tuple[dict[str, Any], list[MemoryServerError]]:
    """The known settings in config.toml, and what is wrong with the rest of it."""
    text = read_text(path, _MAX_FILE_BYTES) if os.path.isfile(path) else ""
    values: dict[str, Any] = {}
    faults: list[MemoryServerError] = []
    try:
        values = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        faults.append(BadFile(path, f"not valid TOML: {error}. Correct it or remove the file."))
        for line in text.splitlines():  # Each setting has a line of its own, so the other lines still count.
            with suppress(tomllib.TOMLDecodeError):
                values |= tomllib.loads(line)
    values = {key.lower(): value for key, value in values.items()}
    for key in sorted(values.keys() - set(_NAMES)):
        hint = "".join(f" Did you mean {name!r}?" for name in get_close_matches(key, _NAMES, 1))
        faults.append(BadFile(path, f"unknown setting {key!r}.{hint} docs/settings.md lists them."))
        del values[key]
    if faults and "database_url" not in values and re.search(r"(?m)^[^#\n]*postgres[\w+]*://", text):
        raise faults[0]
    return values, faults
