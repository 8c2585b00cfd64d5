"""The tools' schemas are written by hand, so they are held to the models that validate the arguments."""

import pytest

from memory_server import inputs
from memory_server.mcp.catalog import TOOLS

VALIDATORS = {
    "remember": inputs.Draft,
    "recall": inputs.Query,
    "forget": inputs.Forgetting,
    "briefing": inputs.Task,
    "check": inputs.Step,
    "handoff": inputs.Handoff,
}


def shape(argument):
    """An argument's type, items, choices and default. A validator also takes null, to mean absent."""
    (form,) = (form for form in argument.get("anyOf", [argument]) if form["type"] != "null")
    return form["type"], form.get("items"), set(form.get("enum", ())), argument.get("default") or None


def arguments(schema):
    return {name: shape(argument) for name, argument in schema["properties"].items()}


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool["name"])
def test_a_schema_agrees_with_its_validator(tool):
    published, enforced = tool["inputSchema"], VALIDATORS[tool["name"]].model_json_schema()
    assert arguments(published) == arguments(enforced)
    assert published.get("required") == enforced.get("required")
