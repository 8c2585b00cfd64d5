"""With `past_in_database`, one person's machines share a past in PostgreSQL that no other login can read."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import patch

import psycopg
import pytest
from support.harness import REPOSITORY, eventually
from support.judge import Judge, item
from support.past import add_commits, converse, rows_of, save_transcript, turns_of
from support.postgres_server import PASSWORD

from memory_server.app import App
from memory_server.errors import StoreError
from memory_server.settings import load_settings
from memory_server.store.past import PastStore

pytestmark = pytest.mark.full

SAID, DONE = "Fix the quokka cart. We use bun here, not npm!", "The cart in C:\\x is fixed."
BUN = item("Run the tests with bun, never npm.", "We use bun here, not npm")
OWN_TABLES = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname LIKE 'memory_of_%'"


@pytest.fixture
def team(postgres, new_box):
    """Ana's two machines and Bob's, each with a clone. They have the documented grants, and the owner is no superuser."""
    admin = postgres.new_database()
    database = admin.rpartition("/")[2]
    url = {name: postgres.url(database, f"{name}_{database}") for name in ("owner", "ana", "bob")}
    for name in url:
        postgres.sql(admin, f"CREATE ROLE {name}_{database} LOGIN PASSWORD '{PASSWORD}'")
    postgres.sql(admin, f"CREATE EXTENSION vector; ALTER DATABASE {database} OWNER TO owner_{database}")
    owner = new_box("owner", database_url=url["owner"])
    owner.cli("list")
    grants = (REPOSITORY / "docs" / "postgres.md").read_text().split("```sql")[2].split("```")[0]
    postgres.sql(admin, grants.replace("memory_", f"{database}_"))
    postgres.sql(admin, f"GRANT {database}_write TO ana_{database}, bob_{database}")
    boxes = {}
    for name, user in (("desk", "ana"), ("laptop", "ana"), ("bob", "bob")):
        box = boxes[name] = new_box(name, user=user, database_url=url[user], past=True)
        box.project = box.folder / "clone"
        box.git("clone", "-q", owner.project, box.project, cwd=box.folder)
    return SimpleNamespace(**boxes, url=url, admin=admin)


def hold_one_transcript(*boxes):
    rows = rows_of(boxes[0], "first", SAID, DONE, start=datetime.now(UTC) - timedelta(days=2))
    for box in boxes:
        save_transcript(box, "first", [row | {"cwd": str(box.project)} for row in rows])
        box.cli("learn")


def test_the_setting_needs_a_database_and_an_app_of_its_own(box):
    box.set(past_in_database=True)
    assert "`database_url` is not set" in box.cli("list", fails=True).err
    on, off = (
        load_settings({}, home=box.home, database_url="postgresql://127.0.0.1/x", past_in_database=each)
        for each in (True, False)
    )
    assert App.sharing_key(on) != App.sharing_key(off)


def test_turning_it_on_moves_both_pasts_into_one_that_only_this_login_reads(team, postgres):
    desk, laptop, bob = team.desk, team.laptop, team.bob
    add_commits(desk, [("Cache the wombat prices for an hour", "shop/prices.py")])
    hold_one_transcript(desk, laptop)
    judge = Judge(laptop)
    judge.replies(BUN)
    laptop.cli("distill")
    laptop.cli("backup")
    converse(desk, "live", "Why is the checkout slow?", "An index was missing.")
    for box in (desk, laptop, bob):
        box.set(past_in_database=True)
        assert box.json("doctor")["ok"]

    assert b"quokka" not in desk.stored_bytes() and b"bun" not in (laptop.home / "learned.db").read_bytes()
    expected = sorted([SAID, DONE, "Why is the checkout slow?", "An index was missing."])
    assert sorted(turns_of(desk)) == sorted(turns_of(laptop)) == expected
    assert "wombat" in laptop.cli("recall", "--past", "wombat", "--path", "shop/").out
    laptop.cli("reindex")
    assert "checkout slow" in laptop.cli("recall", "--past", "sluggish payment page").out
    (learned,) = desk.json("list")
    assert desk.json("show", "first")["id"] in learned["source"] and laptop.json("distill")["calls"] == 0
    assert [memory["id"] for memory in desk.json("show", "first")["memories"]] == [learned["id"]]
    for query in ("prices.py 2023-11", "shop/ 2023-11"):
        assert "wombat" in laptop.cli("recall", "--past", query).out
    assert "There are no episodes" in laptop.cli("recall", "--past", "2019-01-01").out
    with desk.open() as memories, memories._app.past.read() as tx:
        assert tx.conversations.overviews(tx.episodes.writers())[0].opening == "Why is the checkout slow?"

    tables = [name for (name,) in postgres.sql(team.url["ana"], OWN_TABLES + " AND tableowner = user")]
    assert bob.json("list", "--past") == bob.json("list") == [] and len(tables) > 20
    for other in ("bob", "owner"):
        with psycopg.connect(team.url[other], autocommit=True) as connection:
            schemas = {table.partition(".")[0] for table in tables}
            for source in (*tables, *(f"{schema}.memory_keyword('1:bun')" for schema in schemas)):
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    connection.execute(f"SELECT * FROM {source}")

    assert "export --all --past" in desk.cli("backup", fails=True).err
    (export := bob.folder / "past.jsonl").write_text(desk.cli("export", "--all", "--past").out)
    desk.set(past_in_database=False)
    assert turns_of(desk) == [] and "stays in PostgreSQL" in str(desk.json("doctor"))
    desk.cli("import", export)
    assert sorted(turns_of(desk)) == expected and desk.texts() == [BUN["text"]]
    desk.set(past_in_database=True)
    assert sorted(turns_of(desk)) == expected and desk.texts() == [BUN["text"]]

    desk.cli("purge", "first", "-y")
    laptop.cli("backup", "--restore", "latest")
    laptop.cli("learn")
    assert SAID not in turns_of(laptop) and laptop.json("list", "--all") == []
    assert "quokka" not in str([postgres.sql(team.admin, f"SELECT * FROM {table}") for table in tables])
    laptop.set(past_days=1e-9)
    assert laptop.json("upkeep")["problems"] == [] and desk.json("list", "--past") == []


def test_an_acceptance_from_before_the_move_can_be_undone_and_leaves_no_wording_behind(team):
    box = team.laptop
    hold_one_transcript(box)
    Judge(box).replies(BUN)
    box.cli("distill")
    (learned,) = box.json("list")
    box.cli("edit", learned["id"], "--text", "Prefer the numbat runner.")
    run = box.json("review", box.json("review")["items"][0]["id"], "accept")["run"]
    box.set(past_in_database=True)
    assert box.json("stats")["week"]["learned"] == 1
    assert b"numbat" not in (box.home / "learned.db").read_bytes()
    box.cli("undo", run)
    assert [item["kind"] for item in box.json("review")["items"]] == ["learned"] and team.bob.json(
        "list"
    ) == []


def test_a_transcript_on_both_machines_is_distilled_once_though_both_try(team):
    desk, laptop = team.desk, team.laptop
    judges = [Judge(box) for box in (desk, laptop)]
    for box, judge in zip((desk, laptop), judges, strict=True):
        box.set(past_in_database=True)
        judge.replies(BUN)
    hold_one_transcript(desk, laptop)
    judges[0].does(out='{"memories": []}', sleep=2)
    with ThreadPoolExecutor() as threads:
        first = threads.submit(desk.run, "distill")
        eventually(lambda: judges[0].calls)
        assert laptop.json("distill")["calls"] == 0
        first.result()
    assert [len(judge.calls) for judge in judges] == [1, 0] and turns_of(laptop) == [SAID, DONE]


def test_turns_wait_while_the_database_is_away_and_arrive_once(team, postgres):
    desk, laptop = team.desk, team.laptop
    for box in (desk, laptop):
        box.set(past_in_database=True)
    desk.add("Never deploy by hand.", "--forbid-command", "deploy")
    desk.told("SessionStart", source="startup")
    converse(desk, "s1", "Where is the cart?", "In cart.py.")
    ran = {"tool_response": {"stdout": "ok"}}
    desk.bash("PostToolUse", "make test", **ran)
    write = PastStore.write

    @contextmanager
    def losing_the_answer(past, **options):
        with write(past, **options) as tx:
            yield tx
        raise StoreError("The connection was lost during the commit.")

    with patch.object(PastStore, "write", losing_the_answer):
        desk.hook("UserPromptSubmit", prompt="Make it faster.")
    postgres.crash()
    try:
        desk.bash("PostToolUse", "make test", **ran)
        desk.hook("Stop", last_assistant_message="It is cached now.")
        assert desk.bash("PreToolUse", "deploy")[0] == "deny"
        converse(desk, "s1", "And the prices?", "They are cached too.")
        converse(desk, "s2", SAID, DONE)
        assert "wait on this machine" in str(desk.json("doctor", fails=True))
    finally:
        postgres.start()
    save_transcript(laptop, "s2", rows_of(laptop, "s2", SAID, DONE, start=datetime.now(UTC)))
    laptop.cli("learn")
    converse(desk, "s1", "Thanks, now ship the cart.", "It has shipped.")
    assert turns_of(laptop) == [
        *("Where is the cart?", "In cart.py.", "`make test` passed.", "Make it faster.", "It is cached now."),
        *("And the prices?", "They are cached too.", "Thanks, now ship the cart.", "It has shipped."),
        *(SAID, DONE),
    ]
    assert not any((desk.home / "waiting").iterdir())
