import json

import pytest
from support.past import called, said, transcript
from support.transcripts import write_transcript


def test_it_measures_the_projects_latest_transcript_without_a_store(new_box):
    box = new_box()
    assert "no transcript" in box.cli("audit", fails=True).err
    write_transcript(box)
    report = box.json("audit")
    assert [
        report[name] for name in ("turns", "tool_calls", "tool_errors", "compactions", "skipped_rows")
    ] == [6, 6, 2, 1, 1]
    assert report["total_tokens"] == 21 * 30_000 + 6 * 15 and report["context"][0] == 30_010
    assert report["summaries"][0]["dropped"] == ["Never edit migrations."]
    assert report["rereads"] == [{"path": "cart.py", "again": 1, "tokens": 2250}]
    assert report["repeated_failures"] == [{"command": "pytest", "error": "KeyError: 'qty'", "count": 2}]
    assert "Hand off now" in box.cli("audit").out and "630,090" in box.cli("audit", "--all").out
    assert not box.home.exists()


def test_offers_are_stored_only_on_confirmation(box):
    write_transcript(box)
    box.cli("audit", "--remember")
    assert box.texts() == []
    box.cli("audit", "--remember", stdin="y\nn\ny\n")
    assert [(m["text"], m["fix"]) for m in box.exported()] == [
        ("Never edit migrations.", None),
        ("`pytest` failed.", "It passed after: edited cart.py"),
    ]


def test_the_hooks_warn_the_user_once_for_size_and_once_for_spend(box):
    box.set(warn_spent_tokens=600_000)
    path = str(write_transcript(box))
    notices = [
        json.loads(box.hook("UserPromptSubmit", prompt="ok", transcript_path=path) or "{}") for _ in range(3)
    ]
    assert (
        "180,010" in notices[0]["systemMessage"]
        and "630,090" in notices[1]["systemMessage"]
        and notices[2] == {}
    )


@pytest.mark.parametrize(("name", "counts"), [("compacted", [186, 7, 1]), ("older-client", [71, 6, 0])])
def test_real_transcripts(box, shared, name, counts):
    report = box.json("audit", shared / "data" / "transcripts" / f"{name}.jsonl")
    assert [report[count] for count in ("tool_calls", "tool_errors", "compactions")] == counts


def test_a_real_dropped_rule_is_named(box, shared):
    assert (
        "Never edit anything under migrations/"
        in box.cli("audit", shared / "clients/transcripts/failure_rule_manual_compact.jsonl").out
    )


DOCUMENT = "# Release guide\n\n## Steps\n\nNever release on a Friday.\n" + "The steps follow in order. " * 20
SUMMARY = said("Work went on.") | {"isCompactSummary": True}


def audited(box, *rows):
    return box.json("audit", transcript(box, "s1", *rows))


def injection(text):
    return {"type": "attachment", "attachment": {"type": "hook_additional_context", "content": [text]}}


def test_only_the_users_own_rules_are_dropped_and_only_lasting_ones_offered(box):
    lasting = ["Never edit migrations.", "From now on, write dates as ISO 8601.", "Always\xa0run the linter."]
    for_the_task = ["Don't touch the billing folder.", "Never rename exports in this PR."]
    others = [
        "Don't fix anything yet.",
        "Yes, go ahead and merge. No, the other one. I don't like it.",
        "The panel always shows expanded, and it must be blue.",
        'Why does it print "Never run this as root"? Should we never cache?',
        "The vendor wrote this:\nAlways rotate the keys weekly.",
        "> Never retry a payment.\nIs that true",
        "You are a reviewer of this change. Do not read other comments. " + "Check each file. " * 40,
        "Never use mocks.",
        "Actually, mocks are fine.",
    ]
    not_typed = [
        said("Always squash commits.") | {"isMeta": True},
        said("Implement the following plan:\n\nNever skip a step."),
        said('<teammate-message teammate_id="qa">Never merge on red.</teammate-message>'),
        said("<command-name>/review</command-name>"),
    ]
    typed = [*lasting[:2], f"{lasting[2]}\n\n{DOCUMENT}", *for_the_task, *others]
    report = audited(box, *map(said, typed), *not_typed, SUMMARY)
    assert report["summaries"][0]["dropped"] == lasting + for_the_task
    assert [offer["text"] for offer in report["offers"]] == lasting
    assert report["prompts"] == len(typed)


def test_the_hooks_are_advised_only_where_they_are_missing(box):
    rows = [said("Never edit migrations."), SUMMARY]
    assert "install the hooks" in audited(box, *rows, injection("Another tool's note."))["advice"][0]
    assert "install" not in audited(box, injection("memory-server: Rules:"), *rows)["advice"][0]
    box.cli("install", "claude-code", "--scope", "project")
    (advice,) = audited(box, *rows)["advice"]
    assert "dropped 1 rule" in advice and "install" not in advice


@pytest.mark.parametrize(
    "then",
    [
        said("I repeat: never edit migrations."),
        said("The user said never to edit migrations.") | {"isCompactSummary": True},
        injection("memory-server: > Never edit migrations."),
    ],
)
def test_a_rule_that_came_back_needs_no_advice(box, then):
    assert audited(box, said("Never edit migrations."), SUMMARY, then)["advice"] == []


def test_advice_fits_what_happened(box):
    large = "x " * 9000
    quiet = [
        *called("Agent", large, description="Survey"),
        *called("Bash", large, command="memserver run --max-tokens 9000 -- make"),
        *(row | {"isSidechain": True} for row in called("Read", large, file_path="a.py")),
        *(row for name in ("make a", "make b") for row in called("Bash", "Exit code 1", True, command=name)),
        *called("Bash", "Exit code 1\nKeyError: 'qty'", True, command="pytest"),
        *called("Edit", file_path="cart.py"),
        *called("Bash", "Command running in background with ID: b1", command="pytest"),
        *called("Bash", "1 failed", command="pytest | tail"),
    ]
    report = audited(box, *quiet)
    assert report["advice"] == report["offers"] == report["repeated_failures"] == []
    for command, advice in (("git diff", "line ranges"), ("make", "memserver run")):
        assert [
            advice in line for line in audited(box, *called("Bash", large, command=command))["advice"]
        ] == [True]
