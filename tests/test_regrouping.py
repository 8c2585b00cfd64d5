"""When checkouts part or come together, no rule and no pause ends, and the user is told."""

import json
import shutil

import pytest
from support.stores import BACK_TO_0005, sql
from test_projects import from_template, key_of, own_remote, talk, talks

SHARED_RULE = "---\nforbid_commands: [npm]\n---\nUse pnpm.\n"


def denies(box, folder, command):
    return box.bash("PreToolUse", command, cwd=str(folder), session=folder.name + command)[0] == "deny"


def at_start(box, folder):
    return json.loads(box.hook("SessionStart", cwd=str(folder)) or "{}").get("systemMessage", "")


def guard_imported_rule(box, folder):
    (folder / "CLAUDE.md").write_text("# Rules\n\n- Never deploy on Fridays.\n")
    box.cli("import", ".", cwd=folder)
    key = next(m["id"] for m in box.json("list", cwd=folder) if "Fridays" in m["text"])
    box.cli("edit", key, "--forbid-command", "make deploy", cwd=folder)
    return key


def share_file(folder):
    (folder / ".memory").mkdir()
    (folder / ".memory/pnpm.md").write_text(SHARED_RULE)


def answer(box, choice, folder):
    (item,) = box.json("review", cwd=folder)["items"]
    box.cli("review", item["id"], choice, cwd=folder)


@pytest.mark.parametrize("how", ["repeated", "edited", "replaced"])
@pytest.mark.parametrize("leaver", [0, 1])
def test_a_guard_stays_in_each_checkout_that_had_a_hand_in_it(store, how, leaver):
    acme, bolt, idle = folders = [from_template(store, name) for name in ("acme", "bolt", "idle")]
    key = store.add("No npm.", "--forbid-command", "npm", cwd=acme)
    change = {
        "repeated": ["remember", "No npm.", "--forbid-command", "npm"],
        "edited": ["edit", key, "--why", "One lockfile."],
        "replaced": ["remember", "Never npm.", "--forbid-command", "npm", "--replaces", key],
    }
    store.cli(*change[how], cwd=bolt)
    key_of(store, idle)
    own_remote(store, folders[leaver])
    assert "Not enforced" not in store.cli("list", cwd=folders[leaver]).err
    assert denies(store, acme, "npm ci") and denies(store, bolt, "npm ci")
    own_remote(store, folders[1 - leaver])
    assert len(store.texts(cwd=folders[1 - leaver])) == 1
    assert denies(store, acme, "npm ci") and denies(store, bolt, "npm ci")


@pytest.mark.parametrize("leaver", [0, 1])
def test_rules_from_files_stay_where_the_files_are_and_come_together_again(store, leaver):
    folders = [from_template(store, name) for name in "ab"]
    for folder in folders:
        share_file(folder)
    answer(store, "accept", folders[0])
    guard_imported_rule(store, folders[0])
    shutil.copy(folders[0] / "CLAUDE.md", folders[1])
    key_of(store, folders[1])
    for changed in (folders[leaver], folders[1 - leaver]):
        store.git("remote", "set-url", "origin", "git@example.com:new/app.git", cwd=changed)
        for folder in (changed, *folders):
            at_start(store, folder)
            assert denies(store, folder, "make deploy") and denies(store, folder, "npm ci")
            assert len(store.texts(cwd=folder)) == 2 and store.json("review", cwd=folder)["items"] == []


def test_a_checkout_whose_file_says_something_else_gets_the_rule_only_by_taking_it(box):
    acme, bolt = (from_template(box, name) for name in ("acme", "bolt"))
    key = guard_imported_rule(box, acme)
    (bolt / "CLAUDE.md").write_text("- Always ship to Oslo.\n")
    key_of(box, bolt)
    own_remote(box, bolt)
    notice = at_start(box, bolt)
    assert "(acme)" in notice and f"1 guard ({key})" in notice
    assert "Fridays" not in box.cli("list", "--all", cwd=bolt).out
    box.cli("project", "--take", key, cwd=bolt)
    assert "Not enforced" not in at_start(box, bolt)
    assert denies(box, bolt, "make deploy") and denies(box, acme, "make deploy")


def test_the_upgrade_keeps_the_guards_on_a_checkouts_files(box):
    app, fork = (from_template(box, name) for name in ("app", "fork"))
    share_file(app)
    answer(box, "accept", app)
    guard_imported_rule(box, app)
    key_of(box, fork)
    box.close()
    forgotten = "DELETE FROM meta WHERE key LIKE 'written in:%' OR key LIKE 'edited in:%'"
    remotes = "INSERT INTO marks SELECT 'remote:' || writer, project FROM checkouts"
    sql(box, forgotten, remotes, *BACK_TO_0005, "UPDATE alembic_version SET version_num = '0005'")
    shutil.rmtree(fork)
    notice = at_start(box, app)
    assert "now apart" in notice and "Not enforced" not in notice and "No longer" not in notice
    assert denies(box, app, "make deploy") and denies(box, app, "npm ci")
    assert len(box.texts("list", "--all", cwd=app)) == 2


