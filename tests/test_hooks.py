import json
import os
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support import payloads
from support.conversation import compact, say
from support.harness import ids_in, told

from memory_server.store.sqlite.driver import connect
from memory_server.system.fault_log import recent_faults
from memory_server.text.signature import signature

TRACE = """Exit code 1
{time} starting
Traceback (most recent call last):
  File "/tmp/run-{line}/cart.py", line {line}, in total
KeyError: '{key}' at 0x7f3a{line}bc0"""


def fail(box, key="qty", line=10):
    error = TRACE.format(time=f"2026-01-0{line % 9 + 1}T10:00:{line}Z", line=line, key=key)
    return box.bash("PostToolUseFailure", "pytest", error=error)[1]


def test_the_briefing_has_rules_then_the_handoff_then_pointers(store):
    assert store.told("SessionStart", source="startup") == (None, "")
    store.add("Use tabs, except in YAML.", "-k", "constraint", "--why", "House style.")
    store.add("Orders live in PostgreSQL.", "-k", "decision")
    first = store.json("handoff", "Old goal")["id"]
    store.cli("handoff", "Ship refunds", "--next", "Wire the button, then test")
    for source in ("startup", "clear", "compact"):
        text = store.told("SessionStart", source=source)[1]
        places = [
            text.index(part) for part in ("except in YAML", "House style", "button, then test", "PostgreSQL")
        ]
        assert places == sorted(places) and "Old goal" not in text
    subagent = store.told("SubagentStart", agent_id="a")[1]
    assert "Use tabs" in subagent and "refunds" not in subagent
    assert store.json("show", first)["chain"] and not any(m["last_used_at"] for m in store.json("list"))
    store.git("checkout", "-qb", "other")
    assert "refunds" not in store.cli("briefing").out


@pytest.mark.full
def test_the_briefing_is_a_tool_and_a_resource_and_handoff_a_prompt(box):
    box.add("Use tabs.", "-k", "constraint")
    with box.agent() as agent:
        agent("handoff", goal="Ship refunds", next="Test, then ship")
        assert agent.ask("read_resource", "memory://briefing").contents[0].text == agent("briefing")
        assert "Next: Test, then ship" in agent("briefing", task="refunds")
        assert all(len(agent("briefing", max_tokens=n).encode()) <= 4 * n for n in (20, 30, 60))
        assert "`handoff`" in agent.ask("get_prompt", "handoff").messages[0].content.text


@pytest.mark.full
def test_300_rules_fit_the_cap_and_leave_the_user_a_third(box):
    box.load(
        {
            "text": f"Rule {n} holds in every module of the shop.",
            "kind": "constraint",
            "salience": 1 - n / 500,
        }
        for n in range(300)
    )
    for n in range(60):
        say(box, f"Never rename the table called orders_{n}, because reports read it.")
    start, after = box.told("SessionStart", source="startup")[1], compact(box)
    assert len(start) < 10_000 and len(after) < 10_000
    count = len(ids_in(start))
    assert f"Rule {count - 1} holds in every module of the shop.\n{300 - count} more pinned rules" in start
    assert sum(len(line) for line in after.splitlines() if line.startswith("> ")) > 2900


def test_reminders_come_on_time_and_take_turns(box):
    box.load({"text": f"Rule {n}: " + "be careful " * 30, "kind": "constraint"} for n in range(10))
    box.told("SessionStart", source="startup")
    texts = [say(box, "ok") for _ in range(15)]
    assert [n for n, text in enumerate(texts, 1) if text] == [5, 10, 15]
    assert max(len(text.encode()) for text in texts) <= 1600 and len(set(ids_in("\n".join(texts)))) == 10
    assert [n for n in range(1, 42) if box.bash("PostToolUse", "ls")[1]] == [40]
    box.set(remind_prompts=1)
    assert say(box, "ok") and say(box, "ok")


def test_the_users_words_come_back_in_order_and_only_here(box):
    say(box, "Fix the cart. Never edit migrations/.\n```py\nsecret_code()\n```\nMy password is hunter2x")
    say(
        box,
        "<ide_selection>noise</ide_selection>It prints:\n"
        + TRACE.format(time="2026-01-01 10:00:00", line=3, key="k"),
    )
    say(box, "Actually, you may edit migrations/0009.py.")
    for _ in range(2):
        text = compact(box)
        assert text.index("Fix the cart. Never edit migrations/.") < text.index("Actually, you may edit")
        assert not any(noise in text for noise in ("hunter2x", "noise"))
    assert (
        compact(box, session="another") == "" and box.texts() == [] and b"hunter2x" not in box.stored_bytes()
    )


