"""Nothing counts as shown unless the hook printed it, and no hook depends on the lock of the past."""

import json
import os
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from support.harness import ids_in, read_lines, told
from support.past import transcript, turns_of

from memory_server.errors import StoreError
from memory_server.operations.admin.purge_orders import carry_out
from memory_server.past.keeping import Keeper
from memory_server.store.sqlite.driver import sqlite
from memory_server.system.fault_log import recent_faults

RULE = "Money is counted in whole cents."
OTHER_CALL = {"tool_name": "Bash", "tool_input": {"command": "ls"}}
#: The ways in which a hook's answer gets lost, with the code that brings each about.
ENDINGS = {
    "unread": "",
    "killed while the engine starts": "h.link.start = lambda *_: os._exit(9)",
    "killed while it answers": "import memory_server.operations.hooks.responding as r; "
    "h.link.start = lambda *_: None; r.Responder._context = lambda *_: os._exit(9)",
}


def unprinted(box, name, **fields):
    """Run a hook whose client has stopped reading."""
    reading, writing = os.pipe()
    os.close(reading)
    hook = box.spawn("hook", stdin=subprocess.PIPE, stdout=writing)
    os.close(writing)
    hook.communicate(json.dumps(box.event(name, **fields)).encode())


def printed(box, name, **fields):
    return told(box.run("hook", input=json.dumps(box.event(name, **fields))).stdout)


def reading(box):
    return {"tool_name": "Read", "tool_input": {"file_path": str(box.write("pay.py", "pass\n"))}}


def records(box):
    return box.cli("conversations", "s1").out


