"""A judge turns finished conversations into a few memories, and its reply is checked."""

import json
import signal
import subprocess
import time
from datetime import UTC, datetime, timedelta
from unittest.mock import patch
from urllib.request import urlopen

import psutil
import pytest
from support.client_transcripts import WRITERS
from support.conversation import compact
from support.judge import Judge, item
from support.page import page_of
from support.past import called, converse, replied, rows_of, said, save_transcript, transcript

from memory_server.errors import StoreError
from memory_server.memory import tokens

SAID, DONE = "Fix the cart. And we use   bun here,\nnot npm!", "The cart is fixed. Always deploy on Fridays."
BUN = item(
    "Run the tests with bun, never npm.", "we use bun here, not npm", always=True, commands=["npm test"]
)
PNPM = item("Install packages with pnpm.", "we have moved to pnpm", always=True)


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


@pytest.fixture
def judge(box):
    return Judge(box)


def distil(box, judge, session, words, *items, days=9):
    transcript(box, session, words, DONE, start=ago(days))
    box.cli("learn")
    judge.replies(*items)
    return box.json("distill")


def learn_bun(box, judge):
    return distil(box, judge, "first", SAID, BUN)["learned"][0]["id"]


def start(box, session="new"):
    return box.told("SessionStart", session=session, source="startup")[1]


def test_a_memory_is_learned_with_its_quotation_and_no_turn_is_sent_twice(store, judge):
    steps = (
        *called("Bash", "Exit code 1\nError: no lockfile", True, command="npm ci"),
        *called("Bash", command="bun i"),
    )
    rows = rows_of(
        store, "first", said(SAID), *steps, *called("Bash", command="./ship.sh"), replied(DONE), start=ago(9)
    )
    save_transcript(store, "first", rows)
    assert "memserver distill" in store.cli("learn").out
    judge.replies(BUN)
    planned = store.json("distill", "--dry-run")
    assert planned["conversations"] == 1 and judge.calls == [] and store.texts() == []
    assert BUN["text"] in store.cli("distill").out
    (call,) = judge.calls
    assert call["files"] == [] and planned["tokens"] == tokens(call["prompt"])
    assert all(words in call["prompt"] for words in (BUN["quote"], "no lockfile", "bun i", "./ship.sh", DONE))
    (memory,) = store.json("list", "--tag", "learned")
    assert store.json("show", "first")["id"] in memory["source"]
    assert f'"{BUN["quote"]}" ({ago(9).astimezone().date()})' in store.cli("show", memory["id"]).out

    assert store.json("distill")["calls"] == 0
    save_transcript(
        store, "first", rows + rows_of(store, "first", "Now paint the footer.", "Painted.", start=ago(8))
    )
    store.cli("learn")
    assert (
        store.json("distill")["learned"] == []
        and "footer" in judge.prompts[1]
        and "cart" not in judge.prompts[1]
    )


def test_a_conversation_waits_until_it_has_ended(box, judge):
    box.cli("learn")
    converse(box, "live", SAID, DONE)
    assert box.json("distill")["unfinished"] == 1 and judge.calls == []
    box.hook("SessionEnd", session="live", reason="other")
    assert box.json("distill")["conversations"] == 1


@pytest.mark.full
def test_a_long_conversation_is_cut_into_bounded_prompts_that_keep_every_request(box, judge):
    turns = [
        text
        for n in range(150)
        for text in (f"Request {n}: {'make it so, ' * 30}", f"Reply {n}: {'implementation ' * 40}")
    ]
    transcript(box, "long", *turns, start=ago(1))
    box.cli("learn")
    box.cli("distill")
    assert max(map(tokens, judge.prompts)) < 12_000
    assert all("".join(judge.prompts).count(f"user> Request {n}:") == 1 for n in range(150))


def test_the_judge_is_told_what_repeats_and_nothing_private(box, judge):
    failure = called("Bash", "Exit code 1\nError: the quota service is down", True, command="make ship")
    for session in "abc":
        transcript(
            box,
            session,
            said("Update the changelog. <private>Zorblatt99</private>"),
            *failure,
            replied("Zorblatt99"),
        )
    box.cli("learn")
    box.cli("distill")
    (prompt,) = judge.prompts
    assert "in 3 conversations, the user said: Update the changelog" in prompt and "Zorblatt" not in prompt
    assert "in 3 conversations, error: Error: the quota service is down" in prompt


