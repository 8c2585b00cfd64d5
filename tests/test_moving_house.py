"""`export --past` and `import` carry everything to another machine, where the checkouts are other clones."""

import json
import os
from datetime import UTC, datetime, timedelta

import pytest
from support.harness import read_lines, write_lines
from support.judge import Judge, item
from support.past import add_commits, called, replied, rows_of, said, save_transcript, transcript, turns_of

SAID, DONE = "Fix the cart. And we use bun here, not npm!", "The cart is fixed."
BUN = item("Run the tests with bun, never npm.", "we use bun here, not npm")
REMOTE = "https://example.com/acme/shop.git"


@pytest.fixture
def new(box, tmp_path):
    """Another machine, with a clone of the shop at another path."""
    box.git("remote", "add", "origin", REMOTE)
    other = type(box)(tmp_path / "new machine")
    other.stranger, other.project = other.project, other.folder / "code"
    other.git("clone", "-q", box.project, other.project, cwd=other.folder)
    other.git("remote", "set-url", "origin", REMOTE)
    yield other
    other.close()


def carry(source, target, *options, name="moving.jsonl", **how):
    source.cli("export", "--all", "--past", path := source.folder / name)
    return target.json("import", path, *options, **how)


def past_of(box, **where):
    shown = (box.json("show", each["id"], **where) for each in box.json("list", "--past", **where))
    return sorted(json.dumps(each | {"id": None}) for each in shown)


@pytest.mark.full
def test_everything_arrives_once_in_a_later_clone_and_grows_both_ways(box, new):
    failed = called("Bash", "Exit code 1\nError: no lockfile", True, command="npm ci")
    edited = called("Edit", file_path=str(box.project / "cart.py"))
    rows = rows_of(box, "cart", said(SAID), *failed, *called("Bash", command="bun i"), *edited, replied(DONE))
    save_transcript(box, "cart", rows)
    add_commits(box, [("Cache the prices in Redis", "a.py"), ('Revert "Cache the prices in Redis"', "a.py")])
    box.cli("learn")
    Judge(box).replies(BUN)
    (learned,) = box.json("distill")["learned"]
    (path := box.folder / "moving.jsonl").touch(0o644)
    assert "conversations" in box.cli("export", "--all", "--past", path).err
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600

    assert new.json("import", path, "--dry-run", cwd=new.stranger)["episodes"] >= 3
    assert new.json("import", path, cwd=new.stranger)["episodes"] >= 3
    assert new.json("list", "--past", cwd=new.stranger) == new.texts(cwd=new.stranger) == []
    assert past_of(new) == past_of(box) and any(e["failed_attempt"] for e in new.json("list", "--past"))
    memory = new.json("show", learned["id"])
    assert memory["quote"] == box.json("show", learned["id"])["quote"]
    assert new.json("show", "cart")["id"] in memory["source"]

    rows += rows_of(
        new, "cart", "Now round the totals", "They round.", start=datetime.now(UTC) - timedelta(minutes=50)
    )
    new.git("pull", "-q", box.project, "main")
    judge = Judge(new)
    assert new.json("distill")["calls"] == 0
    save_transcript(new, "cart", [row | {"cwd": str(new.project)} for row in rows])
    assert [new.json("learn")[name] for name in ("commits", "turns")] == [0, 0]
    assert "They round." in turns_of(new)
    new.cli("distill")
    assert "round the totals" in judge.prompts[0] and "no lockfile" not in judge.prompts[0]
    assert carry(new, box)["turns"] == 2 and box.json("distill")["calls"] == 0
    add_commits(box, [("Retry failed payments", "b.py")], start=1_700_001_000)
    box.cli("learn")
    carry(box, new)
    new.git("pull", "-q", box.project, "main")
    new.git("revert", "--no-edit", "HEAD")
    new.cli("learn")
    carry(new, box)
    assert sum(each["failed_attempt"] for each in new.json("list", "--past")) == 4
    again = carry(box, new)
    assert (again["turns"], again["added"], again["changed"]) == (0, 0, 0) and past_of(new) == past_of(box)


def test_a_clone_that_was_there_first_keeps_its_key_and_its_ids(box, new):
    box.git("remote", "set-url", "origin", "https://example.com/acme/former-name.git")
    box.add("Prices are in cents.")
    box.git("remote", "set-url", "origin", REMOTE)
    rows = rows_of(box, "cart", SAID, DONE)
    for each in (box, new):
        save_transcript(each, "cart", [row | {"cwd": str(each.project)} for row in rows])
        each.cli("learn")
    Judge(box).replies(BUN)
    (learned,) = box.json("distill")["learned"]
    box.cli("export", "--past", path := box.folder / "shop.jsonl")
    assert [new.json("import", path)[name] for name in ("added", "episodes", "turns")] == [2, 0, 0]
    Judge(new)
    assert new.json("distill")["calls"] == 0
    for source, target in ((new, box), (box, new)):
        assert [carry(source, target)[name] for name in ("added", "changed", "turns")] == [0, 0, 0]
        assert len(target.texts()) == 2
        assert target.json("show", "cart")["id"] in target.json("show", learned["id"])["source"]


