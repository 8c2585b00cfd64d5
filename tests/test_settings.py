"""Settings are checked by hand, and must accept and refuse what pydantic does, in its words."""

from dataclasses import fields
from datetime import date
from pathlib import Path

import pytest
from pydantic import TypeAdapter, ValidationError

from memory_server.errors import InvalidInput
from memory_server.settings import Settings, load_settings

VALUES = [
    *(True, False, 0, 1, 2, -3, 0.0, 1.0, 2.0, 2.5, float("inf"), float("nan"), 10**12),
    *(
        "",
        "true",
        "Yes",
        "OFF",
        "n",
        "maybe",
        " true",
        "0",
        "7",
        "+7",
        "-7",
        " 7 ",
        "007",
        "7.0",
        "7.",
        "7.5",
    ),
    *(
        ".5",
        "1_000",
        "1,000",
        "_1",
        "1e3",
        "inf",
        "nan",
        "0x10",
        "٣",
        "onnx",
        "ONNX",
        "sentence-transformers",
    ),
    *([], ["a"], {"a": 1}, date(2025, 1, 6), Path("folder")),
]


@pytest.mark.parametrize(
    "name", ["author", "rerank_model", "backend", "guard", "conversation_days", "upkeep_hours"]
)
def test_each_type_of_setting_is_read_as_pydantic_reads_it(name, tmp_path):
    adapter = TypeAdapter(Settings.__annotations__[name])
    for value in VALUES:
        try:
            expected, cause = adapter.validate_python(value), None
            if type(expected) in (int, float) and not 0 < expected < 1e12:
                cause = f"{expected} is not a positive number"
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
        try:
            found = getattr(load_settings({}, home=tmp_path, **{name: value}), name)
            assert cause is None and (found, type(found)) == (expected, type(expected)), value
        except InvalidInput as error:
            advice = f"Correct MEMORY_SERVER_{name.upper()} or {tmp_path}/config.toml."
            assert str(error) == f"Setting {name}: {cause}. {advice}", value


def test_every_setting_can_be_given_its_default_as_a_variable(tmp_path):
    defaults = {each.name: each.default for each in fields(Settings) if each.name != "home"}
    variables = {f"MEMORY_SERVER_{name.upper()}": str(value or "") for name, value in defaults.items()}
    assert load_settings(variables, home=tmp_path) == Settings(home=tmp_path)


def test_zero_turns_off_only_what_can_be_turned_off(tmp_path):
    (tmp_path / "config.toml").write_text("remind_prompts = 0\nbackups = 0\nwarn_spent_tokens = 0")
    assert load_settings({}, home=tmp_path).backups == 0
    with pytest.raises(InvalidInput, match="conversation_days: 0 is not a positive number"):
        load_settings({"MEMORY_SERVER_CONVERSATION_DAYS": "0"}, home=tmp_path)
