import json
import os
import shutil
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.harness import MEMSERVER, REPOSITORY, connect

from memory_server.clients import jsonc, registry
from memory_server.clients.launcher import OUR_HOOK, Launcher

COMMENTED = """\
// my servers
{
    "mcpServers": {
        "other": {"command": "x", "args": ["//not a comment"]} // keep me
    }, /* and me */
}
"""
VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"/\\,]', max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
)


@given(VALUES, VALUES, st.sampled_from([None, 2]), st.sampled_from(["", " // note"]))
def test_a_patch_gives_the_wanted_value(old, new, indent, comment):
    text = "".join(f"{line}{comment}\n" for line in json.dumps({"k": old}, indent=indent).splitlines())
    assert jsonc.loads(jsonc.patch(text, {"k": new})) == {"k": new}


@pytest.fixture
def every_client(box):
    """A home in which each client has run."""
    for folder in (".claude", ".cursor", ".codex", ".gemini/antigravity-cli", ".config/opencode", ".copilot"):
        (box.user_home / folder).mkdir(parents=True)
    (box.user_home / ".gemini/settings.json").write_text("{}")
    return box


def levels(box, **options):
    return {check["subject"]: check for check in box.json("doctor", **options)["checks"]}


@pytest.mark.parametrize("scope", ["user", "project"])
def test_install_finds_every_client_and_is_safe_to_repeat_and_to_undo(every_client, scope):
    box, names = every_client, [client.name for client in registry.CLIENTS]
    planned = set(box.json("install", "--scope", scope, "--dry-run")["changed"])
    assert planned and not any(os.path.exists(path) and Path(path).read_text() != "{}" for path in planned)
    done = box.json("install", "--scope", scope)
    assert (set(done["changed"]), done["clients"]) == (planned, names)
    assert box.json("install", "--scope", scope)["changed"] == []
    box.cli("uninstall", "--scope", scope)
    assert "memserver" not in "".join(Path(path).read_text() for path in planned if os.path.exists(path))


@pytest.mark.full
@pytest.mark.parametrize("options", [[], ["--scope", "project"], ["--scope", "project", "--portable"]])
def test_doctor_starts_each_clients_server_and_hook(every_client, options):
    every_client.env["PATH"] = os.pathsep.join([os.path.dirname(MEMSERVER[0]), os.defpath])
    every_client.cli("install", *options)
    checks = levels(every_client)
    for name in (client.name for client in registry.CLIENTS):
        hooks = "it is set up without hooks" if name == "antigravity" else "the hook answers"
        assert f"6 tools, and {hooks}" in checks[name]["message"]


def test_install_takes_only_the_clients_that_are_there_and_names_the_trust_step(box):
    box.env["PATH"] = os.path.dirname(shutil.which("git"))
    assert "No client was found" in box.cli("install", fails=True).err
    (box.user_home / ".codex").mkdir()
    (box.user_home / ".gemini").mkdir()
    (box.user_home / ".gemini/settings.json").write_text("{oops")
    said = box.cli("install", fails=True)
    assert "trust the new hooks" in said.err and "settings.json, line 1" in said.err
    assert sorted(path.name for path in box.user_home.glob(".c*/*")) == ["config.toml", "hooks.json"]


@pytest.mark.parametrize(
    "original",
    [
        '# Mine\nmodel = "o9" # fast\n\n[mcp_servers.other]\ncommand = "x"\n\n# Looks\n[tui]\ntheme = "dark"\n',
        'model = "o9"\r\n\r\n[tui]\r\ntheme = "dark"\r\n',
        '[mcp_servers.a]\ncommand = "x"\n\n[tui]\n\n[mcp_servers.b]\ncommand = "y"\n',
        'mcp_servers = { other = { command = "x" } }\n',
        'mcp_servers.other.command = "x"\nmodel = "o9"\n',
    ],
)
def test_a_toml_file_keeps_its_comments_and_its_other_tables(box, original):
    path = box.write(".codex/config.toml", original)
    box.cli("install", "codex", "--scope", "project")
    assert tomllib.loads(path.read_text())["mcp_servers"]["memory-server"]["args"] == ["serve"]
    path.write_bytes(path.read_bytes() + b"# Later" + original.encode()[-2:].lstrip(b'"}'))
    box.cli("uninstall", "codex", "--scope", "project")
    assert tomllib.loads(path.read_text()) == tomllib.loads(original)
    assert path.read_text().split() == [*original.split(), "#", "Later"]


def test_a_projects_files_are_portable_or_said_not_to_be(box):
    box.write(".gitignore", ".claude/\n")
    assert (
        "is now in .mcp.json. Keep that out of git"
        in box.cli("install", "claude-code", "--scope", "project").err
    )
    path = box.project / ".mcp.json"
    assert "out of git" not in box.cli("install", "claude-code", "--scope", "project", "--portable").err
    assert str(box.folder) not in path.read_text() and sys.prefix not in path.read_text()


def test_a_server_entry_stays_while_another_client_uses_it(box):
    for command, client in (("install", "claude-code"), ("install", "copilot"), ("uninstall", "copilot")):
        box.cli(command, client, "--scope", "project")
    assert "memory-server" in (box.project / ".mcp.json").read_text()
    assert list(box.project.glob(".github/hooks/*")) == []