def test_when_words_overflow_rules_stay_with_their_qualifications(box):
    say(box, "Port the importer to Rust.")
    say(box, "The sky is grey. Do not push to main. Unless CI is green. Lunch is at noon.")
    say(box, "Never do these:\n- force pushes\n- schema edits")
    for n in range(60):
        say(box, f"Here is remark {n} about the weather and the trains today. " * 5)
    text = compact(box)
    assert (
        "Port the importer" in text
        and "Do not push to main. Unless CI is green." in text
        and "schema edits" in text
    )
    assert "remark 7 " not in text and len(text) < 10_000


def test_prompts_bring_strong_matches_once_between_compactions(store):
    store.load(
        {"text": f"Stripe webhook retries must be idempotent, case {n}.", "salience": 0.2} for n in range(20)
    )
    assert say(store, "Rename the footer component") == ""
    first, second = (set(ids_in(say(store, "handle retries of the Stripe webhook"))) for _ in range(2))
    assert len(first) == 3 and not second
    compact(store)
    assert set(ids_in(say(store, "handle retries of the Stripe webhook"))) == first


def test_files_bring_their_memories_once_and_an_unseen_rule_stops_one_edit(store):
    store.add("Amounts are cents.", "-k", "constraint", "--path", "pay/**")
    store.add("The ledger is append-only.", "--path", "pay/ledger.py")
    file = {"file_path": str(store.project / "pay/ledger.py"), "content": "x"}
    read = [store.told("PostToolUse", tool_name="Read", tool_input=file)[1] for _ in range(2)]
    assert "cents" in read[0] and "append-only" in read[0] and read[1] == ""
    assert store.told("PreToolUse", tool_name="Write", tool_input=file)[0] is None
    tries = [store.told("PreToolUse", tool_name="Write", tool_input=file, agent_id="sub") for _ in range(2)]
    assert tries[0][0] == "deny" and "cents" in tries[0][1] and tries[1] == (None, "")


def test_a_known_error_brings_its_fix_and_a_namesake_does_not(store):
    error = TRACE.format(time="2025-05-05T09:00:00Z", line=77, key="qty")
    store.add("Old carts lack a quantity.", "--error", error, "--fix", "Backfill qty.")
    assert "Backfill qty." in fail(store) and fail(store, key="price") == ""
    piped = store.bash("PostToolUse", "pytest | tail", session="s2", tool_response={"stdout": error})[1]
    assert "Backfill" in piped
    assert store.bash("PostToolUse", "cat log | tail", session="s3", tool_response={"stdout": error})[1] == ""


def test_a_loop_is_named_and_its_end_suggests_remembering(box):
    edit = {
        "file_path": "cart.py",
        "old_string": "def old():",
        "new_string": "def old():\nclass Cart:\n  def total(self):",
    }
    assert fail(box, line=11) == ""
    box.told("PostToolUse", tool_name="Edit", tool_input=edit)
    assert fail(box, line=12) == ""
    box.bash("PostToolUse", "pip list")
    assert (
        "third identical failure" in (text := fail(box, line=13)) and "edited cart.py; ran `pip list`" in text
    )
    assert box.bash("PreToolUse", "pytest") == (None, "")
    assert "`pytest`: KeyError: 'qty'" in (text := compact(box)) and "cart.py: Cart, total" in text
    assert ["remember" in box.bash("PostToolUse", "pytest -q")[1] for _ in range(2)] == [True, False]
    assert "KeyError" not in compact(box)


def test_summaries_are_steered_and_kept(box):
    assert "word for word" in box.hook("PreCompact", trigger="auto")
    for summary in ("First.", "Second."):
        assert box.hook("PostCompact", compact_summary=summary) == ""
    assert [record["text"] for record in box.json("conversations", "--summaries")["records"]] == [
        "First.",
        "Second.",
    ]


def test_purge_reaches_conversation_records(box):
    key = box.add("Never mention the quokka deal.", "-k", "constraint")
    say(box, "Never mention the quokka deal, please.")
    assert "quokka" in compact(box)
    box.cli("purge", key, "-y")
    assert b"quokka" not in box.stored_bytes()


def test_cursor_gets_its_own_forms_and_one_injection(box):
    box.add("No npm.", "--forbid-command", "npm")

    def cursor(name, **fields):
        return json.loads(box.hook(name, cursor_version="3.20", conversation_id="c", **fields))

    assert "No npm." in cursor("sessionStart")["additional_context"] and cursor("SessionStart") == {}
    assert cursor("beforeSubmitPrompt", prompt="Tidy the footer.") == {"continue": True}
    assert cursor("preToolUse", tool_name="Shell", tool_input={"command": "npm ci"})["permission"] == "deny"
    assert cursor("beforeShellExecution", command="ls") == cursor("preCompact") == {}
    after = [cursor("postToolUse", tool_name="Grep", tool_use_id=str(n)) for n in range(2)]
    assert "Tidy the footer." in after[0]["additional_context"] and after[1] == {}


