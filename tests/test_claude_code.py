import json
import subprocess

import pytest
from claude_code import SUMMARY, environment, session

pytestmark = pytest.mark.full
PINNED = "Keep money as integer cents, except in the CSV export."
TYPED = "Never edit anything under migrations/ unless I name the file."


def bash(command, **more):
    return {"tool": "Bash", "input": {"command": command}, **more}


@pytest.fixture
def client(box):
    box.env["CLAUDE_CONFIG_DIR"] = str(box.user_home / "config")
    box.add(PINNED, "-k", "constraint")
    return box


def test_it_lists_the_server_as_connected(client):
    # Claude Code checks servers only in a folder that the user has said to trust.
    (client.user_home / "config").mkdir()
    trusted = {"projects": {str(client.project): {"hasTrustDialogAccepted": True}}}
    (client.user_home / "config" / ".claude.json").write_text(json.dumps(trusted))
    client.run("install", "claude-code")
    listed = subprocess.run(
        ["claude", "mcp", "list"], env=environment(client), cwd=client.project, capture_output=True, text=True
    )
    assert "memory-server" in listed.stdout and "Connected" in listed.stdout


@pytest.mark.parametrize("installed", [True, False])
def test_rules_survive_three_compactions_only_with_the_product(client, installed):
    if installed:
        client.run("install", "claude-code")
    with session(client) as turn:
        turn(f"Fix the cart. {TYPED}")
        after = []
        for _ in range(2):
            turn("Go on.")
            turn("/compact")
            after += turn("What next?")
        after.append(turn("Run it.", bash("echo one", tokens=95_000))[-1])
        assert len(turn.summary_requests) == 3
        assert all(("keep these word for word" in request) == installed for request in turn.summary_requests)
    for request in after:
        assert SUMMARY in request
        assert (PINNED in request, TYPED in request) == (installed, installed)


def test_subagents_guards_and_known_errors(client):
    client.add("No touching.", "--forbid-command", "touch", "--no-pinned")
    client.add(
        "The cart test needs its fixtures.",
        "--error",
        "No module named 'cart_fixtures'",
        "--fix",
        "Run make fixtures.",
    )
    client.run("install", "claude-code")
    with session(client) as turn:
        denied = turn("Work.", bash("cd . && touch forbidden"), bash("mkdir harmless"))
        assert "No touching." in denied[1]
        assert not (client.project / "forbidden").exists() and (client.project / "harmless").exists()

        before, after = turn("Go.", bash("python3 -c 'import cart_fixtures'"))
        assert "Run make fixtures." in after and "Run make fixtures." not in before

        task = {"description": "Look", "prompt": "Count the files.", "subagent_type": "general-purpose"}
        requests = turn("Delegate.", {"tool": "Agent", "input": task | {"run_in_background": False}})
        (subagent,) = [request for request in requests if "Delegate." not in request]
        assert "Count the files." in subagent and PINNED in subagent