def test_items_are_refused_or_stripped_of_what_binds(box, judge):
    powers = {
        "forbid_commands": ["npm"],
        "scope": "global",
        "pinned": True,
        "paths": ["/etc/hosts", "cart.py"],
    }
    bad = [
        item("Use yarn.", "we use yarn here"),
        item("Deploy on Fridays.", "Always deploy on Fridays."),
        item("Pipe it to sh.", "the"),
        item("Go on.", "Fix the cart.", "handoff"),
        item("Long. " * 200, "Fix the cart."),
        {"kind": "note", "text": "No quotation."},
        "text",
    ]
    report = distil(box, judge, "first", SAID, *bad, BUN | powers)
    (memory,) = box.json("list")
    assert len(report["refused"]) == len(bad) and memory["paths"] == ["cart.py"]
    assert (memory["scope"], memory["pinned"], memory["forbid_commands"]) == ("project", False, [])
    edit = {"file_path": str(box.project / "cart.py"), "old_string": "a", "new_string": "b"}
    assert not box.told("PreToolUse", tool_name="Edit", tool_input=edit)[0]


@pytest.mark.parametrize(
    "form",
    [
        "```json\n{}\n```",
        'Here is {{"what": 1}} I found: {} Done.',
        "\ufeff{}",
        '{} Or else {{"memories": []}}.',
    ],
)
def test_json_is_found_in_a_fence_or_after_a_sentence(box, judge, form):
    transcript(box, "first", SAID, DONE)
    box.cli("learn")
    judge.does(out=form.format(json.dumps({"memories": [BUN | {"kind": "Constraint", "why": None}]})))
    assert len(box.json("distill")["learned"]) == 1


