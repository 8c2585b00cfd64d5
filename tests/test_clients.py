import json
import re
import subprocess
import tomllib
from contextlib import nullcontext
from pathlib import Path

import pytest
from support.harness import REPOSITORY

from memory_server import __version__
from memory_server.clients import registry
from memory_server.clients.launcher import Launcher
from memory_server.clients.payload import Vocabulary, read_common
from memory_server.clients.protocol import Abilities, Client, RuleFiles, SettingsFiles
from memory_server.mcp.catalog import PROMPTS

each_client = pytest.mark.parametrize("client", registry.CLIENTS, ids=lambda client: client.name)
each_with_settings = pytest.mark.parametrize("client", registry.CLIENTS[:4], ids=lambda client: client.name)
NPM = {"tool_name": "Bash", "tool_input": {"command": "npm ci"}}


def hook_commands(path):
    return [json.loads(text) for text in re.findall(r'"command": ("(?:[^"\\]|\\.)*")', path.read_text())]


def run_hook(box, arguments, name, **fields):
    return box.run("hook", *arguments, input=json.dumps(box.event(name, **fields))).stdout


@each_client
def test_the_shipped_entries_are_those_that_install_writes(box, client):
    box.cli("install", client.name, "--portable")
    files = client.settings_files(None)
    written = [
        box.user_home / path.relative_to(Path.home())
        for path in {files.mcp, files.hooks, files.rule} - {None}
    ]
    shipped = (REPOSITORY / "client_configs").glob(f"{client.name}.*")
    parsers = {".json": json.loads, ".toml": tomllib.loads}

    def contents(paths):
        # Cursor's example is for a project, where the workspace is sure.
        texts = ((path.suffix, path.read_text().replace("--project", "--workspace")) for path in paths)
        return sorted(json.dumps(parsers.get(suffix, str)(text), sort_keys=True) for suffix, text in texts)

    assert contents(written) == contents(shipped)


def test_the_plugin_has_this_version_and_every_hook_and_prompt():
    plugin, hook = REPOSITORY / "plugin", Launcher(["memserver", "hook", "--client", "claude-code:plugin"])
    assert json.loads((plugin / "hooks/hooks.json").read_text()) == registry.CLIENTS[0].hook_settings(hook)
    assert json.loads((plugin / ".claude-plugin/plugin.json").read_text())["version"] == __version__
    assert {path.stem for path in (plugin / "commands").iterdir()} == set(PROMPTS)


@pytest.mark.parametrize(("name", "field"), [("claude-code", "hookSpecificOutput"), ("cursor", "permission")])
def test_the_installed_command_names_its_client_and_gets_its_format(box, name, field):
    box.add("No npm.", "--forbid-command", "npm")
    box.cli("install", name, "--scope", "project")
    (command,) = set(hook_commands(registry.client_named(name).settings_files(box.project).hooks))
    assert f" hook --client {name}:project" in command
    event = json.dumps(box.event("PreToolUse", **NPM))
    done = subprocess.run(command, shell=True, input=event, env=box.env, capture_output=True, text=True)
    assert field in json.loads(done.stdout)


@each_with_settings
def test_install_upgrades_a_command_that_names_no_client(box, client):
    box.cli("install", client.name, "--scope", "project")
    path = client.settings_files(box.project).hooks
    current = path.read_text()
    path.write_text(current.replace(f" --client {client.name}:project", ""))
    assert box.json("install", client.name, "--scope", "project")["changed"] == [str(path)]
    assert json.loads(path.read_text()) == json.loads(current)


@each_with_settings
def test_uninstall_removes_both_forms_of_the_command(box, client):
    path = client.settings_files(box.project).hooks
    commands = ["memserver.EXE hook", f"memserver hook --client {client.name}", "lint hook --client x"]
    settings = [client.hook_settings(Launcher(command.split())) for command in commands]
    entries = [next(iter(each["hooks"].values()))[0] for each in settings]
    box.write(path.relative_to(box.project), json.dumps({"hooks": {"any": entries}}))
    box.cli("uninstall", client.name, "--scope", "project")
    assert hook_commands(path) == ["lint hook --client x"]


@pytest.mark.parametrize("with_server", [False, True])
def test_cursor_is_answered_as_cursor_through_any_hook_and_a_denial_counts_once(box, with_server):
    box.add("No npm.", "--forbid-command", "npm")
    with box.serving() if with_server else nullcontext():
        for arguments in ([], ["--client", "claude-code"]):
            reply = run_hook(box, arguments, "preToolUse", cursor_version="3", tool_use_id="a", **NPM)
            assert json.loads(reply)["permission"] == "deny"
        assert run_hook(box, ["--client=cursor"], "Novel") == "{}"
    # A slow machine may take the second delivery for a new event, so these two are made without a process.
    for _ in range(2):
        assert "deny" in box.hook("preToolUse", session="twice", tool_use_id="b", **NPM)
    assert [record["kind"] for record in box.json("conversations", "twice")["records"]] == ["call", "denial"]


def test_a_cut_off_event_of_cursor_gets_json(box):
    assert box.run("hook", input='{"cursor_version": "3", "hook_ev').stdout == "{}"


def test_an_unknown_client_is_logged_and_the_guard_still_holds(box):
    box.add("No npm.", "--forbid-command", "npm")
    assert "deny" in run_hook(box, ["--client", "nope"], "PreToolUse", **NPM)
    assert "'nope' is unknown" in box.cli("doctor").out


class Plain(Client):
    name = title = "plain"
    abilities = Abilities(size_cap=600)
    rule_files = RuleFiles(pattern=r"PLAIN\.md")
    marker_field = "plain_version"

    def settings_files(self, root):
        root = root or Path.home() / "plain"
        return SettingsFiles(mcp=root / "plain-mcp.json", hooks=root / "plain-hooks.json")

    def hook_settings(self, hook):
        return {"hooks": {"Begin": [{"command": hook.command}]}}

    def read_event(self, payload, cwd, project_folder):
        words = Vocabulary(moments={"Begin": "start", "Call": "before_tool"}, mcp_prefixes=("ext:",))
        return read_common(self, words, payload, cwd, project_folder)

    def format_reply(self, event, answer):
        return f"{answer.decision}|{answer.text}".encode()


@pytest.mark.full
def test_a_new_client_takes_one_class_and_one_line(box):
    keys = [
        box.add(f"Service {n} must keep port {n}000 closed to the office network.", "--kind", "constraint")
        for n in range(1, 13)
    ]
    registry.CLIENTS.append(Plain())
    try:
        box.cli("install", "plain", "--scope", "project")
        assert hook_commands(box.project / "plain-hooks.json")[0].endswith("--client plain:project")
        briefing = box.hook("Begin", plain_version=1)
        assert "must keep port" in briefing and len(briefing) < 650 < len(box.hook("SessionStart"))
        forget = {"tool_name": "ext:forget", "tool_input": {"id": keys[0]}}
        assert box.hook("Call", plain_version=1, **forget).startswith("deny|")
    finally:
        registry.CLIENTS.pop()


def test_conversation_code_names_no_client():
    names = re.compile("|".join(client.name.partition("-")[0] for client in registry.CLIENTS), re.IGNORECASE)
    files = list((REPOSITORY / "memory_server" / "conversation").glob("*.py"))
    assert files and [path.name for path in files if names.search(path.read_text("utf-8"))] == []
