"""Each answer in review is one run, which the history lists and `undo` reverts."""

import os
import re
import subprocess
import sys
import time

import pytest
from support.judge import item, learn
from support.past import transcript

BUN = item("Run the tests with bun.", "we use bun here, not npm", always=True, commands=["npm test"])
RULE = "---\npinned: true\nforbid_commands: [npm]\n---\nNo npm.\n"
CHANGED = "---\npinned: true\nask: true\nforbid_commands: [yarn]\nonly_on: [main]\n---\nNo npm.\n"
TYPED = "Always update the changelog."


def the_item(box):
    (found,) = box.json("review")["items"]
    return found


def answer(box, choice, *options):
    return box.json("review", the_item(box)["id"], choice, *options)["run"]


def verdicts(box):
    return [box.bash("PreToolUse", command)[0] for command in ("npm test", "yarn", "git merge --squash")]


def state(box):
    fields = ("id", "text", "kind", "pinned", "forbid_commands", "ask", "tags", "source", "stale", "quote")
    return {
        "queue": [(each["id"], each["reason"]) for each in box.json("review")["items"]],
        "memories": sorted([memory[name] for name in fields] for memory in box.json("list")),
        "rules": [memory["text"] for memory in box.json("briefing")["rules"]],
        "guard": verdicts(box),
        "files": {path.name: path.read_text() for path in box.project.glob(".memory/*")},
    }


def conflict(box):
    box.add("Never squash commits.", "--forbid-command", "git merge --squash")
    box.add("Always squash commits.", "-k", "constraint")
    box.cli("upkeep")


def duplicate(box):
    old = box.add("Never squash commits.", "--forbid-command", "git merge --squash")
    box.add("Never squash commits!", "--replaces", old, "--why", "Bisecting.")
    box.cli("restore", old)


def stale(box):
    path = box.write("pay.py", "def charge_card(): ...")
    box.add("Never retry `charge_card`.", "--path", "pay.py", "--forbid-command", "yarn")
    path.unlink()
    box.cli("upkeep")


def typed(box):
    for session in "abc":
        transcript(box, session, TYPED, "Done.")
    box.cli("learn")


def shared(box):
    box.write(".memory/rule.md", RULE)


def shared_change(box):
    shared(box)
    answer(box, "accept")
    box.write(".memory/rule.md", CHANGED)


def learned(box):
    return learn(box, BUN)[0]


def learned_rival(box):
    learn(box, BUN | {"replaces": [box.add("Run the tests with npm, not bun.", "--forbid-command", "yarn")]})


ANSWERS = [
    (conflict, "squash", ["both", "newer", "older"]),
    (duplicate, "squash", ["newer", "older"]),
    (stale, "charge_card", ["keep", "forget"]),
    (typed, "changelog", ["accept", "decline"]),
    (shared, "No npm", ["accept", "decline"]),
    (shared_change, "No npm", ["accept", "decline"]),
    (learned, "with bun", ["accept", "forget", "share", "guard"]),
    (learned_rival, "with bun", ["both", "newer", "older"]),
]


@pytest.mark.parametrize(("ask", "words", "choices"), ANSWERS, ids=[each[0].__name__ for each in ANSWERS])
@pytest.mark.full
def test_every_answer_is_one_run_that_is_listed_and_can_be_undone(store, ask, words, choices):
    ask(store)
    before = state(store)
    for choice in choices:
        earlier = {change["run"] for change in store.json("history", "-n", 99)["changes"]}
        run = answer(store, choice, *["--forbid-command", "npm test"] * (choice == "guard"))
        assert store.json("review")["items"] == [], choice
        history = store.json("history", "-n", 99)
        assert {change["run"] for change in history["changes"]} - earlier <= {run}, choice
        latest = history["runs"][0]
        assert (latest["id"], latest["answer"]["choice"]) == (run, choice) and words in latest["summary"]
        assert "Undid the answer" in store.cli("undo", run).out
        assert state(store) == before, choice
        assert store.json("history", run)["runs"][0]["undone_at"]
        assert "already undone" in store.cli("undo", run, fails=True).err


