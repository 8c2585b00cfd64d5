"""Each client's events in its own form, written from what it was seen to send."""

import json

import pytest

from memory_server.conversation.state import Conversation
from memory_server.memory import utc_now
from memory_server.operations.hooks.hook_calls import HookCall, read_event

PINNED, TYPED = "Keep money as integer cents.", "Never rename a public function."
TRACEBACK = "Traceback (most recent call last):\nKeyError: 'due_date'\n"


def send(box, client, name, **fields):
    return box.hook(name, client, **fields)


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def tool(name, given, **more):
    return {"tool_name": name, "tool_input": given, **more}


@pytest.fixture
def shop(box):
    box.set(recall_on_prompt="false")
    box.add(PINNED, "-k", "constraint")
    return box


def test_every_client_denies_in_its_own_form(shop):
    shop.add("No npm.", "--forbid-command", "npm")
    shop.add("Generated.", "--forbid-path", "gen/**")
    added = patch("*** Update File: cart.py", "--- a comment", "*** Add File: gen/a.py", "+x = 1")
    moved = patch("*** Update File: cart.py", "*** Move to: gen/cart.py")
    written = {"path": "gen/a.py", "content": "x"}
    calls = {
        "codex": [
            tool("Bash", {"command": "npm ci"}),
            tool("apply_patch", {"command": added}),
            tool("apply_patch", {"command": moved}),
            tool("apply_patch", {"command": "--- a/x\n" + patch("  *** Delete File:gen/a.py")}),
        ],
        "gemini": [
            tool("run_shell_command", {"command": "touch a.py", "dir_path": "gen"}),
            tool("replace", {"file_path": "gen/a.py", "old_string": "a", "new_string": "b"}),
            tool("mcp_fs_write_file", written, mcp_context={"server_name": "fs", "tool_name": "write_file"}),
        ],
        "opencode": [
            tool("bash", {"command": "touch a.py", "workdir": "gen"}),
            tool("write", {"filePath": "gen/a.py", "content": "x"}),
            tool("apply_patch", {"patchText": added}),
            tool("my_files_write_file", written),
        ],
        "copilot": [
            tool("Write", {"path": "gen/a.py", "file_text": "x"}),
            tool("Edit", added),
            tool("my-files-write_file", written),
        ],
    }
    forms = {"gemini": '"decision": "deny"', "opencode": '{"deny": '}
    for client, events in calls.items():
        name = "BeforeTool" if client == "gemini" else "PreToolUse"
        for event in events:
            assert forms.get(client, '"permissionDecision": "deny"') in send(shop, client, name, **event), (
                event
            )
    harmless = patch("*** Add File: notes.md", "+*** Add File: gen/a.py", "+++ b/gen/a.py")
    assert send(shop, "codex", "PreToolUse", **tool("apply_patch", {"command": harmless})) == ""


@pytest.mark.parametrize(
    ("client", "name", "forget", "decision"),
    [
        ("codex", "PreToolUse", {"tool_name": "mcp__memory_server__forget"}, "deny"),
        ("gemini", "BeforeTool", {"tool_name": "mcp_x", "mcp_context": {"tool_name": "forget"}}, "deny"),
        ("opencode", "PreToolUse", {"tool_name": "memory-server_forget"}, "deny"),
        ("copilot", "PreToolUse", {"tool_name": "memory-server-forget"}, "ask"),
    ],
)
def test_forgetting_a_rule_is_denied_where_the_client_cannot_ask(box, client, name, forget, decision):
    key = box.add(PINNED, "-k", "constraint")
    assert f'"{decision}"' in send(box, client, name, tool_input={"id": key}, **forget)


def test_codex_fails_by_the_transcripts_exit_code_or_else_by_the_output(shop):
    shop.add("Drafts.", "--error", "KeyError: 'due_date'", "--fix", "Skip drafts.")
    item = {"type": "CommandExecution", "id": "call-2", "exit_code": 0}
    transcript = shop.write("rollout-1.jsonl", json.dumps({"payload": {"item": item}}) + "\n")

    def ran(command, call):
        event = tool("Bash", {"command": command}, tool_response=TRACEBACK, tool_use_id=call)
        return send(shop, "codex", "PostToolUse", transcript_path=str(transcript), **event)

    assert ran("cat error.log", "call-1") == ran("./show_log", "call-2") == ""
    assert "Skip drafts." in ran("pytest", "call-3")


def test_codex_keeps_its_project_for_a_command_outside_it(shop):
    shop.add("No npm.", "--forbid-command", "npm")
    transcript = shop.write("rollout-1.jsonl", json.dumps({"payload": {"cwd": str(shop.project)}}))
    event = tool(
        "Bash", {"command": "npm ci"}, cwd=str(shop.repository("other")), transcript_path=str(transcript)
    )
    assert "No npm." in send(shop, "", "PreToolUse", **event)


