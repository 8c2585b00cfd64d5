"""The guard decides from its snapshot whatever else has failed, and says so where it cannot."""

import json
import os
import socket
import threading
from contextlib import closing
from pathlib import Path

import pytest
from support.harness import told

from memory_server.engine import protocol
from memory_server.store.sqlite.driver import connect


@pytest.fixture
def key(box):
    return box.add("Use pnpm.", "--forbid-command", "npm install", "--forbid-path", "db/migrations/**")


def alone(box, command="npm install", **fields):
    """The decision of the real command, and its message to the user."""
    event = box.event("PreToolUse", tool_name="Bash", tool_input={"command": command}, **fields)
    answer = box.run("hook", input=json.dumps(event)).stdout
    return told(answer)[0], json.loads(answer or "{}").get("systemMessage", "")


def notice(box, name="UserPromptSubmit", **fields):
    return json.loads(box.hook(name, prompt="Go on.", **fields) or "{}").get("systemMessage", "")


def decision(box, command, **fields):
    return box.bash("PreToolUse", command, **fields)[0]


def damage(box):
    box.close()
    (box.home / "memory.db").write_bytes(b"junk" * 999)


@pytest.mark.parametrize("line", ["reminders = False", "remnders = false", "remind_prompts = -3"])
@pytest.mark.full
def test_a_wrong_setting_leaves_the_others_and_is_told_once(box, key, line):
    (box.home / "config.toml").write_text(f"{line}\nconfirm_changes = false\n")
    verdict, message = alone(box)
    assert verdict == "deny" and "A setting is ignored" in message and "config.toml" in message
    assert alone(box, "memserver pause") == (None, "")
    assert "config.toml" in box.cli("list", fails=True).err


def test_so_does_the_server(box, key):
    (box.home / "config.toml").write_text("reminders = False\n")
    with box.agent() as agent:
        assert "Use pnpm." in agent("briefing")


def test_a_setting_that_may_name_another_store_is_not_passed_over(box, key):
    (box.home / "config.toml").write_text("database_url = postgresql://db.example.com/team\n")
    assert "could not check this call" in alone(box)[1]


@pytest.mark.full
def test_each_change_reaches_the_snapshot_before_the_store_is_damaged(box, key):
    other = box.repository("other")
    box.cli("forget", box.add("No yarn.", "--forbid-command", "yarn"))
    box.add("No sudo.", "--forbid-command", "sudo", "--scope", "global")
    box.git("worktree", "add", "-q", str(worktree := box.folder / "tree"))
    damage(box)
    assert [alone(box, command)[0] for command in ("npm install", "sudo ls", "yarn")] == [
        "deny",
        "deny",
        None,
    ]
    assert alone(box, cwd=str(worktree))[0] == "deny"
    assert "not in the history" in box.cli("allow", key).err and alone(box)[0] is None
    box.cli("allow", key, "--for", "1h")
    box.cli("allow", key, "--end")
    assert alone(box)[0] == "deny"
    verdict, message = alone(box, "sudo ls", cwd=str(other))
    assert verdict == "deny" and "could not get this project's rules" in message


def test_a_lost_or_damaged_snapshot_is_made_again(box, key):
    for path in (box.home / "guard").glob("rules-*"):
        path.write_text(path.read_text()[:-9])
    assert alone(box)[0] == "deny"
    for path in (box.home / "guard").glob("*-*"):
        path.unlink()
    assert alone(box)[0] == "deny"


def test_a_held_write_lock_delays_no_decision(box, key):
    box.write(".memory/new.md", "A note.")
    box.git("worktree", "add", "-q", str(worktree := box.folder / "tree"))
    with closing(connect(box.home / "memory.db")) as connection:
        connection.execute("BEGIN IMMEDIATE")
        for folder in (box.project, worktree):
            verdict, message = alone(box, cwd=str(folder))
            assert verdict == "deny" and "last copy" not in message


@pytest.mark.parametrize("hangs", [False, True])
def test_an_engine_that_takes_the_event_and_fails_leaves_the_decision_to_the_hook(box, key, hangs):
    listener, done = socket.create_server(("127.0.0.1", 0)), threading.Event()

    def serve():
        with listener, listener.accept()[0] as connection:
            connection.recv(1)
            connection.sendall(b"b")
            connection.makefile("rb").readline()
            connection.sendall(protocol.SIGN)
            done.wait(20 if hangs else 0)

    (box.home / "run").mkdir()
    Path(protocol.endpoint(str(box.home))).write_text(f"a b {listener.getsockname()[1]}")
    threading.Thread(target=serve).start()
    try:
        assert alone(box)[0] == "deny"
    finally:
        done.set()


@pytest.mark.full
def test_what_was_not_read_is_said(box, key):
    names = " ".join(f"f{n}" for n in range(500))
    assert alone(box, f"rm {names} db/migrations/1.sql")[0] == "deny"
    for command in (f"rm {names * 5} db/migrations/1.sql", f"echo {'x' * 250_000}; npm install"):
        assert "was not read" in alone(box, command)[1]
    cut_off = '{"hook_event_name": "PreToolUse", "tool_in'
    assert "could not check" in box.run("hook", input=cut_off).stdout


def test_the_end_of_a_guard_is_told_once_but_not_its_passing_to_a_successor(box, key):
    assert notice(box) == ""
    heir = box.add(
        "Use pnpm alone.",
        "--forbid-command",
        "npm install",
        "--forbid-path",
        "db/migrations/**",
        "--replaces",
        key,
    )
    assert notice(box) == ""
    box.cli("edit", heir, "--only-on", "release/*")
    assert "within other limits" in notice(box)
    box.cli("edit", heir, "--forbid-path", "")
    assert f"No longer guarded here: `db/migrations/**` [{heir}]" in notice(box)
    box.cli("edit", heir, "--expires-at", "2020-01-01")
    assert "`npm install`" in alone(box)[1]
    assert notice(box) == notice(box, session="next") == ""


