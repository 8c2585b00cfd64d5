import json
import re

import pytest
from harness import write_lines


def user(content, **more):
    return {"type": "user", "message": {"content": content}, **more}


def step(n, tool, given, result, failed=False):
    usage = {"input_tokens": 10, "cache_read_input_tokens": n * 30_000, "output_tokens": 5}
    for block in (
        {"type": "text", "text": "Next."},
        {"type": "tool_use", "id": f"t{n}", "name": tool, "input": given},
    ):
        yield {"type": "assistant", "message": {"id": f"m{n}", "usage": usage, "content": [block]}}
    yield user([{"type": "tool_result", "tool_use_id": f"t{n}", "content": result, "is_error": failed}])


def write_transcript(box):
    rows = [
        user("Fix the cart. Never edit migrations. Always keep money in cents."),
        *(row for n in (1, 2) for row in step(n, "Read", {"file_path": "cart.py"}, "x" * 9000)),
        *(
            row
            for n in (3, 4)
            for row in step(n, "Bash", {"command": "pytest"}, f"a.py:{n}\nKeyError: 'qty'", True)
        ),
        {"type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": "auto"}},
        user("Money is always kept in cents.", isCompactSummary=True),
        {"type": "novel", "message": 7},
        *step(5, "Edit", {"file_path": "cart.py"}, "ok"),
        *step(6, "Bash", {"command": "pytest"}, "passed"),
    ]
    folder = box.user_home / ".claude" / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(box.project))
    folder.mkdir(parents=True)
    with write_lines(folder / "session.jsonl", rows).open("a") as stream:
        stream.write('{"type": "assistant", "mess')
    return folder / "session.jsonl"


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