@pytest.mark.parametrize("leaver", [0, 1])
def test_a_pause_goes_on_in_a_clone_made_during_it_until_it_is_ended_there(box, leaver):
    box.cli("pause", cwd=(first := from_template(box, "first")))
    second = from_template(box, "second")
    assert "Paused" in at_start(box, second)
    own_remote(box, (first, second)[leaver])
    key_of(box, (first, second)[leaver])
    assert "Paused" in at_start(box, first) and "Paused" in at_start(box, second)
    box.cli("resume", cwd=first)
    talk(box, second, "quokka")
    assert "Paused" not in at_start(box, first) and talks(box, second) == []


def customers(box):
    folders = [from_template(box, name) for name in ("acme", "bolt")]
    for folder in folders:
        own_remote(box, folder)
        box.add(f"Of {folder.name}.", cwd=folder)
    return folders


def add_remote(box, folder, name):
    box.git("remote", "add", name, f"git@example.com:{name}/app.git", cwd=folder)


@pytest.mark.parametrize("undo", ["remote", "split"])
@pytest.mark.full
def test_both_sides_hear_of_a_merge_that_a_hook_made_and_can_undo_it(box, undo):
    acme, bolt = customers(box)
    sql(box, "DELETE FROM meta WHERE key LIKE 'written in:%'")
    add_remote(box, bolt, "acme")
    for folder, other in ((bolt, "acme"), (acme, "bolt")):
        doctor = json.dumps(box.json("doctor", cwd=folder))
        for told in (at_start(box, folder), doctor, *box.json("project", cwd=folder)["notices"]):
            assert f"and {other} have a remote in common" in told and "--split" in told
    if undo == "remote":
        box.git("remote", "remove", "acme", cwd=bolt)
    else:
        box.cli("project", "--split", cwd=acme)
    assert [box.texts(cwd=folder) for folder in (bolt, acme)] == [["Of bolt."], ["Of acme."]]
    assert "one project" not in at_start(box, acme)


@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_checkout_with_the_remotes_of_two_projects_does_not_unite_them(box, one_by_one):
    acme, bolt = customers(box)
    key_of(box, template := from_template(box, "template"))
    for name in ("acme", "bolt", "carl"):
        add_remote(box, template, name)
        if one_by_one:
            key_of(box, template)
    key_of(box, template)
    for name, texts in {"acme": ["Of acme."], "bolt": ["Of bolt."], "carl": []}.items():
        own_remote(box, again := from_template(box, f"again/{name}"))
        assert box.texts(cwd=again) == texts
    assert [box.texts(cwd=folder) for folder in (acme, bolt)] == [["Of acme."], ["Of bolt."]]


def test_the_next_clone_of_a_template_gets_nothing_of_a_customer_that_the_template_pushes_to(box):
    acme, _ = customers(box)
    add_remote(box, template := from_template(box, "template"), "acme")
    assert box.texts(cwd=template) == ["Of acme."]
    assert (box.texts(cwd=from_template(box, "next")), box.texts(cwd=acme)) == ([], ["Of acme."])


def test_a_clone_is_told_when_it_inherits_from_a_checkout_that_is_gone(box):
    box.add("Of acme.", cwd=(acme := from_template(box, "acme")))
    own_remote(box, acme)
    moved = acme.rename(box.folder / "moved")
    notice = at_start(box, bolt := from_template(box, "bolt"))
    assert "of acme, which had its remote" in notice and "--split" in notice
    box.cli("project", "--split", cwd=bolt)
    assert (box.texts(cwd=bolt), box.texts(cwd=moved)) == ([], ["Of acme."])


def test_a_clone_that_only_the_guard_has_seen_is_told_of_its_parting(box):
    key = box.add("No npm.", "--forbid-command", "npm", cwd=from_template(box, "acme"))
    bolt = from_template(box, "bolt")
    assert denies(box, bolt, "npm ci")
    own_remote(box, bolt)
    assert f"1 guard ({key})" in at_start(box, bolt)


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ("git@ssh.dev.azure.com:v3/org/proj/repo", "https://org@dev.azure.com/org/proj/_git/repo", True),
        ("ssh://git@host.test:7999/pr/repo.git", "https://host.test/scm/pr/repo.git", True),
        ("ssh://git@ssh.github.com:443/o/r.git", "https://github.com/O/R/", True),
        ("http://localhost:3000/a/app.git", "http://localhost:4000/a/app.git", False),
    ],
)
def test_the_forms_of_an_address(box, one, other, agree):
    box.git("remote", "add", "origin", one)
    box.git("remote", "add", "origin", other, cwd=(second := box.repository("second")))
    assert (key_of(box, box.project) == key_of(box, second)) == agree
