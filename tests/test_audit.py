import json

import pytest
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