def test_a_learned_memory_becomes_a_guard_only_with_a_pattern_that_was_given(store):
    learn(store, BUN | {"kind": "note"})
    before, key = state(store), the_item(store)["id"]
    assert "needs something to forbid" in store.cli("review", key, "guard", fails=True).err
    store.cli("review", key, "guard", "--forbid-command", r"npm\s+test", fails=True)
    store.cli("review", key, "accept", "--ask", fails=True)
    store.cli("edit", before["memories"][0][0], "--forbid-command", "npm", fails=True)
    assert state(store) == before
    assert "memserver undo" in store.cli("review", stdin="g\nnpm test\n\ny\n").out
    assert verdicts(store) == ["ask", None, None]


def test_the_terminal_says_when_a_memory_arrives_who_spoke_and_what_an_answer_did(store):
    notes = [
        item(f"{name} needs the VPN.", f"you need the VPN for {name}", "note") for name in ("Mail", "CI")
    ]
    learn(store, *notes, BUN)
    done = store.cli("review", stdin="?\na\na\nf\n")
    assert "That is not a choice here" in done.err and done.out.count("only advises") == 1
    assert f'"{BUN["quote"]}" (You, ' in done.out
    assert "Arrives in every briefing; before `npm test`" in done.out
    said = re.findall(r"(\w[\w ]*) the learned memory “", done.out)
    assert said == ["Accepted and pinned", "Accepted", "Forgot"]


def use_editor(box, old, new):
    script = box.write(
        "editor.py",
        "import pathlib, sys\n"
        "file = pathlib.Path(sys.argv[1])\n"
        f"file.write_text(file.read_text().replace({old!r}, {new!r}))\n",
    )
    box.env |= {"EDITOR": f"{sys.executable} {script}", "TMPDIR": str(box.folder)}


def test_an_edit_in_the_terminal_is_an_answer_unless_it_changes_nothing(store):
    learned(store)
    before = state(store)
    use_editor(store, "the tests", "all tests")
    done = store.cli("review", stdin="e\ne\ns\n")
    assert done.out.count("Edited") == done.err.count("Nothing was changed.") == 1
    (run,) = re.findall(r"`memserver undo (\w+)`", done.out)
    latest = store.json("history")["runs"][0]
    assert (latest["id"], latest["summary"]) == (run, "Edited the learned memory “Run all tests with bun.”")
    store.cli("undo", run)
    assert state(store) == before

    use_editor(store, "kind: constraint", "kind: rool")
    assert "Your edit is kept in" in store.cli("review", stdin="e\n").err and state(store) == before
    use_editor(store, "pinned: false", "pinned: true")
    said = store.cli("review", stdin="e\n").err
    assert "counts as accepted" in said and "No single review item" not in said


def test_a_shared_memory_is_edited_twice_and_then_kept(box):
    conflict(box)
    box.cli("share", *(memory["id"] for memory in the_item(box)["memories"]))
    use_editor(box, "squash commits", "squash commits soon")
    assert box.cli("review", stdin="e\nn\ne\nn\nn\n").out.count("memserver undo") == 3
    assert box.texts() == ["Always squash commits soon soon."]


def test_a_share_that_cannot_be_written_accepts_nothing(store):
    learned(store)
    store.write(".memory", "A file is in the way.")
    before = state(store)
    assert "cannot be written" in store.cli("review", the_item(store)["id"], "share", fails=True).err
    assert state(store) == before


def test_a_bare_undo_passes_over_answers_and_an_agent_is_asked(box):
    box.load([{"text": "The logo is blue."}])
    shared(box)
    key = the_item(box)["id"]
    run = answer(box, "accept")
    assert box.json("undo")["kind"] == "import" and verdicts(box)[0] == "deny"
    for command in (f"undo {run}", f"review {key} share", f"review {key} guard --forbid-command x --ask"):
        assert box.bash("PreToolUse", f"memserver {command}")[0] == "ask"


