import time
from datetime import UTC, datetime, timedelta

import pytest
from support.harness import ids_in
from support.stores import sql, statuses, working_days

from memory_server.text.sameness import canonical, difference

OLD = {"created_at": "2020-01-01"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Don't use the cache.", "do not use  cache"),
        ("The build can’t run offline.", "Build cannot run offline"),
        ("It's an error to skip\nthe tests.", "It is error to skip tests."),
    ],
)
def test_provably_the_same(one, other):
    assert canonical(one) == canonical(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Pass -f to grep.", "Pass -F to grep."),
        ("Require x >= 3.", "Require x <= 3."),
        ("Run git add .", "Run git add"),
        ("Copy a to b.", "Copy to b."),
        ("A few tests are flaky.", "Few tests are flaky."),
        ('Print "the end".', 'Print "end".'),
        ("Indent with `  `.", "Indent with ` `."),
        ("Config.load is slow.", "config.load is slow."),
        ("Use plan A here.", "Use plan here."),
    ],
)
def test_not_provably_the_same(one, other):
    assert canonical(one) != canonical(other)


@pytest.mark.parametrize(
    "other",
    [
        "Never prefer pnpm over npm in web/ with 4 jobs.",
        "Prefer npm over pnpm in web/ with 4 jobs.",
        "Prefer pnpm over npm in api/ with 4 jobs.",
        "Prefer pnpm over npm in web/ with 40 jobs.",
        "Prefer pnpm over yarn in web/ with 4 jobs.",
        "Prefer pnpm over npm in web/ with 4 jobs, unless offline.",
    ],
)
def test_what_no_model_may_overrule(other):
    assert difference("Prefer pnpm over npm in web/ with 4 jobs.", other)


def test_fading_counts_working_days_and_spares_rules_and_pins(store):
    kept = [{"text": "Pinned", "pinned": True}, {"text": "Decided", "kind": "decision"}]
    store.load([record | OLD for record in [{"text": "Quokka trivia"}, *kept]])
    store.load([{"text": "Asleep", **OLD}], cwd=(other := store.repository("other")))
    store.load([{"text": "Everywhere", "scope": "global", **OLD}, *working_days(20)])
    assert next(m for m in store.json("list") if m["text"] == "Quokka trivia")["effective_salience"] == 0.2
    store.load([*working_days(41), {"text": "Frozen", "kind": "constraint", "expires_at": "2021-01-01"}])
    before = store.exported("--all")
    assert store.json("upkeep", "--dry-run")["archived"] == 3 and store.exported("--all") == before
    store.cli("upkeep")
    assert {t for t, status in statuses(store).items() if status != "active"} == {
        "Quokka trivia",
        "Everywhere",
        "Frozen",
    }
    assert store.texts(cwd=other) == ["Asleep"] and "archived" in store.cli("recall", "quokka trivia").out


def test_the_survivor_is_verbatim_and_inherits(store):
    first = store.add("Don't use the cache.", "--tag", "a")
    second = store.add(
        "do not use cache", "--tag", "b", "--path", "x.py", "--pinned", "--salience", ".8", "--why", "Stale."
    )
    store.cli("upkeep")
    (survivor,) = store.json("list")
    wanted = {
        "id": first,
        "text": "Don't use the cache.",
        "tags": ["a", "b"],
        "paths": ["x.py"],
        "why": "Stale.",
    }
    assert (wanted | {"pinned": True, "salience": 0.8}).items() <= survivor.items()
    assert store.json("show", second)["replaced_by"] == first


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"why": "Speed."}, {"why": "Cost."}),
        ({"kind": "note"}, {"kind": "decision"}),
        ({}, {"scope": "global"}),
        ({"error": "No module named foo", "fix": "A"}, {"error": "No module named foo", "fix": "B"}),
        ({"error": "No module named foo"}, {"error": "No module named bar"}),
        ({"kind": "constraint"}, {"kind": "constraint", "paths": ["a"]}),
        ({"kind": "constraint"}, {"forbid_commands": ["x"]}),
        ({"text": "Billing uses Postgres"}, {"text": "billing uses Redis for rate limits"}),
    ],
)
def test_what_differs_beside_the_text_is_not_merged(box, one, other):
    box.load([{"text": "Use the cache."} | one, {"text": "use cache"} | other])
    assert box.json("upkeep")["merged"] == 0 and len(box.texts()) == 2


def test_repeats_of_a_failure_merge_into_the_one_with_the_fix(store):
    error = "File /tmp/{0}/a.py, line {0}\nKeyError: 'tenant id'"
    store.load(
        {"text": f"Crash, sighting {n}.", "error": error.format(n), "fix": "Default it." if n == 7 else None}
        for n in range(30)
    )
    assert store.json("upkeep")["merged"] == 29
    assert store.texts("recall", "crash") == ["Crash, sighting 7."] and store.json("doctor")["ok"]


