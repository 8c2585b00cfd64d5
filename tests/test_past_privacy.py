"""The past is the user's to turn on, pause and erase."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from support.past import (
    add_commits,
    called,
    converse,
    replied,
    rows_of,
    said,
    save_transcript,
    transcript,
    turns_of,
)

from memory_server.text.secrets.private import without_private

SECRET, REPLY = "The quokka merger closes in spring.", "The quokka merger is noted in the roadmap."


def test_it_is_off_until_install_or_learn_says_what_is_kept_and_where(box):
    converse(box, "before", SECRET, REPLY)
    assert turns_of(box) == []
    assert "off" in box.cli("recall", "--past", "quokka").out
    for options in (["--no-past"], []):
        assert "The past is off" in box.cli("install", "claude-code", *options).err
    converse(box, "declined", SECRET, REPLY)
    assert turns_of(box) == []
    (line,) = [line for line in box.cli("install", "cursor", "--past").err.splitlines() if "past.db" in line]
    assert "your words" in line
    converse(box, "after", "Paint the footer green.", "Done.")
    assert turns_of(box) == ["Paint the footer green.", "Done."]
    assert "purge --past" in box.cli("uninstall", "cursor").err

    box.set(past="false")
    converse(box, "set off", SECRET, REPLY)
    assert len(turns_of(box)) == 2 and box.told("SessionStart", session="next", source="startup")[1] == ""
    assert "setting `past` is off" in box.cli("learn", fails=True).err


def test_with_user_words_off_no_prompt_is_kept(box):
    box.set(user_words="false")
    transcript(box, "read", SECRET, "Read.")
    box.cli("learn")
    converse(box, "heard", SECRET, "Heard.")
    assert sorted(turns_of(box)) == ["Heard.", "Read."] and b"quokka" not in box.stored_bytes()


def test_private_text_is_written_nowhere(box):
    hidden = f"<private>{SECRET}\n<system-reminder>x</system-reminder>\n{'quokka ' * 40_000}</private>"
    transcript(box, "read", f"Plan the roadmap. {hidden} Keep it short.", f"Noted. {hidden}")
    box.cli("learn")
    converse(box, "heard", f"Plan the budget. <PRIVATE>{SECRET}", "Done.")
    key = box.add(f"The roadmap is short. <private>{SECRET}</private>")
    box.cli("edit", key, "--why", f"<private>{SECRET}</private>")
    box.cli("forget", key, "--reason", f"<private>{SECRET}</private>")
    assert (
        "Plan the roadmap. [REDACTED] Keep it short." in turns_of(box) and b"quokka" not in box.stored_bytes()
    )


@pytest.mark.parametrize(
    ("text", "typed", "elsewhere"),
    [
        ("a <private>b <private>c</private> d</private> e", "a [REDACTED] e", "a [REDACTED] e"),
        ("<private>a</private> b <private>c</private>", "[REDACTED] b [REDACTED]", "[REDACTED] b [REDACTED]"),
        ("a token<private> b", "a token[REDACTED]", "a token<private> b"),
        ('<private why="x">a</private>', "[REDACTED]", "[REDACTED]"),
        ("Key<Private> a <private>b", "Key<Private> a [REDACTED]", "Key<Private> a <private>b"),
        ("a <private> b", "a [REDACTED]", "a <private> b"),
        (
            "Use `<private>` and `</private>`.",
            "Use `<private>` and `</private>`.",
            "Use `<private>` and `</private>`.",
        ),
    ],
)
def test_private_tags(text, typed, elsewhere):
    assert (without_private(text, typed=True), without_private(text)) == (typed, elsewhere)


@pytest.mark.parametrize("reach", [[], ["--all"]])
def test_a_pause_stops_the_recording_shows_and_is_not_learned_later(box, reach):
    box.add("Use pnpm.", "--forbid-command", "npm")
    box.add("Never force-push.", "--scope", "global", "-k", "constraint")
    box.cli("learn")
    rows = rows_of(box, "s1", "Paint the footer green.", "Done.")
    box.cli("pause", *reach)
    rejected = f"The user doesn't want to proceed. To tell you how to proceed, the user said:\n{SECRET}"
    during = said(SECRET), *called("Bash", rejected, True, command="ls"), replied(REPLY)
    path = save_transcript(box, "s1", rows + rows_of(box, "s1", *during, start=datetime.now(UTC)))
    converse(box, "s1", SECRET, REPLY)
    box.git("commit", "--allow-empty", "-m", SECRET)
    started = json.loads(box.hook("SessionStart", source="startup"))
    assert list(started) == ["systemMessage"] and "memserver resume" in started["systemMessage"]
    assert box.bash("PreToolUse", "npm i quokka")[0] == "deny" and "Paused" in box.cli("doctor").out
    elsewhere = box.told("SessionStart", source="startup", cwd=str(box.repository("other")))[1]
    assert ("Never force-push." in elsewhere) == (not reach)

    assert "Resumed" in box.cli("resume", *reach).out
    box.hook("Stop", last_assistant_message=REPLY)
    late = rows_of(box, "s1", replied(REPLY), start=datetime.now(UTC))
    path.write_text(path.read_text() + json.dumps(late[0]) + "\n")
    box.cli("learn", path, cwd=box.folder / "other")
    box.hook("UserPromptSubmit", prompt="Go on.", transcript_path=str(path))
    box.hook("PostCompact", compact_summary=SECRET)
    box.cli("learn")
    assert box.bash("PreToolUse", "npm i")[0] == "ask"  # The user has typed since the denial.
    assert "Paint the footer green." in turns_of(box) and b"quokka" not in box.stored_bytes()


@pytest.mark.full
def test_a_timed_pause_ends_by_itself_and_the_agent_can_neither_start_one_nor_store_in_one(box):
    box.add("Use pnpm.", "--forbid-command", "npm")
    assert box.bash("PreToolUse", "memserver pause --for 1h")[0] == "ask"
    assert box.json("pause", "--for", "1h")["until"]
    with box.agent() as agent:
        assert "Not stored" in agent("remember", text=SECRET)
    box.cli("pause", "--for", "0.01s")
    time.sleep(0.02)
    assert box.bash("PreToolUse", "npm i")[0] == "deny" and b"quokka" not in box.stored_bytes()


@pytest.mark.parametrize("target", ["episode", "conversation", "--past"])
def test_what_is_purged_is_gone_from_every_file_and_is_not_learned_again(box, target):
    box.cli("learn")
    converse(box, "conversation", SECRET, REPLY)
    assert REPLY in box.told("UserPromptSubmit", session="later", prompt="When does the merger close?")[1]
    rows = rows_of(box, "conversation", SECRET, REPLY, start=datetime.now(UTC))
    save_transcript(box, "conversation", rows)
    save_transcript(box, "fork", [row | {"sessionId": "fork"} for row in rows])
    key = box.json("show", "conversation")["id"] if target == "episode" else target
    assert box.json("purge", key, "--dry-run")["would_purge"] and SECRET in turns_of(box)
    box.cli("purge", key, fails=True)
    box.cli("purge", key, "--yes")
    assert b"quokka" not in box.stored_bytes()
    box.cli("learn")
    assert b"quokka" not in box.stored_bytes()
    converse(box, "next", "Paint the footer green.", "Done.")
    assert "Paint the footer green." in turns_of(box)


def test_a_purged_commit_stays_out_and_records_can_be_purged_without_a_past(box):
    converse(box, "only-records", SECRET, REPLY)
    box.cli("purge", "only-rec", "--yes")
    add_commits(box, [(SECRET, "a.py")])
    box.cli("learn")
    box.cli("purge", box.json("list", "--past", "--path", "a.py")[0]["id"], "--yes")
    box.git("commit", "--amend", "--no-edit", "--allow-empty")
    assert box.json("learn")["withheld"] == 1 and b"quokka" not in box.stored_bytes()


def test_purging_a_memory_takes_its_words_out_of_the_past_for_good(box):
    path = transcript(box, "one", f"Plan the roadmap. {SECRET}", "Done.")
    box.cli("learn")
    assert box.json("purge", box.add(SECRET), "--yes")["traces"]["turns"] == 1
    path.touch()
    box.cli("learn")
    assert turns_of(box) == ["Plan the roadmap. (purged).", "Done."] and b"quokka" not in box.stored_bytes()


def test_the_past_is_in_no_export(box):
    transcript(box, "one", SECRET, REPLY)
    box.cli("learn")
    assert "quokka" not in box.cli("export", "--all").out


def rejection(reason):
    return called(
        "Bash",
        f"The user doesn't want to. To tell you how to proceed, the user said:\n{reason}",
        True,
        command="ls",
    )


@pytest.mark.parametrize("setting", ["past", "user_words"])
def test_what_was_said_while_it_was_off_is_read_only_by_learn(box, setting):
    box.cli("learn")
    box.set(**{setting: "false"})
    converse(box, "off", SECRET, "Noted.")
    rows = rows_of(box, "off", SECRET, "Noted.", start=datetime.now(UTC) - timedelta(milliseconds=5))
    box.set(**{setting: "true"})
    converse(box, "beside", "Paint the footer green.", "Done.")
    save_transcript(box, "off", rows + rows_of(box, "off", SECRET + " Again.", start=datetime.now(UTC)))
    transcript(box, "closed", "Paint the header blue.", start=datetime.now(UTC) - timedelta(seconds=1))
    box.hook("SessionStart", session="next", source="startup")
    assert "Paint the header blue." in turns_of(box)
    assert not any(SECRET in text for text in turns_of(box))
    box.cli("learn")
    assert SECRET in turns_of(box)


def test_a_purged_conversation_that_goes_on_or_is_forked_does_not_bring_its_words_back(box):
    rows = rows_of(box, "s1", said(SECRET), *rejection(REPLY))
    path = str(save_transcript(box, "s1", rows))
    box.cli("learn")
    box.hook("UserPromptSubmit", prompt="Go on.", transcript_path=path)
    assert turns_of(box).count(REPLY) == 1
    box.cli("purge", "--past", "--yes")
    assert box.json("conversations")["conversations"] == []
    box.hook("UserPromptSubmit", prompt="Paint the footer green.", transcript_path=path)
    fork = {"session": "fork", "transcript_path": str(save_transcript(box, "fork", rows))}
    box.hook("SessionStart", source="fork", **fork)
    for session in ("s1", "fork"):
        box.hook("PostCompact", session=session, compact_summary=SECRET)
    assert turns_of(box) == ["Paint the footer green."] and b"quokka" not in box.stored_bytes()


def test_a_pause_of_another_project_or_a_damaged_list_of_pauses_costs_nothing_here(box):
    box.add("Use pnpm.", "--forbid-command", "npm")
    box.hook("UserPromptSubmit", prompt="Go.")
    other = box.repository("other")
    for command in ("pause", "resume"):
        box.cli(command, cwd=other)
    box.hook(
        "UserPromptSubmit", prompt="Go on.", transcript_path=str(transcript(box, "s1", *rejection("Not ls.")))
    )
    assert "Not ls." in box.cli("conversations", "s1").out
    (box.home / "pauses.json").write_text('[{"writers": null, "start": 1, "end": "soon"}]')
    assert box.bash("PreToolUse", "npm i")[0] == "deny" and "pauses.json" in box.cli("doctor", fails=True).err


def test_markup_that_only_looks_private_is_stored_and_imported_whole(box):
    tag = "<Private>True</Private>"
    box.add(f"Never set {tag}.", "--forbid-content", tag.lower())
    box.cli("import", box.write("a.jsonl", json.dumps({"text": f"The feed needs {tag.lower()}."})))
    assert box.texts() == [f"The feed needs {tag.lower()}.", f"Never set {tag}."]
    assert box.json("list")[1]["forbid_content"] == [tag.lower()]


def test_the_setting_in_the_file_closes_a_time_for_commits_too(box):
    box.cli("learn")
    (box.home / "config.toml").write_text("past = false")
    box.hook("SessionStart", source="startup")
    box.git("commit", "--allow-empty", "-m", SECRET)
    (box.home / "config.toml").unlink()
    box.hook("SessionStart", source="startup")
    assert b"quokka" not in box.stored_bytes() and box.json("learn")["commits"] == 1


@pytest.mark.parametrize("purged", ["parent", "fork"])
def test_a_beginning_that_two_transcripts_share_goes_with_either(box, purged):
    rows = rows_of(box, "parent", SECRET, REPLY)
    for name, minutes in (("fork", 30), ("parent", 10)):
        own = rows_of(
            box, name, f"Rename the {name} service.", start=datetime.now(UTC) - timedelta(minutes=minutes)
        )
        save_transcript(box, name, [row | {"sessionId": name} for row in rows] + own)
    box.cli("learn")
    box.cli("purge", purged, "--yes")
    assert len(turns_of(box)) == 1 and b"quokka" not in box.stored_bytes()
