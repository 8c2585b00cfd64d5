import json
import shutil
from contextlib import closing
from datetime import timedelta

import pytest
from support.released_conversations import create_released_tables

from memory_server.errors import StoreError
from memory_server.memory import digest
from memory_server.store.driver import sqlite


def test_one_project_across_subfolders_worktrees_clones_moves_and_remotes(store):
    store.add("A fact.")
    (store.project / "sub").mkdir()
    store.git("worktree", "add", "-q", store.folder / "tree")
    store.git("clone", "-q", store.project, store.folder / "clone")
    store.git("remote", "add", "origin", "https://user:s3cretT0ken@example.com/acme/shop.git")
    for folder in ("shop/sub", "tree", "clone"):
        assert store.texts(cwd=store.folder / folder) == ["A fact."]
    moved = shutil.move(store.project, store.folder / "moved")
    assert store.texts(cwd=moved) == ["A fact."]
    assert store.texts(cwd=store.repository("shop")) == []
    assert b"s3cretT0ken" not in store.stored_bytes()
    assert store.git("status", "--porcelain", cwd=moved) == ""


def test_a_folder_keeps_its_memories_as_it_becomes_a_repository(store):
    folder = store.folder / "young"
    folder.mkdir()
    store.add("Before git.", cwd=folder)
    store.git("init", "-q", cwd=folder)
    store.add("Before a commit.", cwd=folder)
    store.git("commit", "-q", "--allow-empty", "-m", "First", cwd=folder)
    store.add("After.", cwd=folder)
    store.git("clone", "-q", folder, store.folder / "copy")
    assert len(store.texts(cwd=store.folder / "copy")) == 3


def test_an_empty_repository_that_pulls_a_known_history_joins_it(store):
    store.add("Known.")
    folder = store.folder / "empty"
    store.git("init", "-q", folder)
    store.add("Early.", cwd=folder)
    store.git("pull", "-q", store.project, "main", cwd=folder)
    assert store.texts(cwd=folder) == store.texts() == ["Early.", "Known."]
    assert store.json("doctor")["ok"]


def test_a_shallow_clone_is_known_by_its_remote(box):
    box.git("commit", "-q", "--allow-empty", "-m", "Second")
    box.git("remote", "add", "origin", "git@example.com:acme/shop.git")
    box.add("A fact.")
    shallow = box.folder / "shallow"
    box.git("clone", "-q", "--depth=1", box.project.as_uri(), shallow)
    box.git("remote", "set-url", "origin", "https://token@example.com/acme/shop", cwd=shallow)
    assert box.texts(cwd=shallow) == ["A fact."]


def test_the_home_folder_is_no_project(box):
    assert "--project" in box.cli("remember", "A fact.", cwd=box.user_home, fails=True).err
    box.add("A fact.", "--project", box.project, cwd=box.user_home)
    assert box.texts("--project", box.project, "list", cwd=box.user_home) == ["A fact."]


def key_of(box, folder):
    return box.json("project", cwd=folder)["project"]


def clone(box, name, *options):
    """Of the box's own repository, which serves as a starter."""
    box.git("clone", "-q", *options, box.project.as_uri(), box.folder / name)
    return box.folder / name


def own_remote(box, folder):
    box.git("remote", "set-url", "origin", f"git@example.com:{folder.name}/app.git", cwd=folder)


def own_history(box, folder):
    box.git("checkout", "-q", "--orphan", "fresh", cwd=folder)
    box.git("commit", "-q", "--allow-empty", "-m", f"Start {folder.name}", cwd=folder)
    box.git("branch", "-M", "main", cwd=folder)


def unshallow(box, folder):
    box.git("fetch", "-q", "--unshallow", box.project.as_uri(), cwd=folder)


def tidy(box, folder):
    box.git("reflog", "expire", "--expire=now", "--all", cwd=folder)
    box.git("update-ref", "-d", "refs/remotes/origin/main", cwd=folder)
    box.git("gc", "-q", "--prune=now", cwd=folder)


