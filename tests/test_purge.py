"""`purge` erases all of what was named, and nothing else."""

import subprocess

import pytest
from support.conversation import compact, say

SECRET = "The vault opens with the word quokka"


def records(box, **how):
    return [record["text"] for record in box.json("conversations", "latest", **how)["records"]]


def test_a_common_word_changes_nobodys_words_and_the_reply_counts_what_changed(box):
    key, other = box.add("test", "--pinned"), box.repository("other")
    box.add("Keep the test suite green.", "--pinned")
    edit = {"file_path": "test.py", "new_string": "def test(): ..."}
    for session, folder in (("ours", box.project), ("theirs", other)):
        here = {"session": session, "cwd": str(folder)}
        say(box, "Never skip the tests. Run one test first.", **here)
        box.hook("PostToolUse", tool_name="Write", tool_input=edit, **here)
    assert f"[{key}] test" in compact(box, session="ours")
    before = records(box, cwd=other)
    assert "Took the text out of 1 conversation record." in box.cli("purge", key, "-y").out
    assert records(box, cwd=other) == before
    assert key not in records(box)[-1] and "Keep the test suite green." in records(box)[-1]
    for session, folder in (("ours", box.project), ("theirs", other)):
        after = compact(box, session=session, cwd=str(folder))
        assert "Never skip the tests. Run one test first." in after and "test.py: test" in after


@pytest.mark.parametrize(
    ("text", "typed", "left"),
    [
        (f"{SECRET}.", "Note that the vault opens\nwith the word quokka, ok?", "Note that (purged), ok?"),
        ("quokka", "Here it is.\nQuokka\nThanks.", "Here it is.\n(purged)\nThanks."),
        ("quokka77x", "Type quokka77x there.", "Type (purged) there."),
        ("金库的口令是袋鼠", "记住金库的口令是袋鼠好吗", "记住(purged)好吗"),
    ],
)
def test_a_quotation_is_taken_out_however_it_is_laid_out(box, text, typed, left):
    key = box.add(text)
    say(box, typed)
    box.cli("purge", key, "-y")
    assert records(box)[0] == left


@pytest.mark.full
def test_it_reaches_errors_summaries_and_logs_and_reports_other_projects(box):
    key = box.add(SECRET)
    box.bash("PostToolUseFailure", "make", error=f"Error: {SECRET}")
    box.hook("PostCompact", compact_summary=f"We learned this. {SECRET}. Then we left.")
    box.run("run", "--max-tokens", 100, input="filler line\n" * 100 + SECRET)
    say(box, SECRET, session="theirs", cwd=str(other := box.repository("other")))
    report = box.json("purge", key, "-y")
    assert report["traces"] == {"records": 1, "logs": 1, "turns": 0, "records_elsewhere": 1}
    assert records(box, cwd=other) == [SECRET] and box.stored_bytes().count(b"quokka") == 1
    assert "We learned this. (purged). Then we left." in records(box)


def test_a_global_memory_is_taken_out_of_every_project(box):
    key = box.add(SECRET, "--scope", "global")
    say(box, SECRET, cwd=str(box.repository("other")))
    box.cli("purge", key, "-y")
    assert b"quokka" not in box.stored_bytes()


def test_merged_twins_go_with_their_survivor(store):
    store.set(backups=0)
    survivor, twin = store.add(f"{SECRET}."), store.add(SECRET.lower())
    store.cli("upkeep")
    assert [each["id"] for each in store.json("purge", twin, "--dry-run")["related"]] == [survivor]
    done = store.cli("purge", survivor, "-y")
    assert "Erased 2 memories" in done.out and f"[{twin}] merged twin" in done.err
    assert store.texts("list", "--all") == [] and b"quokka" not in store.stored_bytes()


def test_earlier_versions_and_copies_are_named_and_offered(store):
    first = store.add("The code is 1.")
    second = store.add(SECRET, "--replaces", first)
    edited = store.add(f"Mind this: {SECRET}")
    store.cli("edit", edited, "--text", "Ask for the word.")
    before = store.exported("--all")
    assert "To erase them as well" in (out := store.cli("purge", second, "--dry-run").out)
    assert f"[{first}] superseded, an earlier version" in out and f"[{edited}] active, it holds" in out
    assert store.exported("--all") == before
    assert set(store.json("purge", second, "--related", "-y")["purged"]) == {first, second, edited}
    assert b"quokka" not in store.stored_bytes()