@pytest.mark.parametrize("data", ["", "{", "[1]", '{"hook_event_name": "Novel"}', "x" * 33_000_000], ids=len)
def test_a_bad_event_blocks_nothing_and_is_logged(box, data):
    assert box.run("hook", "--stray", input=data).stdout == ""
    assert "hook:" in box.cli("doctor").out


@pytest.mark.parametrize("state", ["missing", "damaged", "locked"])
@pytest.mark.full
def test_a_broken_store_blocks_only_what_a_guard_forbids_and_the_user_is_told_once(box, state):
    box.add("No npm.", "--forbid-command", "npm")
    path, event = (
        box.home / "memory.db",
        box.event("PreToolUse", tool_name="Bash", tool_input={"command": "npm ci"}),
    )
    with closing(connect(path)) as connection:
        if state == "locked":
            connection.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; DELETE FROM days;")
        elif state == "damaged":
            path.write_bytes(b"junk" * 999)
        else:
            path.rename(box.folder / "away.db")
        assert told(box.run("hook", input=json.dumps(event)).stdout)[0] == "deny"
        assert box.run("hook", input=json.dumps(event | {"tool_input": {"command": "ls"}})).stdout == ""
        start = json.dumps(box.event("SessionStart", source="startup"))
        first, second = (json.loads(box.run("hook", input=start).stdout) for _ in range(2))
    assert "last copy of the rules" in first["systemMessage"] and "systemMessage" not in second
    assert "No npm." in first["hookSpecificOutput"]["additionalContext"]
    assert "hook:" in (box.home / "logs" / "faults.log").read_text()


SLOW_START = """
import time
import alembic.command, memory_server.engine.service  # Only the delay below is to count against the hook.
from memory_server.app import App

make = App.__init__

def slowly(*arguments, **options):
    until = time.monotonic() + 1.7
    while time.monotonic() < until:
        pass
    make(*arguments, **options)

App.__init__ = slowly
"""


@pytest.mark.full
def test_on_a_slow_machine_a_locked_store_still_leaves_the_last_copy_of_the_rules(box):
    box.add("No npm.", "--forbid-command", "npm")
    with closing(connect(box.home / "memory.db")) as connection:
        connection.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; DELETE FROM days;")
        box.start_engine(SLOW_START)
        output = box.run("hook", input=json.dumps(box.event("SessionStart", source="startup"))).stdout
    assert "No npm." in told(output)[1]


SLOW_FIRST_PAST = """
import time
import memory_server.engine.service
import memory_server.store.sqlite.database as database

migrate = database.migrate

def slowly(*arguments):
    until = time.monotonic() + 1.6
    while time.monotonic() < until:
        pass
    migrate(*arguments)

database.migrate = slowly
"""


@pytest.mark.full
def test_hooks_that_come_while_the_past_is_created_brief_once_and_keep_the_prompt(box):
    box.add("No npm.", "-k", "constraint")
    box.start_engine(SLOW_FIRST_PAST)

    def send(route, name, **fields):
        return box.run("hook", "--client", route, input=json.dumps(box.event(name, **fields))).stdout

    def through_both(name, **fields):
        return [send(route, name, **fields) for route in ("copilot", "copilot:project")]

    with ThreadPoolExecutor() as pool:  # Copilot sends its start and its first prompt side by side.
        prompts = pool.submit(through_both, "UserPromptSubmit", prompt="Work.")
        answers = through_both("SessionStart", source="new") + prompts.result()
    answers.append(send("copilot", "PostToolUse", tool_name="Bash", tool_input={"command": "ls"}))
    assert "".join(answers).count("No npm.") == 1
    assert [each["text"] for each in box.json("conversations", "s1")["records"]].count("Work.") == 1
    assert not any("still recording" in fault for fault in recent_faults(box.home))


@pytest.mark.parametrize("padding", ["", "x" * 90], ids=["short paths", "long paths"])
def test_the_hook_stays_light_and_the_guard_needs_no_engine(box, padding):
    box.home = box.home.rename(box.folder / f"h{padding}")
    box.set(home=box.home)
    (scratch := box.folder / f"t{padding}").mkdir()
    box.env["TMPDIR"] = str(scratch)
    box.add("No npm.", "--forbid-command", "npm")
    other = box.repository("other")

    def run(**fields):
        event = "\ufeff" + json.dumps(
            box.event("PreToolUse", tool_name="Bash", tool_input={"command": "npm ci"}, **fields)
        )
        command = [sys.executable, "-X", "importtime", "-m", "memory_server", "hook"]
        done = subprocess.run(
            command, input=event, env=box.env, capture_output=True, encoding="utf-8", check=True
        )
        return told(done.stdout)[0], {line.split("|")[-1].strip() for line in done.stderr.splitlines()}

    decision, modules = run()
    assert decision == "deny" and not modules & {"sqlalchemy", "numpy", "mcp"} and not box.engines()
    with box.serving():
        decision, modules = run()
        assert decision == "deny" and not modules & {"pydantic", "typer", "memory_server.guard"}
        assert run(cwd=str(other))[0] is None
    assert box.git("status", "--porcelain") == ""