@pytest.fixture
def starter(store):
    store.git("commit", "-q", "--allow-empty", "-m", "Second")
    return store


@pytest.mark.parametrize(
    ("depth", "steps"),
    [
        (["--depth=1"], [own_history, own_remote, tidy]),
        (["--depth=1"], [own_remote, own_history]),
        (["--depth=1"], [own_remote, unshallow]),
        ([], [own_history, own_remote]),
        ([], [own_remote, own_history]),
    ],
)
def test_clones_of_a_starter_part_and_each_keeps_what_it_wrote(starter, depth, steps):
    folders = [clone(starter, name, *depth) for name in ("acme", "globex")]
    for folder in folders:
        starter.add(f"Early {folder.name}.", cwd=folder)
    for step in steps:
        for folder in folders:
            step(starter, folder)
            starter.cli("list", cwd=folder)
    for folder in folders:
        assert starter.texts(cwd=folder) == [f"Early {folder.name}."]
    assert starter.texts(cwd=clone(starter, "next", *depth)) == starter.texts() == []


def test_the_only_clone_keeps_its_project_and_the_next_gets_another(starter):
    first = clone(starter, "acme", "--depth=1")
    starter.load([{"text": "Imported."}], cwd=first)
    own_remote(starter, first)
    assert starter.texts(cwd=first) == ["Imported."]
    assert starter.texts(cwd=clone(starter, "globex", "--depth=1")) == []


def test_memories_of_unknown_origin_stay_behind_and_can_be_taken(starter):
    acme, globex = (clone(starter, name, "--depth=1") for name in ("acme", "globex"))
    starter.load([{"id": "whose", "text": "Whose?"}], cwd=acme)
    pool = key_of(starter, globex)
    for folder in (acme, globex):
        own_remote(starter, folder)
        listed = starter.cli("list", "--json", cwd=folder)
        assert listed.out.strip() == "[]" and f"{pool}, which keeps 1 active memory" in listed.err
    starter.cli("project", "--take", "whose", cwd=acme)
    assert starter.texts(cwd=acme) == ["Whose?"]


def test_a_remote_does_not_join_different_first_commits(store):
    other = store.repository("other")
    for folder in (store.project, other):
        store.git("remote", "add", "origin", "git@example.com:acme/shop.git", cwd=folder)
        store.add(f"In {folder.name}.", cwd=folder)
    assert store.texts(cwd=other) == ["In other."] and store.texts() == ["In shop."]
    assert f"--join {key_of(store, store.project)}" in store.cli("project", cwd=other).out


def test_unshallowing_amending_side_branches_and_a_renamed_remote_keep_the_project(starter):
    folder = clone(starter, "shallow", "--depth=1")
    starter.add("Shallow.", cwd=folder)
    starter.add("Full.")
    unshallow(starter, folder)
    for command in (
        "commit --amend --allow-empty -m Amended",
        "remote set-url origin git@example.com:renamed/shop.git",
        "checkout --orphan gh-pages",
        "commit --allow-empty -m Pages",
    ):
        assert len(starter.texts(cwd=folder)) == 2
        starter.git(*command.split(), cwd=folder)
    assert starter.texts(cwd=folder) == starter.texts() == ["Full.", "Shallow."]


def test_a_new_repository_in_an_old_folder_is_told_of_the_old_project(box):
    box.add("Old.")
    old = key_of(box, box.project)
    (box.project / ".git").rename(box.folder / "discarded")
    box.git("init", "-q")
    box.git("commit", "-q", "--allow-empty", "-m", "Anew")
    assert f"--join {old}" in box.cli("list").err and box.texts() == []
    box.cli("project", "--join", old[:6])
    assert box.texts() == ["Old."]


def test_copies_of_an_empty_repository_part_with_their_first_commits(box):
    box.git("init", "-q", one := box.folder / "one")
    box.add("One.", cwd=one)
    box.add("Two.", cwd=(two := shutil.copytree(one, box.folder / "two")))
    for folder in (one, two):
        box.git("commit", "-q", "--allow-empty", "-m", folder.name, cwd=folder)
    assert [box.texts(cwd=folder) for folder in (one, two, one)][1:] == [["Two."], ["One."]]


