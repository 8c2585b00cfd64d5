"""A home folder that a release wrote keeps working. support/released_home.py makes the fixtures."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path
from unittest.mock import patch

import pytest
from support.harness import MEMSERVER, connect, told
from support.past import copies_of, turns_of

RELEASES = sorted(Path(__file__).with_name("fixtures").glob("home-*.tar.gz"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def released(request, new_box, template):
    return upgraded(new_box(), request.param)


def upgraded(box, archive):
    """A user who has upgraded: the home folder is the release's, and the program is ours."""
    shutil.unpack_archive(archive, box.user_home, filter="data")
    box.home, box.project = box.user_home / ".local/share/memory-server", box.user_home / "shop"
    box.set(home=box.home)
    box.expected = json.loads((box.user_home / "expected.json").read_text())
    return box


def holds(new, old):
    """Whether the new value has all that the old one had. It may have gained fields."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(holds, new, old))
    return new == old


def test_memories_history_answers_and_conversations_open_whole(released):
    assert_whole(released)


@pytest.mark.full
@pytest.mark.parametrize(
    "archive", sorted(RELEASES[0].parent.glob("postgres-*.tar.gz")), ids=lambda path: path.name
)
def test_a_database_on_postgresql_opens_whole(archive, new_box, template, postgres):
    box, url = upgraded(new_box(), archive), postgres.new_database()
    subprocess.run(
        ["psql", "-qv", "ON_ERROR_STOP=1", "-f", box.user_home / "database.sql", url],
        check=True,
        capture_output=True,
    )
    box.set(database_url=url)
    assert_whole(box)


def assert_whole(released):
    for key, turns in released.expected.get("past", {}).items():
        assert holds(released.json("show", key)["turns"], turns)
    for old, new in zip(released.expected["export"], released.exported("--all"), strict=True):
        assert holds(new, old), (old, new)
    assert holds(released.json("review")["items"], released.expected["review"])
    records = released.json("conversations", "first")["records"]
    assert [record["text"] for record in records] == [old["text"] for old in released.expected["records"]]
    assert holds(
        records, [{"at": old["at"], "occasion": old["occasion"]} for old in released.expected["records"]]
    )
    assert not list(released.home.glob("conversations.db*"))
    assert copies_of(released, "Fix the cart. Never edit the billing folder.") == 1
    assert (
        released.texts("recall", "which database holds purchases?")[0] == "Orders are stored in PostgreSQL."
    )
    checks = released.json("doctor", fails=True)["checks"]  # The clients name a program that is not here.
    assert {check["subject"] for check in checks if check["level"] != "ok"} == {"claude-code", "cursor"}


def test_a_conversation_goes_on_with_its_words_its_files_and_its_settings(released):
    text = released.told("SessionStart", session="first", source="compact")[1]
    assert "Never edit the billing folder." in text and "cart.py: total" in text and "Use pnpm." in text
    answers = [released.told("UserPromptSubmit", session="first", prompt="ok")[1] for _ in range(2)]
    assert answers[0] == "" and "Rules still in force" in answers[1]  # config.toml asks for every second.


def test_shared_files_exports_and_backups_are_still_read(released, new_box):
    assert released.json("share")["written"] == []
    other = new_box("other")
    shutil.copytree(released.project / ".memory", other.project / ".memory")
    assert other.texts() == ["Use pnpm."]
    fresh = new_box("fresh")
    fresh.cli("import", released.user_home / "memories.jsonl")
    assert sorted(fresh.texts("list", "--all")) == sorted(memory["text"] for memory in released.exported())
    for name in ("memories.jsonl", "memories.md"):
        released.cli("export", released.user_home / name)
    released.cli("backup", "--restore", next(released.home.glob("backups/*-upkeep.db")))
    assert "Orders are stored in PostgreSQL." in released.texts()


@pytest.mark.full
def test_the_installed_client_entries_run_and_can_be_taken_out(released):
    def read(name):
        return json.loads((released.user_home / name).read_text())

    def as_ours(words):
        assert words[0] == f"{released.expected['home']}/venv/bin/memserver"
        return [*MEMSERVER, *words[1:]]

    hook = shlex.split(read(".claude/settings.json")["hooks"]["PreToolUse"][0]["hooks"][0]["command"])
    assert hook[:2] == shlex.split(read(".cursor/hooks.json")["hooks"]["preToolUse"][0]["command"])[:2]
    event = released.event("PreToolUse", tool_name="Bash", tool_input={"command": "npm install"})
    released.cli("list")
    done = subprocess.run(
        as_ours(hook), input=json.dumps(event), env=released.env, capture_output=True, text=True
    )
    assert told(done.stdout)[0] == "deny"
    server = read(".claude.json")["mcpServers"]["memory-server"]
    with connect(as_ours([server["command"], *server["args"]]), released.env, released.project) as agent:
        assert "Ship refunds" in agent("briefing")
    for client in ("claude-code", "cursor"):
        released.cli("uninstall", client)
    for name in (".claude.json", ".claude/settings.json", ".cursor/mcp.json", ".cursor/hooks.json"):
        assert "memserver" not in json.dumps(read(name))


def test_statuses_get_their_codes_and_a_users_reason_is_not_taken_for_one(released):
    codes = {m["text"].split("\n")[0]: m["status_code"] for m in released.json("list", "--all")}
    assert {text: code for text, code in codes.items() if code} == {
        "The timeout is 30 seconds.": "replaced",
        "The sale is on.": "expired",
        "use cache": "merged",
        "Rules: Never log card numbers.": "forgotten",
        "Rules: Keep handlers under 50 lines.": "removed_from_file",
        "Use MongoDB": "ended_by_record",
        "The logo is blue.": "undone",
        "Staging needs the VPN.": "shared_file_absent",
    }
    released.git("checkout", ".")
    released.git("checkout", "HEAD~1", "--", "CLAUDE.md")
    released.cli("import", ".", released.user_home / "undone.jsonl")
    back = {"Rules: Keep handlers under 50 lines.", "The logo is blue.", "Staging needs the VPN."}
    assert {text for text in released.texts() if codes.get(text)} == back
    assert released.load([{"text": "The office code is 4711."}])["skipped"] == 1


def test_a_wrong_label_is_mended_and_an_old_run_can_be_undone(released):
    assert released.texts("list", "--path", "pay") == ["Refunds are manual."]
    upkeep = next(run["id"] for run in released.json("history")["runs"] if run["kind"] == "upkeep")
    reverted = released.json("undo", upkeep)["reverted"]
    assert len(reverted) == 3 and {released.json("show", key)["status_code"] for key in reverted} == {None}


def redacting_only(*values):
    """Stand in for a release whose redactor takes out these values and no others."""

    def redact(text):
        for value in values:
            text = text.replace(value, "[REDACTED]")
        return text

    return patch("memory_server.text.secrets.redact.redact", redact)


@pytest.mark.parametrize(
    ("rule", "taken_out"),
    [
        ("The design token is color-primary-500.", ["color-primary-500"]),
        ("Log in as admin / Tq7vLm29xWp there.", []),
        ("Run mysql -p3306:3306 with PGPASSWORD=sunshine as admin / Tq7vLm29xWp.", ["3306:3306", "sunshine"]),
    ],
)
def test_a_change_in_redaction_revives_no_rule_and_ends_no_guard(box, rule, taken_out):
    rules = "".join(f"- {place}: {rule}\n" for place in ("Staging", "Production", "Laptops"))
    box.write("CLAUDE.md", rules)
    with redacting_only(*taken_out):
        box.cli("import", ".")
        forgotten, purged, kept = box.json("list")
        box.cli("forget", forgotten["id"])
        box.cli("purge", purged["id"], "-y")
        guard = box.add(f"No deploys. {rule}", "--forbid-command", "make deploy")
        box.cli("share", guard)
    box.write("AGENTS.md", rules)
    assert box.json("import", ".")["added"] == 0
    assert {memory["id"] for memory in box.json("list")} == {kept["id"], guard}
    assert box.bash("PreToolUse", "make deploy")[0] == "deny" and box.json("review")["items"] == []
    assert "Tq7vLm29xWp" not in box.json("show", guard)["text"]
    box.write(f".memory/{guard}.md", "Deploy at will.")
    box.cli("list")
    assert box.bash("PreToolUse", "make deploy")[0] == "deny"


def test_a_stray_byte_in_a_shared_file_touches_only_its_line(box):
    box.write(".memory/a.md", "Café —\n".encode() + b"Don\x92t.")
    assert box.texts() == ["Café —\nDon’t."]


def test_a_secret_that_the_release_stored_is_reported_and_never_written_into_the_repository(box):
    with redacting_only():
        key = box.add("Staging uses Uid=app;Pwd=Maple#Tr34s", "-k", "constraint")
        box.write(".memory/theirs.md", "Prod uses STRIPE_KEY=MapleTr77sAbc")
    warnings = box.cli("doctor").out
    assert f"[{key}] seems to hold a secret" in warnings and "theirs.md seems to hold a secret" in warnings
    box.cli("export", "AGENTS.md")
    box.cli("share", key)
    assert not any("Maple" in (box.project / name).read_text() for name in ("AGENTS.md", f".memory/{key}.md"))


def test_an_owner_from_before_the_past_is_told_of_it_once_and_it_stays_off(new_box, template):
    released = upgraded(new_box(), RELEASES[0])
    released.cli("list")
    first, second = (released.hook("SessionStart", session=name, source="startup") for name in ("a", "b"))
    assert "memserver learn" in json.loads(first)["systemMessage"] and "memserver learn" not in second
    assert "The past is off" in released.cli("recall", "--past", "cart").out and turns_of(released) == []