def test_a_chain_stays_whole_around_a_purged_link(store):
    first = store.add("Jobs run on Celery.")
    second = store.add(SECRET, "--replaces", first)
    store.add("Jobs run on Temporal.", "--replaces", second)
    assert f"memserver purge {first}" in store.cli("purge", second, "-y").out
    assert store.texts("recall", "celery") == ["Jobs run on Temporal."]


def test_archived_spares_what_another_branch_holds_and_lists_what_goes(store):
    store.git("branch", "old")
    store.write("CLAUDE.md", "- Never log card numbers.\n")
    store.cli("import", ".")
    imported = store.json("edit", store.json("list")[0]["id"], "--salience", "0.9")["id"]
    store.cli("share", decision := store.add("Use pnpm.", "-k", "decision"))
    store.commit()
    store.cli("forget", store.add("Trivia."))
    store.git("checkout", "-q", "old")
    store.cli("import", ".")
    refused = store.cli("purge", "--archived", fails=True).err
    assert "Trivia." in refused and "pnpm" not in refused
    assert set(store.json("purge", "--archived", "-y")["only_absent"]) == {decision, imported}
    store.git("checkout", "-q", "main")
    store.cli("import", ".")
    assert sorted(store.texts("list", "--all")) == ["Never log card numbers.", "Use pnpm."]
    assert store.json("show", imported)["salience"] == 0.9


def test_a_shared_file_that_a_purge_hides_is_reported(box):
    box.cli("share", key := box.add("Regretted."))
    box.cli("purge", key, "-y")
    assert f"{key}.md: its memory was purged" in box.cli("list").err and "purged" in box.cli("doctor").out
    (box.project / f".memory/{key}.md").rename(box.project / ".memory/again.md")
    assert box.texts() == ["Regretted."]


def test_delete_backups_deletes_only_those_that_hold_it(box):
    box.add("Harmless.")
    earlier = box.json("backup")["path"]
    key = box.add(SECRET)
    later = box.json("backup")["path"]
    assert f"Deleted the backup {later}" in box.cli("purge", key, "-y", "--delete-backups").out
    assert list(map(str, (box.home / "backups").iterdir())) == [earlier]
    assert b"quokka" not in box.stored_bytes()


@pytest.mark.parametrize(
    "text", ["Gate code 4417", "The quokka " + " ".join(f"step {n}," for n in range(400))], ids=len
)
def test_the_question_before_a_global_memory_keeps_nothing_of_it(box, text):
    box.hook(
        "PreToolUse", tool_name="mcp__memory-server__remember", tool_input={"text": text, "scope": "global"}
    )
    box.cli("purge", box.add(text, "--scope", "global"), "-y")
    assert records(box) == ["memory-server: The agent wants to store this for all of your projects: (purged)"]


def test_a_name_or_a_guarded_command_in_the_users_sentence_is_no_quotation(box):
    keys = box.add("Use python3"), box.add("Keep history.", "--forbid-command", "git push --force origin")
    say(box, typed := "Do not use python3 in the image. Why did git push --force origin main fail?")
    assert box.bash("PreToolUse", "git push --force origin")[0] == "deny"
    box.cli("purge", *keys, "-y")
    assert records(box)[0] == typed and "--force" not in records(box)[-1]


def test_a_reason_that_quotes_the_text_is_named(box):
    key, other = box.add(SECRET), box.add("Another fact.")
    box.cli("forget", other, "--reason", f"See instead: {SECRET}")
    assert [each["id"] for each in box.json("purge", key, "-y")["related"]] == [other]


def test_what_was_restored_while_the_question_waited_is_not_erased(box):
    box.cli("forget", key := box.add(SECRET))
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with box.spawn("purge", "--archived", **pipes) as purging:
        assert purging.stderr.readline() == "To be erased:\n"
        box.cli("restore", key)
        assert "changed meanwhile" in purging.communicate("y\n")[1]
    assert box.texts() == [SECRET]


def test_the_same_text_in_another_project_stays_and_is_counted(store):
    store.add(SECRET, cwd=(other := store.repository("other")))
    assert "Still in 1 memory of other projects" in store.cli("purge", store.add(SECRET), "-y").out
    assert store.texts(cwd=other) == [SECRET]


def test_a_sentence_that_only_opens_like_the_memory_stays(box):
    opening = "When you deploy the service to the staging cluster on a Friday"
    key = box.json("remember", f"{opening} evening always tell Bob and wait for him before you go on")["id"]
    say(box, f"{opening}, never skip tests…")
    box.cli("purge", key, "--yes")
    assert "never skip tests" in box.cli("conversations", "latest").out