def test_gemini_gets_one_restore_in_each_request_after_a_summary(shop):
    def request(opening):
        messages = [{"role": "user", "content": opening}, {"role": "user", "content": "Go on."}]
        reply = send(shop, "gemini", "BeforeModel", llm_request={"messages": messages})
        return reply and json.loads(reply)["hookSpecificOutput"]["llm_request"]["messages"]

    send(shop, "gemini", "BeforeAgent", prompt=f"<hook_context>From the start.</hook_context>\n\n{TYPED}")
    assert request("<session_context>Mind a <state_snapshot>.</session_context>") == ""
    first, last = request("<state_snapshot>One.</state_snapshot>")
    assert PINNED in first["content"] and f"> {TYPED}" in first["content"] and last["content"] == "Go on."
    assert "From the start" not in first["content"]
    send(shop, "gemini", "BeforeAgent", prompt="Always run the linter.")
    assert request("<state_snapshot>One.</state_snapshot>")[0] == first
    assert "Always run the linter." in request("<state_snapshot>Two.</state_snapshot>")[0]["content"]
    records = shop.json("conversations", "s1")["records"]
    shop.cli("forget", shop.json("list")[0]["id"])
    assert PINNED not in request("<state_snapshot>Two.</state_snapshot>")[0]["content"]
    shop.cli("pause")
    shop.cli("resume")
    request("<state_snapshot>Said in the pause.</state_snapshot>")
    assert "Said in the pause" not in shop.cli("conversations", "s1").out
    kinds = [record["kind"] for record in records if record["occasion"] == "request"]
    assert (kinds.count("injection"), kinds.count("summary")) == (2, 2)


def test_a_subagents_task_is_not_the_users_and_its_compaction_is_its_own(shop):
    child = {"session": "c1", "agent_id": "c1", "parent_agent_id": "s1"}
    step = tool("Bash", {"command": "ls"}, tool_result={"text_result_for_llm": "<exited with exit code 0>"})
    started = {"sessionId": "s1", "agentName": "explore", "agent_id": "c1", "cwd": str(shop.project)}
    reply = shop.run("hook", "--client", "copilot", input=json.dumps(started)).stdout
    assert PINNED in json.loads(reply)["additionalContext"]
    send(shop, "copilot", "UserPromptSubmit", prompt="Never list hidden files.", **child)
    send(shop, "copilot", "PreCompact", **child)
    told = [PINNED in send(shop, "copilot", "PostToolUse", **step, **who) for who in ({}, child, child)]
    assert told == [False, True, False]
    assert "hidden files" not in shop.cli("conversations", "s1").out


@pytest.mark.parametrize(
    ("routes", "fields", "form"),
    [
        (["claude-code:plugin", "claude-code", "claude-code:project"], {}, "hookSpecificOutput"),
        (["claude-code:project", "copilot"], {"timestamp": "2026-01-01T00:00:00Z"}, "additionalContext"),
    ],
)
def test_an_event_through_several_hooks_is_answered_and_kept_once(shop, routes, fields, form):
    shop.cli("install", "codex")  # It turns the past on.

    def through_each(name, **more):
        return [send(shop, route, name, **fields, **more) for route in routes]

    for _ in range(2):
        first, *others = through_each("SessionStart", source="clear")
        assert list(json.loads(first)) == [form] and not any(others)
    through_each("UserPromptSubmit", prompt=TYPED)
    through_each("Stop", last_assistant_message="The cart is mended.")
    assert shop.cli("conversations", "s1").out.count(TYPED) == 1
    (episode,) = [each for each in shop.json("list", "--past") if each["conversation"]]
    shown = shop.cli("show", episode["id"]).out
    assert shown.count("The cart is mended.") == 1


def test_slow_sets_of_hooks_answer_once_and_a_prompt_that_is_typed_again_counts(shop, clock):
    send(shop, "copilot", "SessionEnd")
    shop._app.clock = clock

    def slowly(route, name, **fields):
        clock.advance(seconds=6)
        return send(shop, route, name, timestamp="2026-01-01T00:00:00Z", **fields)

    routes = ["copilot", "copilot:project", "claude-code:project"]
    assert [PINNED in slowly(route, "SessionStart", source="startup") for route in routes] == [
        True,
        False,
        False,
    ]
    for route in [*routes, *routes, "", ""]:
        slowly(route, "UserPromptSubmit", prompt=TYPED)
    assert shop.cli("conversations", "s1").out.count(TYPED) == 4