def test_a_conflict_is_queued_shown_together_and_settled_once(store):
    old, new = (
        store.add("Always squash commits before merging."),
        store.add("Never squash commits before merging."),
    )
    assert store.json("upkeep")["queued"] == 1
    reply = store.cli("recall", "always squash commits before merging", "-n", 1).out
    assert ids_in(reply) == [new, old] and reply.count("may conflict") == 2
    store.cli("review", stdin="?\nb\n")
    store.cli("reindex", "--all")
    assert store.json("upkeep")["queued"] == 0 and "conflict" not in store.cli("recall", "squash").out


def test_review_can_keep_one(box):
    box.load([{"text": "The timeout is 30 seconds.", **OLD}, {"text": "The timeout is 60 seconds."}])
    box.cli("upkeep")
    box.cli("review", box.json("review")["items"][0]["id"], "newer")
    assert box.texts() == ["The timeout is 60 seconds."] and box.json("review") == {"items": []}


@pytest.mark.full
def test_typed_rules_are_offered_to_the_user_and_never_to_the_agent(box):
    box.set(past=True)
    box.hook("UserPromptSubmit", session="a", prompt="Hi. Never touch the quokka table. Always say please.")
    for session in "bc":
        box.hook("UserPromptSubmit", session=session, prompt="never touch quokka table")
    box.load([{"text": "Always squash commits."}, {"text": "Never squash commits."}])
    box.cli("upkeep")
    with box.agent() as agent:
        prompt = agent.ask("get_prompt", "review").messages[0].content.text
    assert "Never squash" in prompt and "quokka" not in prompt
    assert [item["kind"] for item in box.json("review")["items"]] == ["typed", "conflict"]
    box.cli("review", stdin="a\ns\n")
    assert "quokka" in box.cli("briefing").out and len(box.json("review")["items"]) == 1


def test_stale_references(store):
    store.write("pay/tax.py", "def add_vat(): ...\n" + "# filler\n" * 20)
    store.commit()
    key = store.add("`add_vat()` rounds up, unlike `round`.", "--path", "pay/tax.py")

    def recalled():
        (memory,) = store.json("recall", "add_vat")
        return memory["paths"][0], memory["stale"]

    store.write("pay/tax.py", "def add_vat(x): return x\n" + "# filler\n" * 20)
    assert recalled() == ("pay/tax.py", None)
    store.commit()
    store.git("checkout", "-qb", "moved")
    store.git("mv", "pay/tax.py", "pay/vat.py")
    store.commit()
    assert recalled() == ("pay/vat.py", None)
    store.write("pay/vat.py", "def other(): ...\n")
    assert "`add_vat` is no longer" in recalled()[1] and "stale" in store.cli("recall", "add_vat").out
    store.git("checkout", "-qf", "main")
    assert recalled() == ("pay/tax.py", None)
    (store.project / "pay/tax.py").unlink()
    assert store.json("upkeep", cwd=store.user_home)["stale"] == 1
    assert (
        store.json("show", key)["status"] == "active" and store.json("review")["items"][0]["kind"] == "stale"
    )
    store.cli("review", stdin="k\n")
    assert recalled() == ("pay/tax.py", None)


@pytest.mark.full
def test_a_running_server_keeps_the_marks_of_globs_right(box):
    code = "def add_vat(): ...\n" + "# filler\n" * 20
    box.write("pay/eu/tax.py", code)
    box.write("pay/eu/other.py", "def add_vat_later(): ...\n")
    box.commit()
    with box.agent() as agent:
        globs = {"pay/**/*.py": "in a folder", "*.py": "anywhere"}
        keys = [
            agent.remember(f"`add_vat` rounds up {where}.", paths=[glob]) for glob, where in globs.items()
        ]

        def stale():
            return ["stale" in agent("recall", ids=[key]) for key in keys]

        assert stale() == [False, False]
        box.write("pay/eu/tax.py", "")
        assert stale() == [True, True]
        box.write("pay/us/new.py", code)
        assert stale() == [False, False]
        box.write(".gitignore", "new.py\n")
        assert stale() == [True, True]
        box.git("add", "-f", "pay/us/new.py")
        assert stale() == [False, False]
        box.git("rm", "-q", "--cached", "pay/us/new.py")
        assert stale() == [True, True]
        box.git("checkout", "--", "pay/eu/tax.py")
        assert stale() == [False, False]
        (box.project / "pay").rename(box.project / "billing")
        assert stale() == [True, False]
        box.git("add", "-A")
        assert stale() == [False, False] and "billing/**/*.py" in agent("recall", ids=keys[:1])
        box.commit()
        box.git("rm", "-qr", "billing")
        box.commit()
        assert stale() == [True, True]


