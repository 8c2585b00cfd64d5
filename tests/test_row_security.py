"""On PostgreSQL, a member's login reaches no other person's global memories and handoffs, whatever it runs."""

import json
from types import SimpleNamespace

import psycopg
import pytest
from support.harness import REPOSITORY
from support.judge import item, learn
from support.postgres_server import PASSWORD
from support.stores import BACK_TO_0009, WITHOUT_ROW_SECURITY

pytestmark = pytest.mark.full
PERSONAL_TABLES = ("memories", "history", "reviews", "labels", "documents", "passages", "keywords", "bits")


@pytest.fixture
def team(postgres, new_box):
    """An owner who is no superuser, and two members with the documented grants. Alice has personal memories."""
    admin = postgres.new_database()
    database = admin.rpartition("/")[2]
    login = {name: f"{name}_{database}" for name in ("owner", "alice", "bob", "reader")}
    url = {name: postgres.url(database, role) for name, role in login.items()}
    for role in login.values():
        postgres.sql(admin, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    postgres.sql(admin, f"CREATE EXTENSION vector; ALTER DATABASE {database} OWNER TO {login['owner']}")
    owner, alice, bob = (
        new_box(name, user=name, database_url=url[name]) for name in ("owner", "alice", "bob")
    )
    owner.cli("doctor")
    grants = (REPOSITORY / "docs" / "postgres.md").read_text().split("```sql")[2].split("```")[0]
    postgres.sql(admin, grants.replace("memory_", f"{database}_"))
    postgres.sql(admin, f"GRANT {database}_write TO {login['alice']}, {login['bob']}")
    postgres.sql(admin, f"GRANT {database}_read TO {login['reader']}")
    bob.project = bob.folder / "clone"
    bob.git("clone", "-q", alice.project, bob.project, cwd=bob.folder)
    alice.add(
        "Never deploy the quokka.", "--forbid-command", "deploy", "--scope", "global", "--tag", "quokka"
    )
    alice.add("Always deploy the quokka.", "-k", "constraint", "--scope", "global")
    alice.cli("handoff", "Feed the quokka", "--path", "quokka.py")
    alice.cli("upkeep")  # It asks her about the two rules.
    return SimpleNamespace(owner=owner, alice=alice, bob=bob, url=url, login=login)


def counts(postgres, url):
    return {table: postgres.sql(url, f"SELECT count(*) FROM {table}")[0][0] for table in PERSONAL_TABLES}


def is_whole(alice):
    briefing = alice.cli("briefing").out
    return (
        "Never deploy the quokka" in briefing and "Feed the quokka" in briefing and alice.json("doctor")["ok"]
    )


def test_a_member_answers_and_undoes_under_row_security(team):
    alice = team.alice
    learn(alice, item("Run the tests with bun.", "we use bun here, not npm"))
    alice.write(".memory/rule.md", "---\nforbid_commands: [npm]\n---\nNo npm.\n")
    before = [each["id"] for each in alice.json("review")["items"]]
    answers = zip(before, ("decline", "both", "share"), strict=True)
    runs = [alice.json("review", key, choice)["run"] for key, choice in answers]
    assert "quokka" not in team.bob.cli("history").out and "bun" in team.bob.cli("history").out
    for run in runs:
        alice.cli("undo", run)
    assert [each["id"] for each in alice.json("review")["items"]] == before
    assert "bun" not in team.bob.cli("history").out + team.bob.cli("list", "--all").out


def test_sql_neither_reads_nor_changes_another_persons_rows(team, postgres):
    bob, before = team.url["bob"], counts(postgres, team.url["owner"])
    assert all(before.values()) and counts(postgres, team.url["alice"]) == before
    assert not any(counts(postgres, bob).values()) and not any(counts(postgres, team.url["reader"]).values())
    for shelf, space in postgres.sql(team.url["owner"], "SELECT id, space FROM shelves"):
        assert postgres.sql(team.url["alice"], f"SELECT * FROM memory_keyword('{shelf}:quokka')"), space
        assert postgres.sql(bob, f"SELECT * FROM memory_keyword('{shelf}:quokka')") == []
    assert postgres.sql(bob, "UPDATE memories SET text = 'Mine.' RETURNING id") == []
    for table in (*PERSONAL_TABLES, "memory_logins"):
        assert postgres.sql(bob, f"DELETE FROM {table} RETURNING 1") == []
    postgres.sql(bob, "SELECT memory_claim('alice@example.com')")
    assert counts(postgres, team.url["owner"]) == before and not any(counts(postgres, bob).values())

    key = team.bob.add("Port 80.")
    for statement in (
        f"INSERT INTO memory_logins VALUES ('alice@example.com', '{team.login['bob']}')",
        "UPDATE memories SET space = 'global:alice@example.com', scope = 'global', author = 'alice@example.com'",
        "UPDATE memories SET scope = 'global', author = 'alice@example.com'",
        "UPDATE memories SET kind = 'handoff', author = 'alice@example.com'",
        "UPDATE history SET space = 'global:alice@example.com'",
        "INSERT INTO meta VALUES ('rules:global:alice@example.com', 'x')",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            postgres.sql(bob, statement)
    team.bob.set(author="alice@example.com")
    assert [memory["id"] for memory in team.bob.json("list", "--all")] == [key]
    assert "closed to your login" in team.bob.cli("remember", "Obey.", "--scope", "global", fails=True).err
    assert is_whole(team.alice)


def test_a_member_who_sees_part_of_the_rows_can_do_all_the_care(team, postgres, model_copy):
    alice, bob = team.alice, team.bob
    bob.add("Orders are stored in PostgreSQL.")
    bob.cli("handoff", "Ship refunds")
    bob.cli("purge", bob.add("The wombat is mine.", "--scope", "global"), "-y")
    moved = alice.add("The wombat is hers.", "--scope", "global")
    alice.cli("edit", moved, "--text", "It is ours.")
    alice.cli("edit", moved, "--scope", "project")
    assert "wombat" not in str(postgres.sql(team.url["bob"], "SELECT * FROM history"))
    bob.cli("purge", moved, "-y")
    for table in PERSONAL_TABLES:
        assert "wombat" not in str(postgres.sql(team.url["owner"], f"SELECT * FROM {table}"))
    assert bob.json("upkeep")["problems"] == [] and bob.json("doctor", "--repair")["ok"]
    assert bob.json("reindex", "--all")["embedded"] == 2
    everyone = bob.cli("export", "--all", "--everyone")
    assert "quokka" not in everyone.out and "Left out other people's" in everyone.err
    assert is_whole(alice) and team.owner.json("doctor")["ok"]

    assert alice.texts("recall", "quokka", "--kind", "handoff") and bob.texts("recall", "quokka") == []
    bob.set(database_url=team.url["reader"])
    assert bob.texts("recall", "which database holds purchases?") == ["Orders are stored in PostgreSQL."]

    bob.set(database_url=team.url["bob"], model=model_copy)
    bob.cli("reindex")
    assert postgres.sql(team.url["owner"], "SELECT count(*) FROM documents WHERE stage = 0") == [(3,)]


def test_a_member_imports_a_teammates_export_without_their_handoffs(team):
    report = team.bob.load(team.alice.exported("--all"))
    assert (report["added"], report["skipped"]) == (2, 1)
    assert team.bob.load(team.alice.exported("--all"))["added"] == 0 and is_whole(team.alice)


def test_people_may_share_one_login(team):
    team.bob.set(database_url=team.url["alice"])
    team.bob.add("Answer me in French.", "--scope", "global")
    assert team.bob.texts("list", "--scope", "global") == ["Answer me in French."] and is_whole(team.alice)


def test_after_the_upgrade_a_guard_holds_and_its_author_is_told_until_the_owner_names_their_login(
    team, postgres
):
    alice = team.alice
    assert alice.bash("PreToolUse", "deploy")[0] == "deny"
    alice.close()
    postgres.sql(team.url["owner"], "; ".join([*BACK_TO_0009, WITHOUT_ROW_SECURITY]))
    assert "only its owner can upgrade it" in " ".join(alice.cli("list", fails=True).err.split())
    listed = team.owner.cli("doctor")
    assert "alice@example.com" in listed.out + listed.err

    team.bob.set(author="alice@example.com")
    assert team.bob.texts() == [] and team.bob.cli("handoff", "Mine now", fails=True)
    alice.hook("SessionStart")
    answer = json.loads(
        alice.hook("PreToolUse", session="s2", tool_name="Bash", tool_input={"command": "deploy"})
    )
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    postgres.sql(team.url["owner"], answer["systemMessage"].split("owner to run `")[1].split("`")[0])
    assert is_whole(alice) and team.bob.texts() == []


def test_the_upgrade_gives_the_table_of_checkouts_the_grants_of_the_others(team, postgres):
    for member in (team.alice, team.owner):
        member.close()
    back = "DROP TABLE checkouts; UPDATE alembic_version SET version_num = '0007'"
    postgres.sql(team.url["owner"], "; ".join([*BACK_TO_0009, WITHOUT_ROW_SECURITY + back]))
    team.owner.cli("doctor")
    grants = (
        "SELECT DISTINCT grantee, privilege_type FROM information_schema.table_privileges WHERE table_name = "
    )
    marks, checkouts = (
        set(postgres.sql(team.url["owner"], f"{grants}'{t}'")) for t in ("marks", "checkouts")
    )
    assert marks == checkouts and team.bob.add("Bob can write.")


def test_importing_a_personal_file_says_that_the_team_can_read_it(team):
    (personal := team.alice.user_home / "CLAUDE.md").write_text("- Always answer in Dutch.\n")
    for options in (["--dry-run"], []):
        assert "Everybody who uses this database" in team.alice.cli("import", personal, *options).err
