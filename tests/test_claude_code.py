import json
import os
import re
import subprocess

import pytest
from support.claude_code import ASKS, SUMMARY, environment, session
from support.harness import MEMSERVER, REPOSITORY

from memory_server.system.files import private_folder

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


@pytest.mark.parametrize("batch_event", [True, False])
def test_answers_and_rejections_survive_compaction_and_forks(client, batch_event):
    client.run("install", "claude-code")
    if not batch_event:
        path = client.user_home / "config" / "settings.json"
        settings = json.loads(path.read_text())
        del settings["hooks"]["PostToolBatch"]
        path.write_text(json.dumps(settings))
    options = [{"label": name, "description": name} for name in ("Redis", "SQS")]
    asked = {"questions": [{"question": "Which queue?", "header": "Queue", "options": options}]}
    answer, reason = "Neither, use a table.", "Notes belong in the wiki."
    with session(client, *ASKS) as turn:
        turn(
            TYPED,
            bash("echo tool-output"),
            {"tool": "AskUserQuestion", "input": asked},
            {"tool": "Write", "input": {"file_path": str(client.project / "notes.md"), "content": "x"}},
            replies=[
                {"behavior": "allow", "updatedInput": asked | {"answers": {"Which queue?": answer}}},
                {"behavior": "deny", "message": reason},
            ],
        )
        turn("/compact")
    parent = turn.session_id
    with session(client, "--resume", parent, "--fork-session") as turn:
        turn("Try another way.")
        turn("/compact")
        (request,) = turn("What next?")
    assert turn.session_id != parent
    for conversation, more in ((parent, []), (turn.session_id, ["Try another way.", "What next?"])):
        records = client.json("conversations", conversation)["records"]
        assert [r["text"] for r in records if r["speaker"] == "user"] == [TYPED, answer, reason, *more]
    assert all(f"> {text}" in request for text in (TYPED, answer, reason))
    assert "(The agent asked: Which queue?)" in request


@pytest.mark.parametrize("options", [[], ["--no-past"]])
def test_a_choice_from_one_conversation_is_in_the_first_request_of_a_later_one(client, options):
    client.run("install", "claude-code", *options)
    client.env["CLAUDE_CODE_ENTRYPOINT"] = "sdk-ts"  # As an editor does, in which a person types.
    offered = "Options: 1. Round the invoice total once. 2. Round each invoice line half to even."
    with session(client) as turn:
        turn("Invoice totals are a cent off. What can we do?", {"text": offered})
        turn("go with 2", bash("echo tool-output"), {"text": "Each line is rounded half to even now."})
    with session(client) as turn:
        turn("Hello.")
        turn("Paint the footer of the landing page green.", {"text": "It is green."})
    entry = client.env.pop("CLAUDE_CODE_ENTRYPOINT")
    with session(client) as turn:
        turn("Write a commit message for the staged changes.", {"text": "Tidy the build scripts"})
    client.env["CLAUDE_CODE_ENTRYPOINT"] = entry
    with session(client) as turn:
        first = turn("A customer says that the total of her invoice is rounded wrongly.")[0]
    assert [text in first for text in (offered, "user> go with 2", "agent> It is green.")] == [
        not options
    ] * 3
    assert "tool-output" not in first and "Tidy the build" not in first
    if not options:
        assert client.json("learn")["turns"] == 1  # Only its transcript shows who typed the last prompt.


@pytest.mark.parametrize("mode", ["manual", "acceptEdits", "auto"])
def test_the_user_sees_a_denial_and_overrules_it(client, mode):
    key = client.add("No touching.", "--forbid-command", "touch")
    client.run("install", "claude-code")
    with session(client, *ASKS, mode=mode) as turn:
        assert "No touching." in turn("Work.", bash("touch one"), bash("touch one"))[-1]
        assert len(turn.messages) == 2 and f"memserver allow {key}" in turn.messages[0] and not turn.questions
        turn("Why not?", bash("touch one"), replies=[{"behavior": "deny", "message": "Leave it."}])
        assert not (client.project / "one").exists()
        approval = {"behavior": "allow", "updatedInput": {"command": "touch one"}}
        turn("Just this once, I am fine with it.", bash("touch one"), bash("touch two"), replies=[approval])
        assert ["No touching." in question for question in turn.questions] == [True, True]

        turn("Go on.", bash(f"memserver allow {key}"), replies=[{"behavior": "deny", "message": "No."}])
        assert "let calls through a guard" in turn.questions[-1]
        client.run("allow", key)
        turn("Go on.", bash("touch three"))
        client.run("forget", key)
        turn("Go on.")
        assert "No longer guarded here: `touch`" in turn.messages[-1]
    assert [name for name in ("one", "two", "three") if (client.project / name).exists()] == ["one", "three"]


@pytest.mark.parametrize(("options", "mode"), [((), "manual"), (ASKS, "dontAsk")])
def test_where_nobody_is_asked_the_call_does_not_run(client, options, mode):
    client.add("Ask before touching.", "--forbid-command", "touch", "--ask")
    client.run("install", "claude-code")
    with session(client, *options, mode=mode) as turn:
        before, after = turn("Work.", bash("touch one"))
    assert after.count("Ask before touching.") > before.count("Ask before touching.")
    assert not turn.questions and not (client.project / "one").exists()


def test_the_plugin_works_alone_and_answers_once_beside_an_install(client):
    # The plugin carries no variables, so it uses the usual store.
    client.home = client.home.rename(private_folder(client.user_home / ".local/share") / "memory-server")
    client.set(home=client.home)
    client.env["PATH"] = os.pathsep.join([os.path.dirname(MEMSERVER[0]), client.env["PATH"]])

    def plugin(*arguments):
        command, env = ["claude", "plugin", *arguments], environment(client)
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    # It exits with 0 even for a malformed hook, and then says that it passed with warnings.
    assert all(plugin("validate", each).endswith("passed\n") for each in (REPOSITORY, REPOSITORY / "plugin"))
    plugin("marketplace", "add", REPOSITORY)
    plugin("install", "memory-server@memory-server")
    assert "6 tools, and the hook answers" in client.cli("doctor").out
    for prefix in ("mcp__plugin_memory-server_memory-server__", "mcp__memory-server__"):
        with session(client) as turn:
            turn("Start.", bash("sleep 4"))  # The first request does not wait for a server.
            (request,) = turn("/memory-server:handoff")
            assert request.count(PINNED) == 1 and "safe to clear the conversation" in request
            assert set(re.findall(r"mcp__[\w-]+__(?=recall)", request)) == {prefix}
            if "plugin" in prefix:
                assert "nothing to read" in turn("/memory-server:learn")[0]
                assert "review" in turn("/memory-server:review")[0].rpartition("/memory-server:review")[2]
        client.run("install", "claude-code")