def test_an_acceptance_is_undone_whole_or_not_at_all(store):
    key = learned(store)
    run = answer(store, "accept")
    store.cli("edit", key, "--forbid-command", "npm test")
    assert "Nothing was undone" in store.cli("undo", run, fails=True).err and verdicts(store)[0] == "deny"
    store.cli("undo", store.json("history")["changes"][0]["run"])
    store.cli("undo", run)
    assert the_item(store)["kind"] == "learned"
    undoing = store.json("history")["changes"][0]["run"]
    assert "Accept or share the memory again" in store.cli("undo", undoing, fails=True).err


def merged_into_it(box):
    box.add("run the tests with bun", "-k", "constraint", "--tag", "ci")
    assert box.json("upkeep")["merged"] == 1


def merged_into_an_older_one(box):
    box.load([{"text": "run the tests with bun", "kind": "constraint", "created_at": "2020-01-01"}])
    assert box.json("upkeep")["merged"] == 1


def replaced_in_review(box):
    box.add("Never run the tests with bun.", "-k", "constraint")
    box.cli("upkeep")
    answer(box, "older")


def repeated(box):
    box.cli("remember", BUN["text"], "-k", "constraint")


@pytest.mark.parametrize(
    ("build_on_it", "cause", "theirs"),
    [
        (merged_into_it, "has taken the place of", ["run the tests with bun"]),
        (merged_into_an_older_one, "was merged", ["run the tests with bun"]),
        (replaced_in_review, "has taken the place of", ["Never run the tests with bun."]),
        (repeated, "was remembered again by mate@example.com", []),
    ],
)
@pytest.mark.full
def test_an_acceptance_stays_while_it_stands_for_a_teammates_rule(store, build_on_it, cause, theirs):
    (key,) = learn(store, BUN | {"commands": []})
    run = answer(store, "accept")
    store.set(author="mate@example.com")
    build_on_it(store)
    store.set(author="dev@example.com")
    before = state(store)
    said = " ".join(store.cli("undo", run, fails=True).err.split())
    assert cause in said and state(store) == before
    store.cli("undo", re.search(r"`memserver undo (\w+)`", said)[1])
    store.cli("undo", run)
    assert [m["text"] for m in store.json("list") if m["pinned"]] == theirs
    assert [m["id"] for m in store.json("list", "--tag", "learned")] == [key]


def test_a_run_of_which_nothing_was_undone_can_be_undone_later(store):
    store.load([{"text": "The logo is blue."}])
    learned(store)
    distilled = store.json("history")["runs"][0]["id"]
    run = answer(store, "accept")
    assert store.cli("undo").out.startswith("Nothing was undone")
    assert "(undone)" not in store.cli("history").out
    store.cli("undo", run)
    assert store.json("undo")["run"] == distilled and store.texts() == ["The logo is blue."]


def test_an_acceptance_is_undone_though_the_file_has_moved_on(store):
    shared(store)
    first = answer(store, "accept")
    store.write(".memory/rule.md", CHANGED)
    second = answer(store, "accept")
    store.write(".memory/rule.md", CHANGED.replace("ask: true", "ask: true\nsalience: 0.5"))
    assert verdicts(store)[:2] == [None, "ask"]
    store.cli("undo", second)
    assert verdicts(store)[:2] == ["deny", None] and the_item(store)["accepted"]
    store.cli("undo", first)
    assert verdicts(store)[:2] == [None, None] and not the_item(store)["accepted"]


def test_an_edit_that_accepts_and_a_sharing_are_undone_too(store):
    key = learned(store)
    before = state(store)
    store.cli("edit", key, "--forbid-command", "npm test")
    store.cli("undo", store.json("history")["changes"][0]["run"])
    assert state(store) == before
    answer(store, "accept")
    before = state(store)
    store.cli("share", key)
    store.cli("undo", store.json("history")["changes"][0]["run"])
    assert state(store) == before