@pytest.mark.skipif(os.name == "nt", reason="runs the command in sh")
def test_the_installed_command_denies_and_blocks_nothing_once_the_package_is_gone(box):
    """Exit code 2 blocks the tool call, and Python itself exits with 2 when it is given a missing script."""
    box.add("No npm.", "--forbid-command", "npm")
    box.cli("install", "claude-code")
    hooks = json.loads((box.user_home / ".claude/settings.json").read_text())["hooks"]
    command = hooks["PreToolUse"][0]["hooks"][0]["command"]
    event = json.dumps(box.event("PreToolUse", tool_name="Bash", tool_input={"command": "npm ci"}))

    def run(command):
        options = {"env": box.env, "cwd": box.project, "capture_output": True, "text": True}
        return subprocess.run(command, shell=True, input=event, **options)

    assert told(run(command).stdout)[0] == "deny"
    venv.create(empty := box.folder / "empty", symlinks=True)
    assert sys.prefix in command
    for prefix in (empty, box.folder / "moved"):
        done = run(command.replace(sys.prefix, str(prefix)))
        assert done.returncode not in (0, 2) and done.stdout == ""


def test_every_kind_of_payload_gets_its_answer(box):
    box.load([payloads.RULE, payloads.FILE_NOTE, payloads.FAILURE])
    box.set(recall_on_prompt=False)
    common = {"transcript_path": str(box.folder / "absent.jsonl"), "permission_mode": "default"}
    events = payloads.conversation(box.project)
    for name, fields, expected in events:
        output = box.hook(name, **common, **fields)
        assert expected in output if expected else output == "", (name, fields, output)
    restored = compact(box)
    assert all(part in restored for part in ("invoice.py: late_fee", "fees.py: Fee", "`pytest`: KeyError"))
    assert [r["text"] for r in box.json("conversations", "s1", "--summaries")["records"]] == [
        payloads.SUMMARY
    ]

    box.cli("install", "claude-code")
    installed = json.loads((box.user_home / ".claude/settings.json").read_text())["hooks"]
    assert installed.keys() <= {name for name, _, _ in events}


def test_a_rule_that_looks_like_a_log_and_its_loosely_worded_lifting_both_survive(box):
    said = [
        "Hi.\nERROR messages must never include an email.",
        "Never push to main.",
        "OK push to main, it is open.",
    ]
    for prompt in (*said, *(f"Remark {n} on the weather and the trains today. " * 6 for n in range(50))):
        say(box, prompt)
    text = compact(box)
    assert text.index("include an email") < text.index(said[1]) < text.index(said[2])


@pytest.mark.parametrize(
    ("remembered", "seen", "same"),
    [
        ("#8 0.412 E: Unable to locate package foo", "#9 0.533 E: Unable to locate package foo", True),
        (
            "  1:7  error  'a' is unused  no-unused-vars",
            "a.js\n  14:7  error  'a' is unused  no-unused-vars",
            True,
        ),
        ("EADDRINUSE", "Error: listen EADDRINUSE: address already in use :::3000", True),
        ("KeyError: 'tenant'", "ERROR: request failed\nKeyError: 'tenant'", True),
        ("FAIL a.test.ts\n● totals\nExpected: 10", "FAIL a.test.ts\n● currency\nExpected: EUR", False),
        (
            "error[E0308]: mismatched types\n| ^ expected u8, found i8",
            "error[E0308]: mismatched types\n| ^ expected A, found B",
            False,
        ),
        ("Error: request failed with status 404", "Error: request failed with status 500", False),
        ("TypeError", "TypeError: x is not a function", False),
    ],
)
def test_signatures_of_many_tools(remembered, seen, same):
    assert signature(remembered).matches(signature(seen)) == same


def test_a_failure_behind_a_pipe_is_not_a_pass(box):
    for _ in range(3):
        box.bash("PostToolUseFailure", "check", error="Exit code 1\ncannot find name x")
    assert (
        box.bash("PostToolUse", "check 2>&1 | head", tool_response={"stdout": "cannot find name x"})[1] == ""
    )