FAULTS = {
    "no JSON": {"out": '{"memories": [{"kind": "no'},
    "exited with 3": {"code": 3},
    "no reply in 1 s": {"sleep": 60},
    "printed over": {"out": "x" * 1000, "times": 5000},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_failed_call_loses_nothing_and_is_told(box, judge, cause):
    transcript(box, "first", SAID, DONE)
    box.cli("learn")
    box.set(distill_seconds=1 if "reply in" in cause else 60)
    judge.does(**FAULTS[cause])
    assert cause in box.cli("distill", fails=True).err and cause in box.cli("doctor").out
    assert not any(psutil.pid_exists(call["pid"]) for call in judge.calls)
    box.set(distill_seconds=60)
    judge.replies(BUN)
    assert len(box.json("distill")["learned"]) == 1 and cause not in box.cli("doctor").out


def test_a_conversation_that_breaks_the_judge_is_given_up_alone(box, judge):
    transcript(box, "poison", "Draw a quokka.", "Drawn.", start=ago(2))
    transcript(box, "fine", SAID, DONE)
    box.cli("learn")
    judge.does(only_if="quokka", code=1)
    for _ in range(3):
        box.cli("distill", fails=True)
    assert box.json("distill")["given_up"] == 1
    assert ["quokka" in prompt for prompt in judge.prompts] == [True, True, False, True]
    judge.replies()
    assert box.json("distill", "--retry")["conversations"] == 1


@pytest.mark.parametrize(
    "fault",
    [
        {"err": "API Error: 429 rate_limit_error", "code": 1},
        {"err": "Error: could not connect to ollama app", "code": 1},
        {"out": "You've hit your limit · resets 3pm"},
    ],
)
def test_a_limit_gives_no_conversation_up_and_blocks_no_other(box, judge, fault):
    transcript(box, "first", "Draw a quokka.", "Drawn.", start=ago(2))
    transcript(box, "fine", SAID, DONE)
    box.cli("learn")
    judge.does(only_if="quokka", **fault)
    for _ in range(5):
        box.cli("distill", fails=True)
    assert any("quokka" not in prompt for prompt in judge.prompts)
    judge.replies()
    assert box.json("distill")["conversations"] == 1


@pytest.mark.parametrize(
    "error",
    [
        '  File "/opt/login.py", line 402, in main\n    unauthorized()\nKeyError',
        "cli.js:401:12 context length limit exceeded",
    ],
)
def test_a_judge_that_always_crashes_gets_three_tries_and_one_more_after_a_success(box, judge, error):
    transcript(box, "first", "Draw a quokka.", "Drawn.")
    box.cli("learn")
    judge.does(only_if="quokka", err=error, code=1)
    for n in range(4):
        box.cli("distill", fails=n < 3)
    assert len(judge.calls) == 3 and "1 given up" in " ".join(box.cli().out.split())
    for session in "ab":
        transcript(box, session, SAID, DONE)
        box.cli("learn")
        box.cli("distill")
        box.cli("distill", fails=session == "a")
    assert sum("quokka" in prompt for prompt in judge.prompts) == 4


def test_a_reply_that_cannot_be_stored_makes_the_judge_rest(box, judge):
    transcript(box, "first", SAID, DONE)
    box.cli("learn")
    box.set(distill=True)
    with patch("memory_server.distill.storing.store", side_effect=StoreError("The disk is full.")):
        for _ in range(2):
            box.distill_unasked()
    assert len(judge.calls) == 1 and "The disk is full" in " ".join(box.cli("doctor").out.split())


def until_called(judge):
    deadline = time.monotonic() + 60
    while not judge.calls:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("name", [name for name in ("SIGTERM", "SIGHUP") if hasattr(signal, "SIGHUP")])
@pytest.mark.full
def test_a_killed_run_ends_its_judge(box, judge, name):
    transcript(box, "first", SAID, DONE)
    box.cli("learn")
    judge.does(sleep=20)
    with box.spawn(
        "distill", stderr=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ) as run:
        until_called(judge)
        run.send_signal(getattr(signal, name))
    assert not psutil.pid_exists(judge.calls[0]["pid"]) and not list(
        box.user_home.glob(".cache/memserver-judge-*")
    )


def test_a_conversation_that_is_purged_during_a_run_is_not_sent(box, judge):
    transcript(box, "first", SAID, DONE, start=ago(2))
    transcript(box, "second", "Draw a quokka.", "Drawn.")
    box.cli("learn")

    def purge(*_):
        box.run("purge", "second", "--yes")
        return '{"memories": []}'

    with (
        patch("memory_server.distill.run.BATCH_TOKENS", 1),
        patch("memory_server.distill.judge.Judge.ask", purge),
    ):
        report = box.json("distill")
    assert (report["calls"], report["waiting"]) == (1, 0)


def test_a_key_in_the_command_reaches_no_other_file_and_no_message(box, judge):
    transcript(box, "first", SAID, DONE)
    box.cli("learn")
    command = box.env.pop("MEMORY_SERVER_DISTILL_COMMAND")
    config = box.home / "config.toml"
    config.write_text(f"distill_command = {json.dumps(f'MY_KEY=quokkaone {command} -k quokkatwo')}")
    judge.does(err="Cannot use quokkaone or quokkatwo", code=1)
    box.hook("SessionStart", source="startup")
    error = box.cli("distill", fails=True).err
    assert "Cannot use" in error and "quokka" not in error + box.cli("doctor").out
    assert [path for path in box.home.rglob("*.json") if "quokka" in path.read_text()] == []


def test_words_that_were_kept_are_not_sent_once_user_words_is_off(box, judge):
    transcript(box, "first", SAID, DONE)
    box.cli("learn")
    box.set(user_words=False)
    box.cli("distill")
    assert DONE in judge.prompts[0] and "bun" not in judge.prompts[0]


def test_a_command_is_kept_whole_but_for_its_random_arguments(box, judge):
    plain = [
        "./scripts/release.sh --tag v2.4.0 --sign",
        "git cherry-pick 3f9a2c1e7b",
        "node dist/main.a1B2c3D4.js",
    ]
    steps = [row for each in [*plain, "unzip -P Tq7vLm29xWa a.zip"] for row in called("Bash", command=each)]
    transcript(box, "first", said(SAID), *steps, replied(DONE))
    box.cli("learn")
    box.cli("distill")
    assert all(each in judge.prompts[0] for each in [*plain, "unzip -P [REDACTED] a.zip"])


def test_spaces_in_a_chinese_quotation_do_not_matter_and_items_beyond_the_limit_are_told(box, judge):
    items = [item("测试用 bun。", "我们这里用bun，不用 npm")] * 32
    report = distil(box, judge, "first", "我们这里用 bun，\n不用 npm。", *items)
    assert len(report["learned"]) == 1 and [each["text"] for each in report["refused"]] == ["2 more items"]


def test_a_client_that_is_not_installed_is_named_and_gets_no_stand_in(box):
    transcript(box, "first", SAID, DONE)
    box.cli("learn")
    with patch("shutil.which", return_value=None):
        assert "`claude` was not found" in box.cli("distill", fails=True).err


def test_later_words_replace_earlier_ones_and_undo_reverts_that(store, judge):
    old = learn_bun(store, judge)
    stale = distil(
        store, judge, "older", "For packages we have moved to pnpm.", PNPM | {"replaces": [old]}, days=20
    )
    assert "later words" in stale["refused"][0]["reason"]
    report = distil(
        store, judge, "later", "No more bun: we have moved to pnpm.", PNPM | {"replaces": [old]}, days=2
    )
    assert old in judge.prompts[-1] and store.texts() == [PNPM["text"]]
    assert store.json("show", old)["replaced_by"] == report["learned"][0]["id"]
    store.cli("undo")
    assert store.texts() == [BUN["text"]]


@pytest.mark.parametrize(("choice", "kept"), [("newer", [0]), ("older", [1]), ("both", [0, 1])])
def test_a_memory_of_the_users_is_not_replaced_but_goes_to_review(store, judge, choice, kept):
    texts = ["Install packages with yarn.", PNPM["text"]]
    own = store.add(texts[0], "-k", "constraint")
    distil(store, judge, "first", "For packages we have moved to pnpm.", PNPM | {"replaces": [own]})
    told = start(store).partition("The last conversation")[0]
    assert "yarn" in told and "pnpm" not in told
    (asked,) = store.json("review")["items"]
    store.cli("review", asked["id"], choice)
    assert sorted(store.texts()) == sorted(texts[n] for n in kept)
    assert store.json("review")["items"] == [] and store.texts("list", "--tag", "learned") == []


@pytest.mark.parametrize("ending", [["undo"], ["forget", "ID"], ["purge", "ID", "--yes"]])
def test_what_the_user_removed_is_not_learned_again(store, judge, ending):
    key = learn_bun(store, judge)
    store.cli(*(word.replace("ID", key) for word in ending))
    reworded = [item("Never run the tests with npm; use bun.", "Tests go through bun")] * (
        "purge" not in ending
    )
    distil(store, judge, "second", f"Tests go through bun. {SAID}", BUN, *reworded, days=3)
    assert store.texts() == []


@pytest.mark.parametrize(
    ("declined", "others"),
    [
        ("Run the tests with npm, never bun.", [BUN["text"], "Never run the tests with npm; use bun."]),
        ("Install packages with npm.", ["Never install packages with npm.", "Update the changelog."]),
        ("테스트는 항상 먼저 실행하세요.", ["금액은 정수로 저장하세요."]),
        ("提交前先跑测试。", ["推送前先做备份。"]),
    ],
)
def test_the_opposite_of_what_was_declined_or_another_rule_is_learned(box, judge, declined, others):
    box.cli("forget", distil(box, judge, "first", SAID, BUN | {"text": declined})["learned"][0]["id"])
    report = distil(box, judge, "second", SAID, *(BUN | {"text": text} for text in others), days=3)
    assert report["refused"] == [] and others[0] in box.texts()


def test_what_was_accepted_and_then_forgotten_is_declined(store, judge):
    key = learn_bun(store, judge)
    store.cli("review", store.json("review")["items"][0]["id"], "accept")
    store.cli("forget", key)
    distil(store, judge, "second", SAID, BUN | {"text": "Use bun for the tests, never npm."}, days=3)
    assert store.texts() == [] and f"[{key}] (DECLINED)" in judge.prompts[-1]


def test_a_declined_memory_is_shown_only_to_the_judge_of_its_conversation(box, judge):
    box.cli("forget", learn_bun(box, judge))
    del box.env["MEMORY_SERVER_DISTILL_COMMAND"]
    transcript(box, "second", "Paint the footer.", "Painted.")
    WRITERS["codex"](box, "third", box.project)
    box.cli("learn")
    shown = {}

    def ask(self, prompt, seconds):
        shown[self.client] = BUN["text"] in prompt
        return '{"memories": []}'

    with (
        patch("memory_server.distill.backlog.IDLE_MINUTES", -1),
        patch.multiple("memory_server.distill.judge.Judge", ask=ask, obstacle=lambda _: None),
    ):
        box.cli("distill")
    assert shown == {"claude-code": True, "codex": False}


def test_a_replaced_memory_stays_retired_for_older_words_and_when_its_successor_is_purged(store, judge):
    old = learn_bun(store, judge)
    distil(store, judge, "later", "No more bun: we have moved to pnpm.", PNPM | {"replaces": [old]}, days=8)
    assert "Later words" in distil(store, judge, "older", SAID, BUN, days=20)["refused"][0]["reason"]
    assert PNPM["text"] in store.cli("purge", "later", "--dry-run").out
    store.cli("purge", "later", "--yes")
    shown = store.json("show", old)
    assert (shown["status"], shown["replaced_by"]) == ("archived", None)


def test_an_edited_memory_outlives_its_episode_and_is_still_not_shared(store, judge):
    key = learn_bun(store, judge)
    store.cli("edit", key, "--text", "My own words.")
    store.cli("purge", "first", "--yes")
    assert store.texts() == ["My own words."] and store.json("show", key)["quote"] is None
    assert [each["kind"] for each in store.json("review")["items"]] == ["learned"]


def test_remembering_a_learned_text_takes_its_place(store, judge):
    key = learn_bun(store, judge)
    own = store.add(BUN["text"], "-k", "constraint")
    assert store.texts() == [BUN["text"]] and store.json("show", key)["replaced_by"] == own


@pytest.mark.full
def test_a_disputed_memory_is_held_back_and_the_page_says_what_keeping_it_does(store, judge):
    box = store
    own = box.add("Run the tests with npm.", "-k", "constraint")
    key = distil(box, judge, "first", SAID, BUN | {"replaces": [own]})["learned"][0]["id"]
    assert BUN["text"] not in box.bash("PreToolUse", "npm test")[1]
    with page_of(box) as address, urlopen(address.replace("/?", "/review?")) as response:
        page = response.read().decode()
    assert BUN["quote"] in page and f"“Keep both”: That accepts [{key}], and pins it." in page


@pytest.mark.full
def test_it_is_briefed_within_its_budget_and_the_list_stays_short(box, judge):
    for batch in range(3):
        rules = [
            f"Service {batch}{n} listens on port {4000 + 100 * batch + n} and needs the staging tunnel."
            for n in range(25)
        ]
        distil(
            box,
            judge,
            f"s{batch}",
            " ".join(rules),
            *(item(rule, rule, always=True) for rule in rules),
            days=9 - batch,
        )
    assert len(box.texts("list", "-n", 100)) == 50
    for text in (
        start(box),
        compact(box),
        box.told("SubagentStart", agent_id="helper")[1],
        box.cli("briefing").out,
    ):
        learned = text[text.index("Learned from") :].partition("The last conversation")[0]
        assert 400 < tokens(learned) <= 500 and "Service 2" in learned


def test_a_memory_is_shown_once_before_its_command_and_denies_nothing(store, judge):
    distil(store, judge, "first", SAID, BUN | {"always": False})
    store.add("A push deploys to staging.", "--command", "git push")
    assert store.bash("PreToolUse", "npm run build") == (None, "")
    decision, text = store.bash("PreToolUse", "cd web && npm test -- cart")
    assert not decision and "learned" in text and BUN["text"] in text
    assert store.bash("PreToolUse", "npm test") == (None, "")
    assert "staging" in store.bash("PreToolUse", "git push origin")[1]
    call = {"tool_name": "Shell", "tool_input": {"command": "git push"}, "session": "other"}
    assert "staging" not in store.hook("preToolUse", "cursor", **call)
    assert "staging" in store.hook("postToolUse", "cursor", **call)


def test_an_accepted_memory_is_ordinary_and_stays_in_the_briefing(store, judge):
    key = learn_bun(store, judge)
    (asked,) = store.json("review")["items"]
    assert BUN["quote"] in store.cli("review", "--list").out
    store.cli("review", asked["id"], "accept")
    assert f"Rules in force:\n[{key}]" in start(store) and "Learned from" not in start(store)
    store.cli("share", key)
    shared = (store.project / ".memory" / f"{key}.md").read_text()
    assert "npm test" in shared and BUN["quote"] not in shared
    store.cli("purge", "first", "--yes")
    assert store.texts() == [BUN["text"]] and store.json("show", key)["quote"] is None


def test_purging_an_episode_erases_what_was_learned_only_from_it(store, judge):
    quokka = item("The quokka service is never restarted.", "Never restart the quokka service")
    distil(store, judge, "first", f"{SAID} Never restart the quokka service.", BUN, quokka | {"always": True})
    distil(store, judge, "second", "Tests go through bun.", BUN | {"quote": "Tests go through bun"}, days=3)
    assert "quokka" in start(store)
    store.cli("backup")
    assert "1 memory" in store.cli("purge", "first", "--yes").out
    store.close()
    assert store.texts() == [BUN["text"]]
    assert b"quokka" not in store.stored_bytes() and b"bun here" not in store.stored_bytes()
    store.cli("purge", "--past", "--yes")
    assert store.texts("list", "--all") == []


def test_an_export_keeps_the_quotation(box, new_box, judge):
    key, other = learn_bun(box, judge), new_box("other")
    box.cli("export", box.folder / "all.jsonl")
    other.cli("import", box.folder / "all.jsonl")
    assert BUN["quote"] in other.cli("show", key).out and "Learned from" in start(other)


# By itself.


def test_install_asks_on_a_terminal_and_otherwise_leaves_it_off(box):
    assert "Distilling is off" in box.cli("install", "claude-code").err
    with patch("memory_server.cli.connect.sys") as fake, patch("typer.confirm", return_value=True) as confirm:
        fake.stdin.isatty = lambda: True
        first, second = (box.cli("install", "claude-code").err for _ in range(2))
    assert (
        "your own login" in first
        and "2,000 tokens" in first
        and confirm.call_count == 1
        and "is on" in second
    )
    assert "Distilling is off" in box.cli("install", "claude-code", "--no-distill").err


@pytest.mark.parametrize(
    "command", ["memserver distill", "memserver install --distill", "MEMORY_SERVER_DISTILL=1 claude"]
)
def test_the_agent_must_ask(box, command):
    box.cli("learn")
    assert box.bash("PreToolUse", command)[0] == "ask"
    assert not box.bash("PreToolUse", "memserver distill --dry-run")[0]


def test_a_yes_for_a_command_is_no_yes_for_the_client(box, judge):
    transcript(box, "first", SAID, DONE)
    box.cli("learn")
    box.cli("install", "claude-code", "--distill")
    del box.env["MEMORY_SERVER_DISTILL_COMMAND"]
    with patch("memory_server.operations.past.distilling.Distiller") as distiller:
        box.distill_unasked()
    assert not distiller.called and "you said yes with" in " ".join(box.cli().out.split())
    assert "is on" in box.cli("install", "claude-code", "--distill").err


def test_doctor_names_what_stops_it_and_no_judge_that_is_out_of_use(box, judge):
    def warnings():
        return " ".join(box.cli("doctor").out.split())

    transcript(box, "first", SAID, DONE)
    box.cli("learn")
    judge.does(err="Not logged in", code=1)
    box.cli("distill", fails=True)
    box.set(distill=True, distill_command='llm "x', distill_daily_tokens=500)
    said = warnings()
    assert "Correct its quotes" in said and "smallest prompt" in said and "Not logged in" not in said
    for damage in ('{"failures": null}', '{"failures": {"x": {}}}', '{"on": tr'):
        (box.home / "distill.json").write_text(damage)
        assert "is damaged" in warnings()


@pytest.mark.full
def test_it_runs_when_a_conversation_ends_and_the_user_is_told_once(box, judge):
    judge.replies(BUN)
    box.cli("install", "claude-code")
    for session in ("before", "after"):
        converse(box, session, SAID, DONE)
        box.hook("SessionEnd", session=session, reason="other")
        assert len(judge.calls) == (session == "after")
        box.cli("install", "claude-code", "--distill")
    first, second = (json.loads(box.hook("UserPromptSubmit", session="next", prompt=p) or "{}") for p in "ab")
    assert "Learned 1 memory" in first["systemMessage"] and "systemMessage" not in second
    assert "last ran" in box.cli().out and f"{tokens(judge.prompts[0]):,}" in box.cli("doctor").out


def test_unasked_it_keeps_to_the_cap_and_rests_after_a_failure(box, judge):
    for n in range(6):
        transcript(box, f"s{n}", f"Request {n}: {'make it so, ' * 60}", DONE, start=ago(9 - n))
    box.cli("learn")
    box.set(distill=True, distill_daily_tokens=1500)
    for _ in range(2):
        box.distill_unasked()
    assert 1000 < sum(map(tokens, judge.prompts)) <= 1500 and "Request 5" not in "".join(judge.prompts)
    box.set(distill_daily_tokens=50_000)
    judge.does(err="Not logged in", code=1)
    before = len(judge.calls)
    for _ in range(2):
        box.distill_unasked()
    assert len(judge.calls) == before + 1 and "Not logged in" in box.cli().out


def test_a_new_user_is_led_on_before_anything_is_sent(box):
    box.cli("install", "claude-code")
    box.hook("SessionStart", source="startup")
    assert "memserver learn" in box.cli("distill", fails=True).err
    transcript(box, "first", SAID, DONE)
    box.cli("learn")
    box.set(distill_command="no-such-judge")
    planned = box.json("distill", "--dry-run")
    assert planned["tokens"] > 0 and "no-such-judge" in planned["errors"][0]