@pytest.mark.parametrize("copied", [False, True])
def test_a_split_lasts_takes_its_own_memories_and_can_be_reversed(store, copied):
    theirs = store.add("The template's.")
    fork = shutil.copytree(store.project, store.folder / "fork") if copied else clone(store, "fork")
    ours = store.add("The fork's.", "--replaces", store.add("A draft.", cwd=fork), cwd=fork)
    old = key_of(store, fork)
    said = store.cli("project", "--split", cwd=fork).out
    assert f"[{theirs}]" in said and f"--join {old}" in said
    store.git("worktree", "add", "-q", tree := store.folder / "tree", cwd=fork)
    store.git("config", "remote.origin.url", "git@example.com:fork/app.git", cwd=fork)
    assert store.texts(cwd=fork) == store.texts(cwd=tree) == ["The fork's."]
    assert store.texts("list", "--all") == store.texts(cwd=clone(store, "plain")) == ["The template's."]
    own_remote(store, second := clone(store, "elsewhere/fork"))
    assert store.texts(cwd=second) == ["The fork's."]
    assert "split off" in store.json("project", cwd=fork)["reason"]
    assert ours in store.json("project", "--join", old, cwd=fork)["moved"]
    assert store.texts() == store.texts(cwd=fork) == ["The fork's.", "The template's."]
    assert store.json("doctor")["ok"]


def test_splitting_the_only_checkout_keeps_forks_out(box):
    box.load([{"text": "Ours."}])
    box.cli("project", "--split")
    assert box.texts(cwd=clone(box, "fork")) == [] and box.texts() == ["Ours."]


def test_a_join_brings_everything_and_a_split_takes_it_back(store):
    other = store.repository("other")
    store.add("Stays.")
    dated = {"created_at": "2025-01-06T09:00:00Z", "kind": "constraint"}
    store.load([{"text": "Always squash."} | dated, {"text": "Never squash."} | dated], cwd=other)
    store.cli("upkeep", cwd=other)

    def state(folder):
        return (
            store.texts(cwd=folder),
            len(store.json("review", cwd=folder)["items"]),
            store.json("stats", cwd=folder)["working_days"],
        )

    before, old = (state(store.project), state(other)), key_of(store, other)
    (listed,) = store.json("project", cwd=other)["others"]
    assert (listed["name"], listed["memories"], listed["folders"]) == ("shop", 1, [str(store.project)])
    store.cli("project", "--join", listed["key"], cwd=other)
    assert state(store.project) == state(other) == (["Stays.", "Never squash.", "Always squash."], 1, 2)
    assert "import" in store.cli("history").out and store.json("project")["others"] == []
    assert store.json("project", "--split", cwd=other)["project"] == old
    assert state(store.project) == before[0] and state(other)[:2] == before[1][:2]
    assert "lists the keys" in store.cli("project", "--join", "nonesuch", fails=True).err
    assert "already" in store.cli("project", "--join", old, cwd=other, fails=True).err


def test_shared_files_go_on_working_across_a_split_and_a_join(store):
    store.cli("share", store.add("Shared."))
    store.commit()
    fork = clone(store, "fork")
    old = store.json("project", "--split", cwd=fork)["previous"]
    assert store.texts(cwd=fork) == store.texts() == ["Shared."]
    store.cli("project", "--join", old, cwd=fork)
    assert store.texts(cwd=fork) == store.texts() == ["Shared."]


@pytest.mark.full
def test_a_running_server_follows_a_new_remote_and_a_join(box):
    box.git("commit", "-q", "--allow-empty", "-m", "Second")
    acme, globex = (clone(box, name, "--depth=1") for name in ("acme", "globex"))
    box.add("The quokka is Globex's.", cwd=globex)
    with box.agent(cwd=acme) as agent:
        assert "Globex" in agent("recall", query="quokka")
        own_remote(box, acme)
        assert "Globex" not in agent("recall", query="quokka")
        box.cli("project", "--join", key_of(box, globex), cwd=acme)
        assert "Globex" in agent("recall", query="quokka")


