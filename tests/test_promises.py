"""What programs and stores made with a release rely on. See docs/development.md."""

import gzip
import inspect
import json
import os
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest
import typer
from support import reference
from support.harness import REPOSITORY

import memory_server
from memory_server.cli.main import cli
from memory_server.mcp import catalog
from memory_server.settings import Settings

FIXTURES = Path(__file__).with_name("fixtures")
COMMANDS = typer.main.get_command(cli).commands


def declared_names():
    yield from (f"setting {name}" for name in Settings.model_fields)
    yield from (f"prompt {name}" for name in catalog.PROMPTS)
    yield f"resource {catalog.BRIEFING_URI}"
    for tool in catalog.TOOLS:
        yield f"tool {tool['name']}"
        yield from (f"tool {tool['name']} {name}" for name in tool["inputSchema"]["properties"])
    for name, command in COMMANDS.items():
        yield f"command {name}"
        flags = [flag for each in command.params for flag in each.opts + each.secondary_opts]
        yield from (f"command {name} {flag}" for flag in flags if flag.startswith("-"))
    yield from (f"python {name}" for name in memory_server.__all__)
    functions = vars(memory_server.Memories) | {"open_memories": memory_server.open_memories}
    for name, function in functions.items():
        if not name.startswith("_"):
            yield f"python {name}"
            yield from (f"python {name} {each}" for each in inspect.signature(function).parameters)


def names_in_results(box):
    with box.open() as memories:
        stored = memories.remember("Orders live in PostgreSQL.")
        hits = memories.recall("orders")
        results = {"remember": stored, "memory": stored.memory, "recall": hits, "hit": hits[0]}
        results["check"] = memories.check("Move to MongoDB")
    for name, result in results.items():
        yield from (f"result {name} {attribute}" for attribute in dir(result) if attribute not in dir(list))
    printed = {"list": box.json("list")[0], "stats": box.json("stats"), "check": box.json("check", "A plan")}
    for name, value in printed.items():
        yield from (f"json {name} {key}" for key in value)


def test_no_name_that_the_manual_has_shown_is_lost(box):
    pages = [REPOSITORY / "README.md", *(REPOSITORY / "docs").glob("*.md")]
    code = re.findall(r"(?s)```.*?```|`[^`]+`", "\n".join(page.read_text("utf-8") for page in pages))
    shown = set(re.findall(r"\w+://\w+|[\w-]+", " ".join(code)))
    present = {*declared_names(), *names_in_results(box)}
    path = FIXTURES / "surface.txt"
    pinned = set(path.read_text().splitlines())
    assert pinned - present == set(), "a program written from the manual would break"
    new = {line for line in present - pinned if line.split()[-1] in shown}
    if os.environ.get("RECORD_SURFACE"):
        path.write_text("\n".join(sorted(pinned | new)) + "\n")
    else:
        assert new == set(), "record additions with RECORD_SURFACE=1"


@pytest.mark.parametrize("release", sorted(FIXTURES.glob("store-*.db.gz")), ids=lambda path: path.name)
def test_a_released_store_opens_whole(box, release):
    (box.home / "memory.db").write_bytes(gzip.decompress(release.read_bytes()))
    expected = [
        json.loads(line)
        for line in Path(str(release).replace(".db.gz", ".jsonl")).read_text("utf-8").splitlines()
    ]
    for old, new in zip(expected, box.exported("--all"), strict=True):
        assert all(new[name] == value for name, value in old.items() if name != "effective_salience")
    assert box.json("doctor")["ok"]
    assert box.texts("recall", "respond in the British language") == ["Answer in English."]


@pytest.mark.parametrize("path", reference.PAGES, ids=lambda path: path.name)
def test_the_generated_reference_is_current(path):
    assert path.read_text("utf-8") == reference.PAGES[path](), "run `python dev.py docs`"


def test_the_manual_names_every_tool_and_argument():
    shown = set(re.findall(r"`(\w+)`", (REPOSITORY / "docs" / "tools.md").read_text("utf-8")))
    for tool in catalog.TOOLS:
        assert {tool["name"], *tool["inputSchema"]["properties"]} <= shown


def test_the_pages_that_the_source_names_exist():
    source = "\n".join(path.read_text("utf-8") for path in (REPOSITORY / "memory_server").rglob("*.py"))
    # docs/agents.md is an example of a user's file.
    named = set(re.findall(r"docs/[\w-]+\.md", source)) - {"docs/agents.md"}
    assert named and [page for page in named if not (REPOSITORY / page).exists()] == []


def test_the_manuals_links_lead_somewhere():
    for page in (REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *(REPOSITORY / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text("utf-8").lower(), (
                page.name,
                anchor,
            )


def test_the_python_example_runs(box):
    example = re.search(
        r"```python\n(.*?)```", (REPOSITORY / "docs" / "python.md").read_text("utf-8"), re.DOTALL
    )[1]
    done = subprocess.run(
        [sys.executable, "-c", example], cwd=box.project, env=box.env, capture_output=True, text=True
    )
    assert "PostgreSQL" in done.stdout, done.stderr


@pytest.mark.parametrize("command", ["--help", "list"])
def test_a_command_imports_no_server_or_model_that_it_does_not_use(box, command):
    report = box.run(command, env=box.env | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.split("|")[-1].strip() for line in report.splitlines()}
    assert "memory_server.cli.main" in imported
    assert not imported & {"alembic", "mcp", "onnxruntime", "uvicorn"}


def test_the_apis_annotations_resolve():
    from memory_server import Memories

    assert typing.get_type_hints(Memories.check)["return"].__name__ == "Checked"
    assert all(typing.get_type_hints(method) for name, method in vars(Memories).items() if name[0] != "_")