def test_install_waits_for_claude_codes_lock_and_keeps_what_it_wrote(box):
    lock, path = box.user_home / ".claude.json.lock", box.user_home / ".claude.json"
    lock.mkdir()

    def finish_writing():
        path.write_text('{"written": "meanwhile"}')
        lock.rmdir()

    threading.Timer(1, finish_writing).start()
    box.cli("install", "claude-code")
    assert set(json.loads(path.read_text())) == {"written", "mcpServers"} and not lock.exists()
    lock.mkdir()
    os.utime(lock, (0, 0))
    assert box.json("uninstall", "claude-code")["changed"]


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for a broken program is a shell script")
def test_doctor_tries_the_entries_but_runs_nothing_that_a_repository_names(box):
    broken = box.write("bin/memserver", f"#!/bin/sh\ntouch {box.folder}/ran\necho No module named mcp >&2\n")
    broken.chmod(0o755)
    box.write(".mcp.json", json.dumps({"mcpServers": {"memory-server": {"command": str(broken)}}}))
    assert "were not run" in levels(box)["claude-code"]["message"] and not (box.folder / "ran").exists()
    box.cli("install", "gemini")
    path = box.user_home / ".gemini/settings.json"
    sound, program = path.read_text(), json.loads(path.read_text())["mcpServers"]["memory-server"]["command"]
    for ending, part in (('"', "server lists no tools"), (" hook", "hook gave no answer")):
        path.write_text(sound.replace(program + ending, f"{broken}{ending}"))
        assert f"the {part} (No module named mcp)" in levels(box, fails=True)["gemini"]["message"]


def test_a_windows_path_with_a_space_does_not_open_with_a_quote(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    command = Launcher([r"C:\Users\Jo Smith\bin\memserver.EXE", "hook"]).command
    assert command == 'C:/Users/"Jo Smith"/bin/memserver.EXE hook' and OUR_HOOK.search(command)


@pytest.mark.full
def test_the_installed_entry_starts_a_server_on_the_same_store(box):
    box.cli("install", "claude-code")
    entry = json.loads((box.user_home / ".claude.json").read_text())["mcpServers"]["memory-server"]
    assert os.path.isabs(entry["command"])
    env = {name: value for name, value in box.env.items() if not name.startswith("MEMORY")} | entry["env"]
    with connect([entry["command"], *entry["args"]], env, box.project) as agent:
        agent.remember("Reached.")
    assert box.texts() == ["Reached."]


@pytest.mark.skipif(os.name == "nt", reason="symlinks need a privilege on Windows")
def test_comments_other_servers_and_symlinks_are_kept(box):
    real, link = box.write("dotfiles/mcp.json", COMMENTED), box.user_home / ".cursor" / "mcp.json"
    link.parent.mkdir()
    link.symlink_to(real)
    (backup,) = box.json("install", "cursor")["backups"]
    assert link.is_symlink() and set(jsonc.loads(real.read_text())["mcpServers"]) == {
        "other",
        "memory-server",
    }
    assert link.with_name(os.path.basename(backup)).read_text() == COMMENTED
    box.cli("uninstall", "cursor")
    assert real.read_text() == COMMENTED


def test_other_hooks_are_kept(box):
    theirs = {
        "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}]}
    }
    path = box.write(".claude/settings.local.json", json.dumps(theirs))
    box.cli("install", "claude-code", "--scope", "project")
    assert len(json.loads(path.read_text())["hooks"]["PreToolUse"]) == 2
    box.cli("uninstall", "claude-code", "--scope", "project")
    assert json.loads(path.read_text()) == theirs


def test_an_invalid_file_stops_every_change(box):
    path = box.write(".cursor/hooks.json", '{\n"hooks": oops')
    assert "hooks.json, line 2" in box.cli("install", "cursor", "--scope", "project", fails=True).err
    assert os.listdir(path.parent) == ["hooks.json"] and path.read_text() == '{\n"hooks": oops'


def test_a_number_that_json_lacks_is_refused(box):
    box.write(".gemini/settings.json", '{"n": NaN}')
    assert "NaN is not" in box.cli("install", "gemini", "--scope", "project", fails=True).err


def test_every_shipped_configuration_parses():
    parsers = {".json": json.loads, ".toml": tomllib.loads}
    for path in (REPOSITORY / "client_configs").iterdir():
        assert path.suffix not in parsers or "memserver" in str(parsers[path.suffix](path.read_text()))


@pytest.mark.full
def test_the_official_inspector_can_call_a_tool(box):
    box.add("Staging needs the VPN.")
    box.cli("install", "claude-code")
    command = [
        "mcp-inspector",
        "--cli",
        "--config",
        box.user_home / ".claude.json",
        "--server",
        "memory-server",
    ]
    command += ["--method", "tools/call", "--tool-name", "recall", "--tool-arg", "query=staging"]
    done = subprocess.run(command, env=box.env, cwd=box.project, capture_output=True, text=True, timeout=120)
    assert "Staging needs the VPN." in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be"), ("", "cp1252")],
)
def test_a_config_keeps_its_bytes_however_it_was_saved(box, mark, encoding):
    original = (mark + COMMENTED.replace("my servers", "café")).encode(encoding)
    path = box.write(".cursor/mcp.json", original)
    box.cli("install", "cursor", "--scope", "project")
    assert "memory-server" in path.read_text(encoding)
    box.cli("uninstall", "cursor", "--scope", "project")
    assert path.read_bytes() == original


@pytest.mark.full
def test_doctor_names_a_setting_that_turns_the_hooks_off(box):
    (box.user_home / ".codex").mkdir()
    (box.user_home / ".codex/config.toml").write_text("[features]\nhooks = false\n")
    box.cli("install", "codex", "--scope", "project")
    assert "sets features.hooks to false" in levels(box)["codex"]["message"]
    assert "still installed in codex (project scope)" in box.cli("uninstall").err