def test_projects_that_the_first_release_joined_stay_joined(box):
    """That release kept only the marker, and gave each new mark to the project that it already knew."""
    box.git("commit", "-q", "--allow-empty", "-m", "Second")
    folders, marks = [clone(box, "acme", "--depth=1"), clone(box, "globex", "--depth=1")], []
    for folder in folders:
        own_history(box, folder)
        own_remote(box, folder)
        (folder / ".git" / "memory-server").write_text(f"{folder.name} \n")
        marks += [f"clone:{folder.name}", f"remote:{digest(f'example.com/{folder.name}/app')}"]
    project = {"record": "project", "key": "joined", "name": "acme", "marks": marks, "days": []}
    box.load([project, {"id": "old", "text": "Old.", "project": "joined"}], "--keep-projects")
    assert [box.texts(cwd=folder) for folder in folders * 2] == [["Old."]] * 4


def another_owner(box):
    box.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"


def without_git(box):
    box.env["PATH"] = str(box.user_home)


GIT_FAILURES = {
    "safe.directory": another_owner,
    "Install git": without_git,
    "not a git repository": lambda box: (box.project / ".git" / "HEAD").unlink(),
    "bad config": lambda box: box.write(".git/config", "[core"),
    "fatal:": lambda box: box.write(".git/refs/heads/main", "garbage"),
    "bad object": lambda box: box.write(".git/refs/heads/main", "1" * 40),
}


@pytest.mark.parametrize("message", GIT_FAILURES)
def test_a_repository_that_git_cannot_read_gets_gits_message_and_no_project(box, message, caplog):
    GIT_FAILURES[message](box)
    assert message in box.cli("remember", "A fact.", fails=True).err
    assert message in box.cli("doctor", fails=True).err
    assert box.told("SessionStart") == (None, "") and message in caplog.text
    assert box.json("project", "--project", box.user_home)["others"] == []


def test_a_git_that_hangs_is_named(box, monkeypatch):
    monkeypatch.setattr("memory_server.system.git._TIMEOUT_SECONDS", 0)
    assert "did not answer" in box.cli("list", fails=True).err


@pytest.mark.full
def test_a_refusal_reaches_the_agent_and_the_hooks_log(box):
    another_owner(box)
    answer = json.loads(box.run("hook", input=json.dumps(box.event("SessionStart"))).stdout)
    assert list(answer) == ["systemMessage"] and "dubious ownership" in answer["systemMessage"]
    assert "safe.directory" in (box.home / "logs" / "faults.log").read_text()
    with box.agent() as agent:
        failed, text = agent.attempt("recall", query="anything")
    assert failed and "safe.directory" in text


@pytest.mark.parametrize("message", ["safe.directory", "Install git", "not a git repository"])
def test_a_known_repository_goes_on_working_without_git(box, message):
    box.add("No npm.", "--forbid-command", "npm")
    GIT_FAILURES[message](box)
    assert box.texts() == ["No npm."] and box.bash("PreToolUse", "npm ci")[0] == "deny"
    assert message in box.cli("doctor", fails=True).err


def test_imports_purges_and_conversations_follow_a_join(store):
    rules = ["Always run the linter first.", "Never push on a Friday.", "Keep functions short and named."]
    store.write("AGENTS.md", "".join(f"- {rule}\n" for rule in rules))
    store.cli("import", ".")
    ids = {memory["text"]: memory["id"] for memory in store.json("list")}
    store.cli("forget", ids[rules[0]])
    store.cli("purge", ids[rules[1]], store.add("A purged note."), "-y")
    store.hook("UserPromptSubmit", prompt="Hello there")
    other = store.repository("other")
    store.cli("project", "--join", key_of(store, other))
    store.cli("import", ".")
    store.load([{"text": "A purged note."}])
    assert [memory["id"] for memory in store.json("list")] == [ids[rules[2]]]
    assert "Hello there" in store.cli("conversations", cwd=other).out
    store.cli("project", "--split")
    assert "Hello there" in store.cli("conversations").out
    assert "Hello there" not in store.cli("conversations", cwd=other).out


