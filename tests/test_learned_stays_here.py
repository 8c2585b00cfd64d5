"""What was learned from the past leaves this machine only once the user has accepted it."""

import subprocess
from datetime import timedelta

import pytest
from support.past import called, said, transcript

from memory_server.memory import utc_now

TEXT = "`wrap quokka test` failed; `quokka test` passed."


def learn_a_fix(box):
    failure = called("Bash", "Exit code 2\nerror: unrecognized subcommand", True, command="wrap quokka test")
    for session in ("first", "second"):
        transcript(box, session, said("Run the tests."), *failure, *called("Bash", command="quokka test"))
    box.cli("learn")
    (memory,) = box.json("list")
    assert memory["text"] == TEXT
    return memory["id"]


def answer(box, choice):
    (item,) = box.json("review")["items"]
    box.cli("review", item["id"], choice)


def in_the_database(box):
    return subprocess.check_output(["pg_dump", box.env["MEMORY_SERVER_DATABASE_URL"]], text=True)


def test_it_is_shared_only_once_accepted(store):
    key = learn_a_fix(store)
    assert "until you accept it" in store.cli("share", key, fails=True).err
    assert key in store.cli("share", "--all").err and not list(store.project.glob(".memory/*.md"))
    answer(store, "accept")
    store.cli("share", "--all")
    assert "quokka test" in (store.project / ".memory" / f"{key}.md").read_text()
    assert store.json("review")["items"] == [] and store.json("list", "--tag", "learned") == []


def test_its_episodes_list_it(store):
    key = learn_a_fix(store)
    assert key in store.cli("show", "second").out


def test_a_rule_file_leaves_it_out_and_says_so(store):
    store.cli("edit", learn_a_fix(store), "--kind", "decision")
    store.add("Orders are in PostgreSQL.", "-k", "decision")
    assert "1 learned rule" in store.cli("export", "AGENTS.md").err
    assert "quokka" not in (store.project / "AGENTS.md").read_text()
    answer(store, "accept")
    store.cli("export", "AGENTS.md")
    assert "quokka" in (store.project / "AGENTS.md").read_text()


def test_it_is_not_merged_into_a_memory_of_the_users_and_can_be_forgotten(store):
    learned, own = learn_a_fix(store), store.add(TEXT.replace("; ", ", and "), "-k", "failure")
    assert own != learned and store.json("upkeep")["merged"] == 0
    answer(store, "forget")
    store.cli("learn")
    assert [memory["id"] for memory in store.json("list")] == [own]


def test_the_agent_cannot_accept_it_by_an_edit(store):
    key = learn_a_fix(store)
    assert store.bash("PreToolUse", f"memserver edit {key} --pinned")[0] == "ask"


def test_it_follows_its_checkout_into_another_project(store):
    learn_a_fix(store)
    store.add("The logo is blue.", cwd=(other := store.repository("other")))
    store.cli("project", "--join", store.json("project", cwd=other)["key"])
    assert sorted(store.texts()) == ["The logo is blue.", TEXT]


@pytest.mark.full
def test_a_shared_database_gets_it_neither_by_learning_nor_by_an_import(box, new_box, postgres):
    box.set(database_url=postgres.new_database())
    learn_a_fix(box)
    box.cli("upkeep")
    box.cli("export", "--all", export := box.folder / "all.jsonl")
    other = new_box("other")
    other.set(database_url=postgres.new_database())
    other.cli("import", export)
    assert other.texts() == [TEXT]
    assert "quokka" not in in_the_database(box) + in_the_database(other)
    answer(box, "accept")
    assert "quokka" in in_the_database(box) and box.texts() == [TEXT]


def test_a_markdown_export_leaves_it_out_of_the_shared_folder_and_elsewhere_says_so(box):
    learn_a_fix(box)
    assert "includes 1 learned memory" in box.cli("export", "NOTES.md").err
    assert "Left out 1 learned memory" in box.cli("export", ".memory/all.md").err
    assert "quokka" in (box.project / "NOTES.md").read_text()
    assert "quokka" not in (box.project / ".memory" / "all.md").read_text()


@pytest.mark.full
def test_beside_a_shared_database_its_file_is_pruned_and_checked(box, postgres):
    box.set(database_url=postgres.new_database())
    box.cli("edit", learn_a_fix(box), "--expires-at", (utc_now() - timedelta(days=2)).date())
    assert box.json("upkeep")["archived"] == 1
    box.close()
    with (box.home / "learned.db").open("r+b") as file:
        file.write(bytes(4096))
    assert "learned.db" in box.cli("doctor", fails=True).err
    assert "learned.db" in box.hook("SessionStart", source="startup")
    assert "learned.db" in str(box.json("upkeep")["problems"])
