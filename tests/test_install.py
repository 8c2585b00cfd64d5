import json
import os
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.harness import REPOSITORY, connect

from memory_server.clients import jsonc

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


@pytest.mark.parametrize("client", ["claude-code", "cursor"])
@pytest.mark.parametrize("scope", ["user", "project"])
def test_install_is_safe_to_repeat_and_to_undo(box, client, scope):
    planned = box.json("install", client, "--scope", scope, "--dry-run")["changed"]
    assert planned and not any(map(os.path.exists, planned))
    assert box.json("install", client, "--scope", scope)["changed"] == planned
    assert box.json("install", client, "--scope", scope)["changed"] == []
    assert any(
        check["subject"] == client and check["level"] == "ok" for check in box.json("doctor")["checks"]
    )
    box.cli("uninstall", client, "--scope", scope)
    assert "memserver" not in "".join(open(path).read() for path in planned if os.path.exists(path))  # noqa: SIM115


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