def test_the_parents_rules_apply_in_a_submodule(box):
    box.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", box.repository("lib"), "libs/pay")
    rule = box.add("Use pnpm.", "--forbid-command", "npm")
    box.add("Frozen.", "--forbid-path", "libs/pay/schema/**,/docs/**", "--no-pinned")
    box.add("Amounts are cents.", "-k", "constraint", "--path", "libs/pay/*.py")
    box.add("A note about pnpm in the shop.")
    inside = {"cwd": str(box.project / "libs/pay")}
    box.add("The library's own rule.", "-k", "constraint", **inside)
    briefing = box.told("SessionStart", **inside)[1]
    assert (
        all(words in briefing for words in ("Use pnpm.", "own rule", "submodule")) and "note" not in briefing
    )
    verdicts = {
        "npm ci": "deny",
        "rm schema/1.sql": "deny",
        "rm ../../docs/a.md": "deny",
        "rm docs/a.md": None,
    }
    assert {command: box.bash("PreToolUse", command, **inside)[0] for command in verdicts} == verdicts
    assert "cents" in box.told("PostToolUse", tool_name="Read", tool_input={"file_path": "a.py"}, **inside)[1]
    assert box.json("check", "--path", "schema/1.sql", **inside)["denied"]
    assert (
        box.texts("recall", "pnpm", **inside) == box.texts("recall", "--id", rule, **inside) == ["Use pnpm."]
    )
    assert f"--project {box.project}" in box.cli("forget", rule, fails=True, **inside).err
    assert "submodule" in box.cli("project", **inside).out and "own rule" not in box.cli("briefing").out


def talk(box, folder, prompt):
    box.set(recall_on_prompt="false")
    box.hook("UserPromptSubmit", session=prompt, prompt=prompt, cwd=str(folder))


def talks(box, folder):
    listed = box.cli("conversations", cwd=folder).out
    return [word for word in ("quokka", "marmot") if word in listed]


def test_a_moved_folder_keeps_what_it_wrote_and_its_copy_takes_none_of_it(starter):
    first, other = (clone(starter, name, "--depth=1") for name in "ab")
    talk(starter, other, "marmot")
    talk(starter, first, "quokka")
    starter.add("Acme's.", cwd=first)
    copy = shutil.copytree(first, starter.folder / "copy")
    acme = first.rename(starter.folder / "acme")
    for folder in (copy, acme):
        own_remote(starter, folder)
    assert [starter.texts(cwd=folder) for folder in (copy, acme, other)] == [[], ["Acme's."], []]
    assert [talks(starter, folder) for folder in (copy, acme, other)] == [[], ["quokka"], ["marmot"]]


def test_reversing_a_join_takes_what_every_departing_checkout_wrote(store):
    other = store.repository("other")
    first, second = store.add("Worth 40k.", cwd=other), store.add("Due in May.", cwd=other)
    store.add("The shop's.")
    store.git("clone", "-q", other, sibling := store.folder / "sibling")
    talk(store, sibling, "quokka")
    store.cli("project", "--join", key_of(store, store.project), cwd=other)
    store.git("clone", "-q", other, late := store.folder / "late")
    store.add("Worth 55k.", "--replaces", first, cwd=sibling)
    store.add("Due in June.", "--replaces", second)
    store.add("The sibling's.", cwd=sibling)
    store.add("The late clone's.", cwd=late)
    sibling = sibling.rename(store.folder / "out of sight")
    store.cli("project", "--split", cwd=other)
    assert store.texts("list", "--all") == ["The shop's."] and talks(store, store.project) == []
    for folder in (other, sibling, late):
        assert sorted(store.texts(cwd=folder)) == [
            "Due in June.",
            "The late clone's.",
            "The sibling's.",
            "Worth 55k.",
        ]
    assert talks(store, other) == ["quokka"]