def test_an_undo_that_changes_nothing_says_so(box):
    key = learned(box)
    run = answer(box, "forget")
    box.cli("restore", key)
    assert box.cli("undo", run).out.startswith("Nothing was undone")
    assert not box.json("history", run)["runs"][0]["undone_at"]
    for text in ("Port 80.", "The port is 81."):
        box.write(".memory/port.md", text)
        box.cli("list")
    assert "Change the file" in box.cli("undo", box.json("history")["changes"][0]["run"], fails=True).err


@pytest.mark.full
@pytest.mark.parametrize(
    ("ask", "words", "refusal"), [(typed, "changelog", "decline"), (learned, "with bun", "forget")]
)
def test_the_team_keeps_nothing_of_what_was_taken_back_or_declined(box, postgres, ask, words, refusal):
    def in_the_database():
        return subprocess.check_output(["pg_dump", box.env["MEMORY_SERVER_DATABASE_URL"]], text=True)

    box.set(database_url=postgres.new_database())
    ask(box)
    run = answer(box, "accept")
    assert words in in_the_database()
    box.set(author="teammate@example.com")
    box.cli("undo", run, fails=True)
    box.set(author="dev@example.com")
    box.cli("undo", run)
    answer(box, refusal)
    assert words not in in_the_database()
    assert [bool(each["undone_at"]) for each in box.json("history")["runs"][:2]] == [False, True]


@pytest.mark.full
def test_a_wording_from_before_the_acceptance_stays_on_this_machine_until_a_purge(box, postgres):
    box.set(database_url=postgres.new_database())
    (key,) = learn(box, BUN | {"text": "Run the tests on quokka with bun."})
    box.cli("edit", key, "--text", BUN["text"])
    edit = box.json("history")["changes"][0]["run"]
    box.cli("undo", answer(box, "accept"))
    box.cli("undo", edit)
    assert "quokka" in box.texts()[0]
    box.cli("edit", key, "--text", BUN["text"])
    answer(box, "accept")
    assert "quokka" not in box.cli("export", "--all").out
    box.cli("purge", key, "-y")
    assert b"quokka" not in box.stored_bytes()


@pytest.mark.parametrize("ask", [shared, shared_change])
def test_a_waiting_rule_that_was_edited_is_accepted_as_edited(store, ask):
    ask(store)
    store.cli("edit", "rule", "--text", "Never use npm.")
    before = state(store)
    assert the_item(store)["memories"][0]["text"] == "Never use npm."
    run = answer(store, "accept")
    assert store.texts() == ["Never use npm."] and store.json("review")["items"] == []
    assert verdicts(store)[:2] == (["deny", None] if ask is shared else [None, "ask"])
    store.cli("undo", run)
    assert state(store) == before
    answer(store, "accept")
    store.cli("share")
    assert "Never use npm." in (store.project / ".memory/rule.md").read_text()
    assert store.texts() == ["Never use npm."] and store.json("review")["items"] == []


@pytest.mark.parametrize("edited_first", [True, False])
def test_an_edit_goes_before_a_teammates_only_if_it_was_made_in_view_of_it(box, edited_first):
    shared(box)
    answer(box, "accept")
    box.cli("edit", "rule", "--text", "Mine.")
    path = box.write(".memory/rule.md", RULE.replace("No npm.", "Theirs."))
    os.utime(path, (time.time() + (60 if edited_first else -60),) * 2)
    answer(box, "accept")
    assert sorted(box.texts()) == (["Mine.", "Theirs."] if edited_first else ["Mine."])


def test_every_field_that_a_teammate_changed_is_shown_old_beside_new(box):
    shared_change(box)
    changes = {"forbid_commands": [["npm"], ["yarn"]], "ask": [False, True], "only_on": [[], ["main"]]}
    assert the_item(box)["changes"] == changes
    listed = box.cli("review", "--list").out
    assert all(line in listed for line in ("forbid_commands: npm → yarn", "ask: no → yes", "(none) → main"))