@contextmanager
def locked(path):
    with closing(sqlite.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@pytest.fixture
def rule(box):
    box.write("pay.py", "pass\n")
    with box.open() as memories:
        return memories.remember(RULE, kind="constraint", paths=["pay.py"], pinned=False).memory.id


@pytest.mark.full
def test_what_the_engine_answered_to_no_one_comes_once_at_the_next_read(box, rule):
    with box.serving():
        unprinted(box, "PostToolUse", **reading(box))
        assert RULE not in records(box)
        assert RULE in printed(box, "PostToolUse", **reading(box), tool_use_id="2")[1]
        assert RULE not in printed(box, "PostToolUse", **reading(box), tool_use_id="3")[1]
    assert records(box).count(RULE) == 1 and not os.listdir(box.home / "receipts")


@pytest.mark.full
def test_what_a_slow_engine_held_when_the_hook_gave_up_comes_with_the_next_event(box):
    box.add(RULE, "--kind", "constraint", "--path", "pay.py", "--pinned")
    box.start_engine(
        "import time, memory_server.conversation.feed_past as f;"
        "f.keep_event = lambda hook, _: time.sleep(2.5 * bool(hook.event.reads))"
    )
    with box.serving():
        assert printed(box, "PostToolUse", **reading(box))[1] == ""
        assert RULE in printed(box, "PostToolUse", **OTHER_CALL)[1]
        time.sleep(1)  # The first answer is finished only now.
        assert RULE not in printed(box, "PostToolUse", **OTHER_CALL, tool_use_id="2")[1]
    assert records(box).count(RULE) == 1


def test_a_rule_that_was_not_printed_still_stops_an_edit(box, rule):
    unprinted(box, "PostToolUse", **reading(box))
    edit = reading(box)["tool_input"] | {"old_string": "pass", "new_string": "return"}
    assert box.told("PreToolUse", tool_name="Edit", tool_input=edit)[0] == "deny"
    assert RULE not in box.told("PostToolUse", **OTHER_CALL)[1]


@pytest.mark.parametrize("source", ["startup", "compact"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_lost_briefing_or_restore_comes_with_the_prompt(box, source, ending):
    box.cli("remember", RULE, "--kind", "constraint")
    if ENDINGS[ending]:
        script = f"import os, memory_server.engine.hook as h; {ENDINGS[ending]}; h.main([])"
        event = json.dumps(box.event("SessionStart", source=source))
        box.popen(script, stdin=subprocess.PIPE).communicate(event.encode())
    else:
        unprinted(box, "SessionStart", source=source)
    assert box.told("UserPromptSubmit", prompt="Go")[1].count(RULE) == 1
    assert RULE not in box.told("UserPromptSubmit", prompt="On")[1]


@pytest.mark.parametrize("following", [("UserPromptSubmit", {"prompt": "Go"}), ("PostToolUse", OTHER_CALL)])
def test_a_lost_briefing_is_worked_out_anew(box, following):
    edited, forgotten = (
        box.add(text, "--kind", "constraint") for text in ("Money is in floats.", "Use tabs.")
    )
    unprinted(box, "SessionStart", source="startup")
    assert "floats" not in "".join(path.read_text() for path in (box.home / "receipts").iterdir())
    box.cli("edit", edited, "--text", RULE)
    box.cli("forget", forgotten)
    text = box.told(following[0], **following[1])[1]
    assert text.count(RULE) == 1 and "floats" not in text and "tabs" not in text


def test_a_pinned_rule_comes_with_the_next_event_however_often_it_is_lost(box):
    box.add(RULE, "--kind", "constraint")
    box.set(remind_prompts="2")
    unprinted(box, "SessionStart", source="startup")
    for prompt in ("Go", "On"):  # The first has the briefing, and the second a reminder too.
        unprinted(box, "UserPromptSubmit", prompt=prompt)
    assert RULE in box.told("PostToolUse", **OTHER_CALL)[1]
    box.told("UserPromptSubmit", prompt="More")
    unprinted(box, "UserPromptSubmit", prompt="Again")
    assert RULE in box.told("PostToolUse", **OTHER_CALL, tool_use_id="2")[1]
    assert RULE not in box.told("PostToolUse", **OTHER_CALL, tool_use_id="3")[1]


def test_a_lost_notice_comes_with_the_next_event(box):
    box.set(remind_prompts="often")
    unprinted(box, "SessionStart", source="startup")
    assert (
        "REMIND_PROMPTS" in box.run("hook", input=json.dumps(box.event("PostToolUse", **OTHER_CALL))).stdout
    )


@pytest.mark.parametrize("command", [("forget",), ("purge", "--yes")])
def test_a_lost_answer_brings_back_nothing_that_is_gone(box, rule, command):
    unprinted(box, "PostToolUse", **reading(box))
    box.cli(*command, rule)
    if "purge" in command:
        assert RULE.encode() not in box.stored_bytes()
    assert box.told("PostToolUse", **reading(box), tool_use_id="2")[1] == ""


def test_memories_that_were_cut_come_at_the_next_read(box):
    box.write("pay.py", "pass\n")
    things = "refunds", "invoices", "coupons", "taxes", "receipts", "payouts", "currencies"
    box.load({"text": f"See the wiki on {thing}.", "paths": ["pay.py"]} for thing in things)
    first, second = (ids_in(box.told("PostToolUse", **reading(box), tool_use_id=n)[1]) for n in "12")
    assert (len(first), len({*first, *second})) == (5, 7)


@pytest.mark.full
def test_while_the_past_is_locked_it_is_quoted_and_no_turn_is_lost(box):
    decided = "The zebra ledger keeps its retry state in Postgres, in the table zebra_retries."
    transcript(box, "old", "Where should the zebra ledger keep its retry state?", decided)
    box.cli("learn")
    box.write("new.py", "pass\n")
    box.commit()
    asked = "Does the zebra ledger still keep retry state in zebra_retries?"
    with locked(box.home / "past.db"):
        assert "Postgres" in box.told("SessionStart", session="s0", source="startup")[1]
        assert "Postgres" in box.told("UserPromptSubmit", prompt=asked)[1]
        printed(box, "Stop", last_assistant_message="It does.")
        printed(box, "SessionEnd")
        assert "Postgres" in box.cli("recall", "--past", "zebra retry state").out
    assert {asked, "It does."} <= set(turns_of(box))
    assert recent_faults(box.home) == [] and not os.listdir(box.home / "waiting")


WORDS = "The zebra vault combination is kept behind the marmalade painting."


def heard_while_locked(box, *prompts):
    box.cli("learn")
    with locked(box.home / "past.db"):
        for prompt in prompts:
            box.told("UserPromptSubmit", prompt=prompt)
    return {path: path.read_bytes() for path in (box.home / "waiting").iterdir()}


def test_a_purge_reaches_what_waits_for_another_checkout(box):
    other = box.repository("other")
    key = box.add(WORDS, "--scope", "global", cwd=other)
    assert heard_while_locked(box, WORDS)
    box.cli("purge", key, "--yes", cwd=other)
    assert b"marmalade" not in box.stored_bytes() and "marmalade" not in str(turns_of(box))


@pytest.mark.parametrize("is_whole_past", [False, True])
def test_a_purge_reaches_what_was_heard_while_it_waited_for_a_yes(box, is_whole_past):
    key, waiting = box.add(WORDS), heard_while_locked(box, WORDS)
    for path in waiting:
        path.unlink()

    def heard_just_before(*given):
        for path, data in waiting.items():
            path.write_bytes(data)
        return carry_out(*given)

    with patch("memory_server.operations.admin.erasing.carry_out", heard_just_before):
        box.cli("purge", "--past" if is_whole_past else key, "--yes")
    assert not os.listdir(box.home / "waiting") and "marmalade" not in str(turns_of(box))


def test_waiting_turns_are_kept_once_after_a_rollback_or_a_crash(box):
    waiting = heard_while_locked(box, "First the marmalade.", "Then the quince.")
    with patch.object(Keeper, "keep_conversation", side_effect=[None, StoreError("The disk is full.")]):
        box.cli("list")
    assert all(path.exists() for path in waiting)
    box.cli("list")
    for path, data in waiting.items():
        path.write_bytes(data)
    box.cli("list")
    assert turns_of(box) == ["First the marmalade.", "Then the quince."]


@pytest.mark.parametrize("language", ["en", "de", "zh"])
@pytest.mark.full
def test_doctor_suggests_a_multilingual_model_for_a_past_in_another_language(box, language):
    sets = read_lines(Path(__file__).parents[1] / "benchmarks" / "languages.jsonl")
    for n, talk in enumerate(next(each for each in sets if each["language"] == language)["conversations"]):
        transcript(box, f"s{n}", talk["prompt"], talk["reply"])
    box.cli("learn")
    assert ("multilingual" in box.run("doctor", check=False).stdout) == (language != "en")