def test_a_new_remote_and_an_orphan_branch_at_once_keep_the_project(box):
    box.add("Ours.")
    box.add("The sibling's.", cwd=clone(box, "sibling"))
    box.git("remote", "add", "origin", "https://example.com/shop.git")
    box.git("checkout", "-q", "--orphan", "gh-pages")
    box.git("commit", "-q", "--allow-empty", "-m", "Pages")
    on_pages = box.texts()
    box.git("checkout", "-q", "main")
    assert on_pages == box.texts() == ["The sibling's.", "Ours."]


def test_the_user_hears_of_memories_left_behind_at_the_start(box, monkeypatch):
    box.git("commit", "-q", "--allow-empty", "-m", "Second")
    acme, globex = (clone(box, name, "--depth=1") for name in ("acme", "globex"))
    box.add("Globex's.", cwd=globex)
    assert "systemMessage" not in box.hook("SessionStart", cwd=str(acme))
    own_remote(box, acme)
    assert "keeps 1 active memory" in box.cli("briefing", cwd=acme).out
    for briefing in ("true", "false"):
        box.set(briefing=briefing)
        assert "keeps 1 active memory" in json.loads(box.hook("SessionStart", cwd=str(acme)))["systemMessage"]
    monkeypatch.setattr("memory_server.projects.identity._RECENT", timedelta(0))
    assert "keeps" not in box.cli("briefing", cwd=acme).out


def test_conversations_follow_a_split_so_that_purge_finds_them(box):
    secret = "The vault combination is zebra quokka"
    key = box.add(secret)
    talk(box, box.project, secret)
    talk(box, other := clone(box, "other"), "marmot")
    box.cli("project", "--split")
    assert (talks(box, other), talks(box, box.project)) == (["marmot"], ["quokka"])
    box.cli("purge", key, "-y")
    assert "(purged)" in box.cli("conversations", secret).out


def test_conversations_follow_when_a_project_is_absorbed(box):
    box.add("Known.")
    box.git("init", "-q", empty := box.folder / "empty")
    talk(box, empty, "quokka")
    box.git("pull", "-q", box.project, "main", cwd=empty)
    box.cli("list", cwd=empty)
    assert talks(box, box.project) == ["quokka"]


def test_conversations_of_the_first_release_follow_a_join_but_not_a_failed_split(box, monkeypatch):
    other = box.repository("other")
    old = key_of(box, other)
    with closing(sqlite.connect(box.home / "conversations.db", isolation_level=None)) as file:
        create_released_tables(file)
        file.execute(
            "INSERT INTO conversations VALUES ('quokka', ?, 'cursor', '2999-01-01T00:00:00Z', '{}')", [old]
        )
        file.execute("PRAGMA user_version = 1")
    box.cli("project", "--join", key_of(box, box.project), cwd=other)

    def fail(*_):
        raise StoreError("The disk is full.")

    with monkeypatch.context() as patched:
        patched.setattr("memory_server.projects.moving.branch_off", fail)
        box.cli("project", "--split", cwd=other, fails=True)
    assert talks(box, box.project) == ["quokka"]
    box.cli("project", "--split", cwd=other)
    assert (talks(box, box.project), talks(box, other)) == ([], ["quokka"])


def test_checkouts_that_share_a_project_with_different_first_commits_are_pointed_to_a_split(box):
    box.git("commit", "-q", "--allow-empty", "-m", "Second")
    for name in ("one", "two"):
        box.git("clone", "-q", "--depth=1", box.project.as_uri(), folder := box.folder / name)
        box.add(f"A note of {name}.", cwd=folder)
        assert box.json("project", cwd=folder)["notices"] == []
        box.git("checkout", "-q", "--orphan", "own", cwd=folder)
        box.git("commit", "-q", "--allow-empty", "-m", f"Start {name}", cwd=folder)
    assert all(
        "another first commit" in box.cli(name, cwd=folder).out for name in ("project", "doctor", "briefing")
    )
