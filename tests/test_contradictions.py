"""What goes against a rule or a decision is flagged when it is typed or stored, and marked wherever it is shown."""

import pytest
from support.conversation import compact, say

from memory_server.memories.conflicts import contradiction
from memory_server.memory import Memory

OPPOSED = [
    ("Never use Redis", "I changed the queue to use Redis"),
    ("Indent with tabs, not spaces", "Indent with spaces, not tabs"),
    ("Prefer rebase over merge", "Prefer merge over rebase"),
    ("Always run the linter before committing", "no need to run the linter anymore"),
    ("Always run the linter before committing", "stop running the linter"),
    ("Always run the linter before committing", "we dropped the linter rule"),
    ("No mocks in tests.", "actually mocks are fine for the HTTP layer"),
    ("No pip install.", "pip install is fine now"),
    ("Never push to main.", "You can push to main now."),
    ("Don't commit to master directly.", "commit this to master directly"),
    ("Use pnpm, not npm.", "Let's use npm from now on."),
    ("Use pnpm.", "Switch from pnpm to bun."),
    ("Use tabs for indentation.", "Don't use tabs any more."),
    ("Never edit generated files.", "It's ok to touch the generated code."),
    ("Always run the linter before a commit.", "No need to run the linter before a commit."),
    ("Default exports are forbidden.", "Feel free to add default exports."),
    ("Avoid lodash, moment or jquery.", "moment is allowed again"),
    ("No mocks in tests.", "Forget the rule about mocks."),
]
COMPATIBLE = [
    ("All tests must pass before merging", "tests don't pass anymore"),
    ("Always run the linter before committing", "you don't run the linter anymore!"),
    ("Never push directly to main", "you pushed directly to main again!"),
    ("Never push directly to main", "why did you push to main?!"),
    ("Never push directly to main", "I pushed to main myself, continue"),
    ("No mocks in tests", "You used mocks in the tests again."),
    ("Always run the linter before committing", "you didn't run the linter"),
    ("No mocks in tests.", "Remove the mocks from the billing tests, please."),
    ("No mocks in tests.", "Are mocks fine here?"),
    ("No mocks in tests.", "Mocks are not fine."),
    ("No mocks in tests.", "The tests are fine."),
    ("No mocks, except for the HTTP layer.", "Mocks are fine for the HTTP layer."),
    ("Never push to main.", "You can push now."),
    ("Never push to main.", "Don't push to main."),
    ("Use pnpm, not npm.", "Use pnpm for the docs site."),
    ("Use pnpm, not npm.", "Publish the package to npm."),
    ("Billing uses Postgres.", "Billing uses Redis for rate limits."),
]


@pytest.mark.parametrize(("rule", "words"), OPPOSED + COMPATIBLE)
def test_wording(rule, words):
    found = contradiction(*(Memory(id="", kind="constraint", text=text) for text in (rule, words)))
    assert bool(found) == ((rule, words) in OPPOSED)


def test_a_prompt_that_may_change_a_rule_says_so_in_place_of_the_reminder(box):
    box.set(remind_prompts=1)
    key = box.add("No mocks in tests.", "--kind", "constraint")
    told = say(box, "actually mocks are fine for the HTTP layer")
    assert (
        "may change" in told and f"[{key}]" in told and "`replaces`" in told and "still in force" not in told
    )
    marked = f"[{key}] (may conflict with what the user said"
    assert marked in say(box, "Go on.") and marked in compact(box)
    assert "conflict" not in say(box, "Go on.", session="other") and box.json("review")["items"] == []


def test_a_prompt_that_takes_up_a_rejected_option(box):
    key = box.add(
        "Sessions are kept in Postgres.", "--kind", "decision", "--rejected", "Redis (one more server)"
    )
    assert "may change" not in say(box, "Why didn't we use Redis?")
    assert f"may change a stored rule or decision:\n[{key}]" in say(box, "Let's use Redis after all.")


def test_a_stored_contradiction_is_flagged_marked_and_queued(store):
    rule = store.add("No pip install.", "--kind", "constraint")
    old = store.add(
        "Jobs are queued in Postgres.", "--kind", "decision", "--rejected", "Redis", "--path", "jobs/**"
    )
    store.write("jobs/a.py", "")
    with store.agent() as agent:
        reply = agent("remember", text="pip install is fine now")
        assert "may conflict" in reply and f"[{rule}]" in reply
        new = agent.remember("Queue jobs with Redis.", kind="decision")
        assert "conflict" not in agent("remember", text="We do not use Redis for locks.", kind="decision")
        shown = [agent("briefing"), agent("recall", query="job queue"), agent("recall", ids=[old])]
    read = store.told("PostToolUse", tool_name="Read", tool_input={"file_path": "jobs/a.py"})[1]
    assert all(f"may conflict with {new}" in text for text in (*shown, read))
    assert f"[{rule}] (may conflict with" in shown[0] and "conflict" in store.cli("list").out
    assert store.json("show", new)["conflicts"] == [old]
    items = store.json("review")["items"]
    assert [item["kind"] for item in items] == ["conflict"] * 2 and '"Redis"' in items[1]["reason"]
    store.cli("review", items[0]["id"], "both")
    store.cli("forget", new)
    assert "conflict" not in store.cli("briefing").out


def test_a_correction_is_no_conflict_but_an_edit_may_be(box):
    old = box.add("No mocks in tests.", "--kind", "constraint")
    new = box.json("remember", "Mocks are fine in tests.", "--replaces", old)
    other = box.add("Keep fixtures small.", "--kind", "constraint")
    assert new["conflicts"] == []
    assert f"may conflict with [{new['id']}]" in box.cli("edit", other, "--text", "Never use mocks.").err


def test_a_conflict_with_a_global_rule_stays_in_its_project(box):
    box.add("pip install is fine here.", "--kind", "decision")
    assert box.json("remember", "No pip install.", "--kind", "constraint", "--scope", "global")["conflicts"]
    elsewhere = box.repository("other")
    assert box.json("review", cwd=elsewhere)["items"] == [] and len(box.json("review")["items"]) == 1
    assert "conflict" not in box.cli("briefing", cwd=elsewhere).out