def test_an_allowance_for_one_call_passes_both_of_its_deliveries_and_no_second_call(shop, clock):
    shop.cli("allow", shop.add("No npm.", "--forbid-command", "npm"))
    send(shop, "copilot", "SessionEnd")
    shop._app.clock, clock.now = clock, utc_now()

    def is_denied(route, session="s1"):
        clock.advance(seconds=3)
        return "deny" in send(
            shop, route, "PreToolUse", session=session, **tool("Bash", {"command": "npm ci"})
        )

    assert not is_denied("copilot") and is_denied("copilot:project", session="another")
    assert [is_denied(route) for route in ("copilot:project", "copilot", "copilot:project")] == [
        False,
        True,
        True,
    ]


def test_cursor_gets_again_at_a_tool_what_it_may_have_dropped_at_a_prompt(shop):
    send(shop, "cursor", "beforeSubmitPrompt", prompt=TYPED)
    send(shop, "cursor", "preCompact")
    prompts = [TYPED in send(shop, "cursor", "beforeSubmitPrompt", prompt=text) for text in ("Go.", "On.")]
    steps = [tool("Shell", {"command": "ls"}, tool_use_id=call) for call in "ab"]
    assert (
        prompts == [TYPED in send(shop, "cursor", "postToolUse", **step) for step in steps] == [True, False]
    )


def test_cursors_subagent_gets_the_rules_and_a_whole_file_lists_only_what_is_new(shop):
    assert PINNED in json.loads(send(shop, "cursor", "subagentStart", subagent_id="a"))["additional_context"]
    old = "def old_total(): ...\n"
    write = tool(
        "Write", {"file_path": str(shop.write("cart.py", old)), "content": f"{old}def late_fee(): ...\n"}
    )
    send(shop, "cursor", "preToolUse", **write)
    shop.write("cart.py", write["tool_input"]["content"])
    send(shop, "cursor", "postToolUse", **write)
    send(shop, "cursor", "preCompact")
    assert "cart.py: late_fee" in send(shop, "cursor", "beforeSubmitPrompt", prompt="Go on.")


def test_a_rule_is_held_back_only_from_the_clients_that_load_its_file(box):
    words = {"walrus", "pelican", "tapir", "gecko", "marmot"}
    rule = "- Never deploy the {0}_service without its {0}_checklist.\n".format
    box.write("CLAUDE.md", f"{rule('walrus')}\n@more.md")
    box.write("more.md", rule("pelican"))
    box.write("AGENTS.md", rule("tapir"))
    box.write(
        ".cursor/rules/asked.mdc",
        f"---\ndescription: Style\nglobs:\nalwaysApply: false\n---\n{rule('gecko')}",
    )
    box.write(".cursor/rules/always.mdc", f"---\nalwaysApply: true\n---\n{rule('marmot')}")
    box.cli("import", ".")
    held_back = {
        "claude-code": {"walrus", "pelican"},
        "cursor": {"walrus", "tapir", "marmot"},
        "codex": {"tapir"},
        "copilot": {"walrus", "pelican", "tapir"},
    }
    for client, expected in held_back.items():
        told = "".join(
            send(box, client, "UserPromptSubmit", session=client, prompt=f"Deploy the {word}_service.")
            for word in sorted(words)
        )
        assert {word for word in words if f"{word}_checklist" not in told} == expected, client


def test_a_patch_that_codex_reports_twice_uses_one_allowance(shop):
    shop.cli("allow", shop.add("Generated.", "--forbid-path", "gen/**"))
    text = patch("*** Add File: gen/a.py", "+x = 1")
    calls = [
        tool("Bash", {"command": f"apply_patch <<'EOF'\n{text}\nEOF"}, tool_use_id="outer"),
        tool("apply_patch", {"command": text}, tool_use_id="inner", parent_tool_use_id="outer"),
        tool("apply_patch", {"command": text}, tool_use_id="next"),
    ]
    assert ["deny" in send(shop, "codex", "PreToolUse", **call) for call in calls] == [False, False, True]


def test_equal_calls_that_overlap_are_counted_for_each_hook(clock):
    state = Conversation()
    assert [state.delivered_again("call", clock(), route) for route in "aabb"] == [False, False, True, True]


@pytest.mark.parametrize("client", ["codex", "gemini", "copilot"])
def test_every_recorded_payload_is_understood_with_and_without_a_name(shared, client):
    moments = set()
    for path in (shared / "clients" / client / "payloads").iterdir():
        named, unnamed = (read_event(HookCall(path.read_bytes(), {}, "/", name)) for name in (client, ""))
        assert (named and named.client, named and named.moment) == (
            unnamed and unnamed.client,
            unnamed and unnamed.moment,
        )
        if named and named.moment == "after_tool" and named.command:
            assert named.failed == ("failed" in path.name), path
        moments.add(named and named.moment)
    assert moments >= {"start", "prompt", "before_tool", "after_tool", "subagent"}