def test_undo_is_exact_and_is_not_redone(store):
    twins = [
        {"text": text, "kind": "decision", "tags": [text]}
        for text in ("Use the cache.", "use cache", "Use a cache")
    ]
    store.load(
        [{"text": "Trivia", **OLD}, {"text": "Frozen", "expires_at": "2021-01-01"}, *twins, *working_days(45)]
    )
    before = store.exported()
    run = store.json("upkeep")
    assert (run["archived"], run["merged"]) == (2, 2) and store.json("history")["runs"][0]["id"] == run["run"]
    store.cli("undo")
    assert store.exported() == before
    assert (
        store.json("upkeep")["run"] is None
        and "already undone" in store.cli("undo", run["run"], fails=True).err
    )


def test_undo_keeps_later_edits(store):
    key = store.add("Use the cache.")
    store.add("use cache", "--tag", "theirs", "--pinned")
    store.cli("upkeep")
    store.cli("edit", key, "--text", "Use the new cache.", "--tag", "theirs,mine")
    assert store.json("undo")["kept"] == [key]
    shown = store.json("show", key)
    assert (shown["text"], shown["tags"], shown["pinned"]) == ("Use the new cache.", ["mine"], False)
    assert len(store.texts()) == 2


def test_a_malformed_row_is_reported_and_the_rest_handled(box):
    box.load([{"text": "Odd one"}, {"text": "Use the cache."}, {"text": "use cache"}])
    sql(box, "UPDATE memories SET tags = '{', created_at = 'soon' WHERE seq = 1")
    report = box.json("upkeep")
    assert report["merged"] == 1 and "malformed tags, created_at" in report["problems"][0]
    box.cli("edit", box.exported()[0]["id"], "--tag", "mended")
    assert box.json("doctor")["ok"]


def test_backups_rotate_and_records_expire(box):
    box.add("A fact.")
    box.hook("UserPromptSubmit", prompt="Hello there")
    with box.open(clock=lambda: datetime.now(UTC) + timedelta(days=100)) as memories:
        reports = [memories.upkeep() for _ in range(5)]
    assert reports[0].conversations_expired == 1
    assert sorted(map(str, (box.home / "backups").iterdir())) == [
        report.backup for report in (reports[0], *reports[2:])
    ]


def test_one_process_at_a_time(store, memories):
    with memories._app.store.database.lease("upkeep"):
        assert "already running" in store.run("upkeep").stdout
    assert store.json("upkeep")["skipped"] is None


@pytest.mark.full
def test_serve_runs_it_when_due_unless_it_is_off(box):
    box.load([{"text": "Use the cache."}, {"text": "use cache"}])
    (box.home / "config.toml").write_text("upkeep = false")
    box.set(upkeep_hours=0.0001)
    with box.serving():
        time.sleep(4)
        assert "switched off" in box.cli("upkeep").out and len(box.texts()) == 2
        (box.home / "config.toml").unlink()
        deadline = time.monotonic() + 60
        while len(box.texts()) == 2 and time.monotonic() < deadline:
            time.sleep(0.2)
    assert box.texts() == ["Use the cache."]


@pytest.mark.full
def test_entailment_merges_a_paraphrase_and_never_its_reverse(box):
    texts = [
        "Run the linter before you commit.",
        "Before committing, run the linter.",
        "Run the linter after you commit.",
    ]
    box.load({"text": text} for text in texts)
    box.set(entailment=True)
    assert box.json("upkeep")["problems"] == []
    assert sorted(box.texts()) == sorted([texts[0], texts[2]])


def test_a_renamed_folder_is_followed_and_stays_guarded(box):
    box.write("lib/a.py", "x = 1\n" * 20)
    box.commit()
    box.add("Frozen.", "--path", "lib/*.py", "--forbid-path", "lib/*.py")
    box.git("mv", "lib", "core")
    box.commit()
    box.cli("upkeep")
    assert (
        box.json("list")[0]["paths"] == ["core/*.py"] and box.bash("PreToolUse", "rm core/a.py")[0] == "deny"
    )


def test_choosing_a_wording_keeps_the_guard_and_can_be_undone(box):
    box.add("Never force-push to main.", "--forbid-command", "git push -f", "--why", "Shared.")
    box.add("Don't force-push to the main branch.", "-k", "constraint")
    box.cli("upkeep")
    assert "may conflict" in box.cli("briefing").out
    box.cli("review", stdin="n\n")
    assert "Shared." in box.bash("PreToolUse", "git push --force")[1] and len(box.texts()) == 1
    box.cli("undo", box.json("history")["changes"][0]["run"])
    assert len(box.json("review")["items"]) == 1


def test_one_message_from_two_files_is_two_failures(box):
    box.load(
        {"text": name, "error": f"test_{name}.py:3: in check\nValueError: bad total"}
        for name in ("tax", "login")
    )
    assert box.json("upkeep")["merged"] == 0


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Back up the volume and then restart the node.", "Restart the node and then back up the volume."),
        ("The gateway calls the scheduler.", "The gateway is called by the scheduler."),
        ("Alice owns billing.", "Bob is the owner of billing."),
        ("Stage with git add .", "Stage with git add"),
    ],
)
def test_order_subject_and_lone_operands_are_vetoes_too(one, other):
    assert difference(one, other)