def test_waiting_shared_rules_are_told_once_in_a_conversation(box):
    box.write(".memory/rule.md", "---\nforbid_commands: [npm]\n---\nNo npm.")
    assert "`memserver review`" in alone(box, "npm ci")[1] and notice(box) == ""
    assert "1 shared rule" in notice(box, "SessionStart", session="next", source="startup")
    box.cli("review", stdin="a\n")
    assert notice(box, session="third") == "" and decision(box, "npm ci") == "deny"


def test_a_restored_backup_brings_its_rules(box, key):
    box.cli("backup")
    box.cli("forget", key)
    box.close()
    box.cli("backup", "--restore", "latest")
    assert alone(box)[0] == "deny"


def test_a_path_is_judged_by_the_checkout_that_holds_it(box, key):
    box.git("worktree", "add", "-q", str(worktree := box.folder / "tree"))
    box.git("worktree", "add", "-q", ".claude/worktrees/inner")
    ruled, free = box.repository("ruled"), box.repository("free")
    box.add("The schema is generated.", "--forbid-path", "schema/**", "--forbid-command", "make", cwd=ruled)
    denied = [
        f"{worktree}/db/migrations/1.sql",
        ".claude/worktrees/inner/db/migrations/1.sql",
        f"{ruled}/schema/a",
    ]
    assert [decision(box, f"touch {path}") for path in denied] == ["deny"] * 3
    assert decision(box, f"cd {ruled} && make") == "deny"
    for command in (f"touch {free}/db/migrations/1.sql", "touch schema/a", "make", f"rm -r {worktree}"):
        assert decision(box, command) is None
    assert box.json("check", "--path", denied[2])["denied"]
    assert box.json("stats")["projects"] == 2


def test_check_in_a_subfolder_says_what_the_hook_says(box, key):
    folder = box.write("db/migrations/1.sql", "").parent
    assert decision(box, "rm 1.sql", cwd=str(folder)) == "deny"
    assert box.json("check", "--command", "rm 1.sql", cwd=folder)["denied"]


def test_case_counts_only_where_the_volume_tells_it_apart(box, key):
    if not (box.project / ".GIT").exists():
        assert decision(box, "touch db/Migrations/1.sql") is None
        os.symlink(".git", box.project / ".GIT")
    assert decision(box, "touch db/Migrations/1.sql") == "deny"


def test_a_guard_holds_only_on_its_branches_and_in_its_folders(store):
    store.write("web/a.ts", "")
    store.add("No commits on main.", "--forbid-command", "git commit", "--only-on", "main")
    store.add(
        "The site uses pnpm.", "--forbid-command", "npm", "--forbid-content", "var ", "--only-in", "web"
    )
    store.git("checkout", "-qB", "main")
    denied = [
        "git commit -m x",
        "cd web && npm ci",
        "echo 'var a' > web/b.ts",
        "git checkout web && git commit",
    ]
    passed = ["git checkout -b fix && git commit -m x", "npm ci", "echo 'var a' > b.ts"]
    assert [decision(store, command) for command in denied + passed] == ["deny"] * 4 + [None] * 3
    assert decision(store, "npm ci", cwd=str(store.project / "web")) == "deny"
    store.git("checkout", "-qb", "topic")
    assert decision(store, "git worktree add ../m main && cd ../m && git commit") == "deny"
    assert (decision(store, "git commit"), decision(store, "git switch main; git commit")) == (None, "deny")
    store.git("checkout", "-q", "main")
    store.write("gone.txt", "")
    store.commit()
    (store.project / "gone.txt").unlink()
    for command in (
        "git checkout -b t && git checkout - && git commit",
        "git checkout gone.txt && git commit",
    ):
        assert decision(store, command) == "deny"
    assert decision(store, "git worktree add ../w topic && git -C ../w switch -c x && git commit") == "deny"
    assert decision(store, "git clone . sub && cd sub && git commit") is None
    assert decision(store, "git worktree list && mkdir n && cd n && git commit") == "deny"
    for command in ("git switch - && git commit", "git worktree add -b n in && cd in && git commit"):
        assert decision(store, command) is None


def test_a_push_of_the_current_branch_is_one_of_that_branch(box):
    box.add("No pushes to main.", "--forbid-command", "git push origin main")
    box.git("checkout", "-qB", "main")
    assert decision(box, "git push -u origin HEAD") == "deny"
    assert decision(box, "git switch -c fix && git push -u origin HEAD") is None


@pytest.mark.full
def test_a_writer_that_dies_after_its_commit_leaves_no_rule_unenforced(box, key):
    script = """
import os
from memory_server import open_memories
from memory_server.system.snapshot import Snapshot
Snapshot.save_space = lambda *_: os._exit(7)
open_memories().remember("No yarn.", forbid_commands=["yarn"])
"""
    assert box.popen(script).wait() == 7
    assert alone(box, "yarn")[0] == "deny"


def test_a_new_repository_that_adds_a_projects_remote_gets_its_rules(box, key):
    box.git("init", "-q", str(new := box.folder / "new"))
    box.add("No yarn.", "--forbid-command", "yarn", cwd=new)
    box.git("remote", "add", "origin", str(box.project), cwd=new)
    box.git("pull", "-q", "origin", "main", cwd=new)
    box.git("worktree", "add", "-q", str(worktree := box.folder / "tree"), cwd=new)
    assert decision(box, "yarn", cwd=str(worktree)) == "deny"
    box.cli("list", cwd=new)
    assert [decision(box, command, cwd=str(worktree)) for command in ("yarn", "npm install")] == ["deny"] * 2