@pytest.mark.full
def test_purges_follow_only_when_confirmed_and_nothing_comes_back(box, new):
    transcript(box, "cart", SAID, DONE)
    stays = rows_of(box, "stays", "Why is the checkout slow?", DONE)
    save_transcript(box, "stays", stays)
    box.cli("learn")
    Judge(box).replies(BUN)
    box.cli("distill")
    keys = [box.add("The vault is behind the painting."), box.add("My dog is Rex.", "--scope", "global")]
    box.cli("export", "--all", plain := box.folder / "plain.jsonl")
    carry(box, new, name="old.jsonl")
    box.cli("purge", *keys, "--yes")
    box.cli("purge", "cart", "--yes")

    report = carry(box, new)
    assert len(report["would_purge"]) == 4 and "Nothing was erased" in report["notices"][0]
    assert "purged" not in new.json("import", box.folder / "moving.jsonl", "--yes", "--dry-run")
    assert len(new.texts()) == 3 and SAID in turns_of(new)
    assert len(carry(box, new, "--yes", cwd=new.stranger)["purged"]) == 4
    for each in (box, new):
        each.cli("import", box.folder / "old.jsonl")
        each.cli("import", plain, "--keep-projects")
        assert each.texts() == [] and turns_of(each) == ["Why is the checkout slow?", DONE]
        assert not any(words in each.stored_bytes() for words in (b"painting", b"bun here"))

    box.cli("purge", box.add("Why is the checkout slow?"), "--yes")
    assert len(carry(box, new, "--yes")["purged"]) == 1 and b"checkout slow" not in new.stored_bytes()

    box.cli("purge", "--past", "--yes")
    stays += rows_of(new, "stays", "And the search?", "It lacks an index.", start=datetime.now(UTC))
    save_transcript(new, "stays", [row | {"cwd": str(new.project)} for row in stays])
    new.cli("learn")
    carry(box, new, "--yes")
    new.cli("import", box.folder / "old.jsonl")
    assert "would_purge" not in carry(new, box)
    assert turns_of(new) == turns_of(box) == ["And the search?", "It lacks an index."]
    assert DONE.encode() not in new.stored_bytes()

    box.add("Never log card numbers.", "--kind", "constraint")
    for command in ("memserver import moving.jsonl --yes", "memserver import . -y"):
        decision, reason = box.bash("PreToolUse", command)
        assert decision == "ask" and "erase for good" in reason


def test_a_project_without_a_remote_arrives_redacted_and_a_bad_line_loses_nothing_else(box, tmp_path):
    transcript(box, "cart", SAID, DONE, "And the tax?", "It is added last.")
    box.cli("learn")
    box.add("Prices are in cents.")
    box.cli("export", "--past", "notes.md", fails=True)
    box.cli("export", "--past", path := box.folder / "shop.jsonl")
    lines, token = read_lines(path), "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    first, second, *_ = (line for line in lines if line.get("record") == "turn" and line["kind"] != "commit")
    first |= {"text": f"Use {token}", "fix": json.dumps([f"push {token}", "denied", [], ["push"], ""])}
    second["at"] = "noon"
    write_lines(path, lines).write_text(path.read_text() + '{"record": "turn", "te')
    new = type(box)(tmp_path / "new machine")
    errors = new.cli("import", path, fails=True).err
    assert all(f"line {n}" in errors for n in (lines.index(second) + 1, len(lines) + 1))
    assert turns_of(new)[1:] == ["And the tax?", "It is added last."] and len(new.texts()) == 1
    assert token.encode() not in new.stored_bytes()
    assert carry(new, box)["turns"] == 0 and len(turns_of(box)) == 4


def test_one_projects_export_does_not_pass_into_an_unrelated_one(box, new):
    loose = box.repository("loose")
    box.add("Customer A pays late.", cwd=loose)
    box.cli("learn", cwd=loose)
    box.cli("purge", "--past", "--yes", cwd=loose)
    box.cli("export", "--past", path := box.folder / "loose.jsonl", cwd=loose)
    transcript(new, "cart", SAID, DONE, start=datetime.now(UTC) - timedelta(days=1))
    new.cli("learn")
    assert "--join" in str(new.cli("import", path, "--yes"))
    assert new.texts() == [] and turns_of(new) == [SAID, DONE]
