"""Other projects are searched on request, and by an agent only once the user has opened them."""

import re
import shlex
import subprocess

import pytest
from support.harness import MEMSERVER, REPOSITORY, ids_in
from support.past import rows_of, save_transcript

RETRY, SAID = "Webhooks are retried with jitter.", "Retry the webhook through the outbox table."


@pytest.fixture
def billing(store):
    other = store.repository("billing")
    store.add(RETRY, "--only-on", "release", "--path", "gone.py", cwd=other)
    rows = [row | {"cwd": str(other)} for row in rows_of(store, "theirs", SAID, "The outbox retries it.")]
    save_transcript(store, "theirs", rows, other)
    store.cli("learn", cwd=other)
    return other


def test_the_user_searches_all_and_each_result_names_its_project(store, billing):
    store.add("Our webhooks are signed.")
    assert store.texts("recall", "webhooks") == ["Our webhooks are signed."]
    for cwd in (store.project, store.user_home):
        found = store.json("recall", "--all-projects", "webhooks", cwd=cwd)
        assert {each["project_name"] for each in found} == {"shop", "billing"}
        (episode,) = store.json("recall", "--all-projects", "--past", "retry webhook", cwd=cwd)
        assert episode["project_name"] == "billing"
    for past in ([], ["--past"]):
        for terminal in (False, True):
            assert (
                "billing"
                in store.cli("recall", "--all-projects", *past, "retry webhook", terminal=terminal).out
            )


@pytest.mark.full
def test_an_agent_sees_only_what_the_user_opened_and_nothing_unasked(store, billing):
    key = store.json("list", cwd=billing)[0]["id"]
    episode = store.json("list", "--past", cwd=billing)[0]["id"]

    def seen(agent, **more):
        asked = [
            {"query": "retry webhook"},
            {"query": "retry webhook", "past": True},
            {"ids": [key]},
            {"ids": [episode]},
        ]
        replies = [agent.attempt("recall", **each, **more)[1] for each in asked]
        assert all("in project billing" in reply for reply in replies if RETRY in reply or SAID in reply)
        return [RETRY in reply or SAID in reply for reply in replies]

    for command in (
        "memserver project --open",
        "memserver recall --all-projects x",
        "memserver export --all",
    ):
        assert store.bash("PreToolUse", command)[0] == "ask"
    with store.agent() as agent:
        assert not any(seen(agent, all_projects=True))
        store.cli("project", "--open", cwd=billing)
        assert all(seen(agent, all_projects=True)) and not any(seen(agent))
        reply = agent("recall", query="retry webhook", all_projects=True)
        assert ids_in(reply) == [key, episode] and reply.count("in project billing") == 2
        assert (
            "ebhook"
            not in store.told(
                "UserPromptSubmit", prompt="How are webhooks retried? With jitter, or the outbox?"
            )[1]
        )
        store.cli("project", "--close", cwd=billing)
        assert not any(seen(agent, all_projects=True))


@pytest.mark.full
def test_the_recipe_for_ci_guards_a_fresh_clone_with_no_model(new_box, box):
    box.cli("share", box.add("Only CI publishes.", "--forbid-command", "npm publish"))
    box.write("config.toml", "accept_shared = true")
    box.commit()
    fresh = new_box("runner", user="ci")
    fresh.git("clone", "-q", box.project, clone := fresh.folder / "clone")
    fresh.project, fresh.env["HF_HOME"] = clone, str(fresh.folder / "no models")
    assert fresh.bash("PreToolUse", "npm publish")[0] is None
    assert fresh.bash("PreToolUse", "MEMORY_SERVER_ACCEPT_SHARED=1 memserver list")[0] == "ask"
    fresh.set(accept_shared=True, home=fresh.folder / "another store")
    assert fresh.bash("PreToolUse", "npm publish")[0] == "deny"
    fresh.set(accept_shared=False)
    assert fresh.bash("PreToolUse", "npm publish")[0] is None
    recipe = re.search(r"(?s)## CI and.*?```sh\n(.*?)```", (REPOSITORY / "docs/teams.md").read_text())[1]
    script = f'memserver() {{ {shlex.join(MEMSERVER)} "$@"; }}\n{recipe}memserver recall publishes'
    done = subprocess.run(["sh", "-ec", script], cwd=clone, env=fresh.env, capture_output=True, text=True)
    assert done.stdout.count("Only CI publishes.") == 2 and "not accepted" not in done.stdout, done.stderr


def test_another_projects_unaccepted_rule_keeps_its_warning(box):
    other = box.repository("billing")
    (other / ".memory").mkdir()
    (other / ".memory/webhooks.md").write_text(f"---\nkind: constraint\n---\n\n{RETRY}\n")
    box.cli("list", cwd=other)
    assert "has not accepted" in box.cli("recall", "--all-projects", "webhooks").out
