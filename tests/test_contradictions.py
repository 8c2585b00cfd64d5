"""A contradiction in close words is shown to its writer, queued by upkeep, and marked wherever it is shown."""

import pytest


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Always squash commits before merging.", "Never squash commits before merging."),
        ("Always squash.", "Never squash."),
        ("The request timeout is 30 seconds.", "The request timeout is 60 seconds."),
        ("Use pnpm, not npm.", "Use npm, not pnpm."),
    ],
)
def test_it_is_shown_as_similar_and_then_queued_and_never_merged(box, first, second):
    old = box.add(first, "--kind", "constraint")
    assert f"that id:\n[{old}]" in box.cli("remember", second, "--kind", "constraint").out
    report = box.json("upkeep")
    assert (report["merged"], report["queued"]) == (0, 1) and len(box.texts()) == 2
    assert [item["kind"] for item in box.json("review")["items"]] == ["conflict"]


@pytest.mark.full
def test_a_queued_conflict_is_marked_until_it_is_settled(store):
    old, new = (
        store.add(f"{word} retry a failed job.", "--kind", "constraint", "--path", "jobs/**")
        for word in ("Always", "Never")
    )
    store.write("jobs/a.py", "")
    store.cli("upkeep")
    with store.agent() as agent:
        shown = [agent("recall", query="retry a job"), agent("recall", ids=[old])]
    read = store.told("PostToolUse", tool_name="Read", tool_input={"file_path": "jobs/a.py"})[1]
    assert all(f"may conflict with {new}" in text for text in (*shown, read))
    assert "conflict" in store.cli("list").out and store.json("show", new)["conflicts"] == [old]
    store.cli("review", store.json("review")["items"][0]["id"], "both")
    assert "conflict" not in store.cli("list").out
