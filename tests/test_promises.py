"""What programs and stores made with a release rely on. See docs/development.md."""

import gzip
import inspect
import json
import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
import typer
from harness import REPOSITORY
from test_audit import write_transcript

import memory_server
from memory_server.cli.main import cli
from memory_server.mcp import catalog
from memory_server.settings import Settings
from memory_server.web import activity_pages, memory_pages

FIXTURES = Path(__file__).with_name("fixtures")
COMMANDS = typer.main.get_command(cli).commands


def json_fields(box):
    key = box.add("Never squash commits.", "-k", "constraint")
    write_transcript(box)
    box.hook("UserPromptSubmit", prompt="Hello")
    lines = [
        ["remember", "Always squash commits."],
        ["recall", "squash", "--explain"],
        ["show", key],
        ["edit", key, "--why", "w"],
    ]
    lines += [
        ["handoff", "Goal"],
        ["check", "plan"],
        ["import", box.write("a.jsonl", '{"text": "a"}')],
        ["share", key],
    ]
    bare = "list stats briefing upkeep review history undo reindex backup doctor audit conversations export"
    lines += [[name] for name in bare.split()]
    lines += [[name, "cursor"] for name in ("install", "uninstall")] + [
        ["forget", key],
        ["restore", key],
        ["purge", key, "-y"],
    ]

    def paths(value, prefix):
        for item in value if isinstance(value, list) else [value]:
            for name, inner in item.items() if isinstance(item, dict) else ():
                yield f"{prefix}.{name}"
                # Memories inside are listed once, under `list`; the other two have data as keys.
                if name not in ("memories", "rules", "pointers", "records", "handoff", "changes", "actions"):
                    yield from paths(inner, f"{prefix}.{name}")

    return {f"json {path}" for line in lines for path in paths(box.json(*line), line[0])}


def surface(box):
    found = json_fields(box) | {f"setting {field.name}" for field in fields(Settings)}
    found |= {f"route {route}" for route in (*memory_pages.ROUTES, *activity_pages.ROUTES)}
    found |= {f"prompt {name}" for name in catalog.PROMPTS} | {f"resource {catalog.BRIEFING_URI}"}
    for tool in catalog.TOOLS:
        found.add(f"tool {tool['name']} requires {tool['inputSchema'].get('required', [])}")
        for name, schema in tool["inputSchema"]["properties"].items():
            found |= {
                f"tool {tool['name']} {name}: {schema['type']} {value}".strip()
                for value in schema.get("enum", [schema.get("default", "")])
            }
    for name, command in COMMANDS.items():
        found |= {
            f"command {name} {flag}"
            for option in command.params
            for flag in option.opts + option.secondary_opts
        }
        found.add(f"command {name} requires {[option.name for option in command.params if option.required]}")
    for name, member in [
        *vars(memory_server.Memories).items(),
        ("open_memories", memory_server.open_memories),
    ]:
        if not name.startswith("_"):
            for place, parameter in enumerate(inspect.signature(member).parameters.values()):
                where = (
                    place
                    if parameter.kind == parameter.POSITIONAL_OR_KEYWORD
                    else parameter.kind.name.lower()
                )
                found.add(f"python {name} {parameter.name} {where}")
    return found | {f"python {name}" for name in memory_server.__all__}


def test_the_public_surface_only_grows(box):
    path, now = FIXTURES / "surface.txt", surface(box)
    recorded = set(path.read_text().splitlines())
    assert recorded - now == set(), "a program written against a release would break"
    if os.environ.get("RECORD_SURFACE"):
        path.write_text("\n".join(sorted(now)) + "\n")
    else:
        assert now - recorded == set(), "record additions with RECORD_SURFACE=1"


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


def test_the_docs_name_every_command_setting_and_tool_and_their_links_lead_somewhere():
    docs = REPOSITORY / "docs"
    for page, names in (
        ("commands", COMMANDS),
        ("settings", [f.name for f in fields(Settings)]),
        ("clients", [t["name"] for t in catalog.TOOLS]),
    ):
        assert [
            name for name in names if not re.search(rf"`{name}\b", (docs / f"{page}.md").read_text("utf-8"))
        ] == []
    for page in (REPOSITORY / "README.md", *docs.glob("*.md")):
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


@pytest.mark.parametrize(
    ("command", "heavy"),
    [("--help", {"sqlalchemy", "pydantic", "rich"}), ("list", {"alembic", "mcp", "numpy"})],
)
def test_quick_commands_import_nothing_heavy(box, command, heavy):
    report = box.run(command, env=box.env | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "typer" in report and not heavy & {line.split("|")[-1].strip() for line in report.splitlines()}