def test_review_names_a_shared_file_that_cannot_be_read(box):
    box.write(".memory/rule.md", "<<<<<<< HEAD\n" + RULE)
    assert "rule.md" in (said := box.cli("review").err) and "conflict markers" in said


def test_an_upkeep_that_only_asks_is_a_run_that_must_be_named(store):
    store.load({"text": f"{word} squash commits."} for word in ("Always", "Never"))
    store.cli("upkeep")
    run = store.json("history")["runs"][0]
    assert (run["kind"], run["actions"]) == ("upkeep", {"queued": 1})
    assert "1 question withdrawn" in " ".join(store.cli("undo", run["id"]).out.split())
    assert store.json("review")["items"] == [] and store.json("history")["runs"][0]["undone_at"]
    assert store.json("upkeep")["queued"] == 1
    assert store.json("undo")["kind"] == "import" and store.texts() == []


def record(box, name, word, status="Accepted", date=""):
    text = f"# Squashing\n\n{date}\n\n## Status\n\n{status}\n\n## Decision\n\n{word} squash commits before merging.\n"
    return box.write(f"docs/adr/{name}.md", text)


def sides(box):
    box.cli("upkeep")
    return [memory["source"].split("/")[-1].split(".")[0] for memory in the_item(box)["memories"]]


@pytest.mark.parametrize("how", ["together", "the later one first", "one dated", "both dated"])
def test_records_without_dates_go_by_their_numbers(box, how):
    record(box, "10-never", "Never", date="Date: 2020-01-01" * ("dated" in how))
    if how == "the later one first":
        box.cli("import", ".")
    record(box, "9-always", "Always", date="Date: 2021-01-01" * (how == "both dated"))
    box.cli("import", ".")
    assert sides(box) == ["10-never", "9-always"][:: -1 if how == "both dated" else 1]


def test_records_without_dates_or_numbers_are_not_called_newer_and_older(box):
    record(box, "never", "Never")
    record(box, "always", "Always")
    box.cli("import", ".")
    first, second = sides(box)
    listed = box.cli("review", "--list").out
    assert "both|first|second" in listed and "newer" not in listed and "older" not in listed
    for choice, kept in (("newer", first), ("second", second)):
        run = answer(box, choice)
        assert [kept in memory["source"] for memory in box.json("list")] == [True]
        assert kept in box.json("history")["runs"][0]["summary"].lower().partition(" over ")[0]
        box.cli("undo", run)
    box.cli("review", stdin="1\n")
    assert first in box.json("list")[0]["source"]


@pytest.mark.parametrize("change", ["none", "superseded", "deprecated", "reworded and superseded", "deleted"])
@pytest.mark.full
def test_the_older_record_that_was_kept_stays_at_the_next_import(box, change):
    path = record(box, "0001-always", "Always")
    record(box, "0002-never", "Never")
    box.cli("import", ".")
    box.cli("upkeep")
    answer(box, "older")
    status = "Superseded by ADR 2" if "superseded" in change else change.replace("none", "accepted")
    record(box, "0001-always", "We always" if "reworded" in change else "Always", status)
    if change == "deleted":
        path.unlink()
    for _ in range(2):
        box.cli("import", ".")
        assert ["Always squash" in text for text in box.texts()] == [True]


def test_the_rule_that_was_kept_stays_when_only_its_own_file_is_read_again(box):
    for name, word in (("CLAUDE.md", "Always"), ("AGENTS.md", "Never")):
        box.write(name, f"- {word} squash commits before merging.\n")
        box.cli("import", name)
    box.cli("upkeep")
    answer(box, "older")
    box.write("CLAUDE.md", "- Use tabs.\n")
    box.cli("import", "CLAUDE.md")
    assert sorted(box.texts()) == ["Always squash commits before merging.", "Use tabs."]
