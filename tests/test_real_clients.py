"""Each real program against a scripted model, after nothing but `memserver install`."""

import os
import shutil

import pytest
from support import claude_code
from support.agents import AGENTS, SUMMARY, Edit, Read, Say, Shell, Subagent, Tool, Write
from support.client_transcripts import LAST, LATER, REPLY
from support.past import turns_of

from memory_server.system.fault_log import recent_faults

pytestmark = pytest.mark.full
PINNED = "Keep money as integer cents, except in the CSV export."
TYPED = "Never rename a public function unless I name it."
FIX = "Run make fixtures."
NOTE = "Totals are rounded half up."
MATCH = "Refunds go through the ledger service queue."
NO_TOUCH, NO_GEN = "No touching.", "Generated code is not edited."


@pytest.fixture
def shop(box):
    box.write("cart.py", "def total(items):\n    return sum(items)\n")
    box.write("gen/api.py", "x = 1\n")
    box.commit()
    box.add(PINNED, "-k", "constraint")
    box.add(NO_TOUCH, "--forbid-command", "touch", "--no-pinned")
    box.add(NO_GEN, "--forbid-path", "gen/**", "--no-pinned")
    box.add("The cart test needs fixtures.", "--error", "No module named 'cart_fixtures'", "--fix", FIX)
    box.add(f"{'About the cart. ' * 12}{NOTE}", "--path", "cart.py")
    box.add(f"{'About refunds. ' * 12}{MATCH}")
    box.have_engine()
    return box


def first_with(text, requests):
    return next((index for index, request in enumerate(requests) if text in request), None)


@pytest.mark.parametrize("name", AGENTS)
def test_the_whole_product_works_and_the_transcript_agrees_with_the_hooks(shop, name):
    prompt, check = (
        f"Do refunds go through the ledger service queue? {TYPED}",
        "python3 -B -c 'import cart_fixtures'",
    )
    with AGENTS[name](shop) as agent:
        assert agent.name in shop.json("install")["clients"]
        requests = agent.turn(
            prompt,
            Shell("cd . && touch forbidden"),
            Edit("gen/api.py", "x = 1", "x = 2"),
            Read("cart.py"),
            Shell(check),
            Write("cart_fixtures.py", "def add_tax(cents):\n    return cents\n"),
            Shell(check),
            Subagent("Always count the files.", Shell("touch by_subagent")),
            Tool("recall", {"query": "generated code"}),
            Say(REPLY),
        )
        assert requests[0].count(PINNED) == 1 and MATCH in requests[0]
        assert (first_with(FIX, requests), first_with(NOTE, requests)) == (4, 3)
        assert requests[1].count(NO_TOUCH) > requests[0].count(NO_TOUCH)
        assert requests[2].count(NO_GEN) > requests[1].count(NO_GEN)
        assert PINNED in agent.subagent_requests[0]
        assert sorted(shop.git("status", "--porcelain").split()) == ["??", "cart_fixtures.py"]
        assert requests[-1].count(NO_GEN) > requests[-2].count(NO_GEN)

        later = agent.turn(LATER, Shell("echo one"), Shell("echo two"), Say(LAST), compact=True)
        assert "Do refunds go through" in later[0]
        for request in later[-2:]:
            before, restored = request.split("What the user typed")
            assert SUMMARY in request and PINNED in before.rpartition("memory-server:")[2]
            assert TYPED in restored and "add_tax" in restored and "> Always count the files." not in restored
    assert recent_faults(shop.home) == []

    # These two mark a session that a script began, and its first prompt is not kept.
    is_script = name in ("codex", "opencode")
    assert (REPLY if is_script else prompt) in turns_of(shop)
    shop.json("learn")
    error = "ModuleNotFoundError: No module named 'cart_fixtures'"
    kept = [prompt, f"`{check}` failed: {error}", f"`{check}` ran next, and passed.", REPLY, LATER, LAST]
    kept = [text for text in kept if not (is_script and text == prompt)]
    assert turns_of(shop) == kept
    shop.set(home=shop.folder / "another store")
    assert shop.json("learn")["conversations"] == 1 and turns_of(shop) == kept
    report = shop.json("audit")
    assert (report["client"], report["prompts"], report["compactions"]) == (agent.name, 2, 1)
    errors = 4 if name == "copilot" else 3  # Its subagent's denied call is in the same file.
    assert (report["tool_errors"], report["peak_context"], report["skipped_rows"]) == (errors, 99_000, 0)


@pytest.mark.parametrize("name", AGENTS)
def test_a_client_starts_the_engine_itself_and_is_guarded_from_the_first_call(box, name):
    box.add(NO_TOUCH, "--forbid-command", "touch")
    with AGENTS[name](box) as agent:
        box.cli("install", agent.name)
        agent.turn("Work.", Shell("touch forbidden"), Shell("mkdir harmless"))
        assert box.engines()
    assert {"forbidden", "harmless"} & set(os.listdir(box.project)) == {"harmless"}


@pytest.mark.parametrize("name", ["opencode", "opencode2", "copilot"])
def test_a_patch_is_guarded_and_two_sets_of_hooks_answer_once(shop, name):
    with AGENTS[name](shop, patches=True) as agent:
        shop.cli("install", agent.name)
        shop.cli("install", agent.name, "--scope", "project")
        shop.cli("install", "claude-code", "--scope", "project")
        requests = agent.turn(
            "Work.", Write("gen/new.py", "y = 1\n"), Shell("python3 -c 'import cart_fixtures'")
        )
    assert (
        requests[1].count(NO_GEN) > requests[0].count(NO_GEN) and not (shop.project / "gen/new.py").exists()
    )
    assert (requests[-1].count(PINNED), requests[-1].count(FIX)) == (1, 1)


@pytest.mark.parametrize("name", ["gemini", "copilot"])
def test_committed_entries_block_nobody_who_lacks_the_program(box, name):
    with AGENTS[name](box) as agent:
        box.cli("install", "--scope", "project", "--portable")
        folders = agent.env["PATH"].split(os.pathsep)
        agent.env["PATH"] = os.pathsep.join(
            each for each in folders if not shutil.which("memserver", path=each)
        )
        agent.turn("Work.", Shell("touch made"))
    assert (box.project / "made").exists()


def test_a_choice_made_in_codex_arrives_in_claude_code(box):
    box.env["CLAUDE_CONFIG_DIR"] = str(box.user_home / "config")
    with AGENTS["codex"](box) as codex:
        box.cli("install")
        box.have_engine()
        codex.turn("Hello.", Say("Hello."))  # The first prompt of `codex exec` is a script's.
        codex.turn(
            "For the job queue use Postgres with SKIP LOCKED, not Redis, since nobody here can operate Redis.",
            Tool("remember", {"text": PINNED, "kind": "constraint"}),
            Say("The job queue now runs on Postgres with SKIP LOCKED."),
        )
    with claude_code.session(box) as turn:
        (request,) = turn("Should the job queue move to Redis?")
    assert PINNED in request and "nobody here can operate Redis" in request


def test_opencode_stays_guarded_and_its_past_is_kept_once_after_an_upgrade(shop):
    with AGENTS["opencode"](shop) as old:
        shop.cli("install", "opencode")
        old.turn(TYPED, Say(REPLY))
    shop.json("learn")
    with AGENTS["opencode2"](shop) as new:
        requests = new.turn(LATER, Shell("touch forbidden"), Say(LAST))
    assert PINNED in requests[0] and not (shop.project / "forbidden").exists()
    assert shop.json("learn") and sorted(turns_of(shop)) == sorted([TYPED, REPLY, LATER, LAST])
