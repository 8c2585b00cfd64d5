"""`stats`, the page and `audit --all` say what memory has done, and "not useful" keeps an item away."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from support.conversation import compact, say
from support.harness import ids_in
from support.judge import Judge, item
from support.page import open_tab, page_of, texts_of, view
from support.past import called, hooks_in_process, rows_of, said, save_transcript, transcript

from memory_server.memory import tokens

ERROR = "Exit code 2\nerror: unrecognized subcommand 'bun'"
WHY, BECAUSE = "Why are the invoices rounded to whole cents?", "The bank takes no fractions."
AGAIN = "Why are the invoices rounded to whole cents in the export?"


def counted(box, *options, **how):
    return {name: value for name, value in box.json("stats", *options, **how)["week"].items() if value}


def known_failure(box):
    return box.add("The wrapper knows no bun.", "-k", "failure", "--error", ERROR, "--fix", "Run bun itself.")


def fail(box, **fields):
    return box.bash("PostToolUseFailure", "wrap bun test", error=ERROR, **fields)[1]


def a_day_of_work(box):
    """Gives all that the agent was told."""
    box.add("Use pnpm.", "--forbid-command", "npm install", "--pinned")
    box.add("No mocks in tests.", "-k", "constraint", "--pinned")
    known_failure(box)
    transcript(box, "earlier", WHY, BECAUSE)
    box.cli("learn")
    told = [say(box, AGAIN), box.bash("PreToolUse", "npm install left-pad")[1], fail(box)]
    told += [box.bash("PostToolUse", command)[1] for command in ("cat package.json", "bun test", "make")]
    return "".join([*told, compact(box)])


def test_stats_counts_what_was_observed_and_all_that_it_cost(store):
    assert counted(store) == {"days": 7}
    told, judge = a_day_of_work(store), Judge(store)
    for tool in ("mcp__memory-server__recall", "mcp__linter__check"):
        store.hook("PostToolUse", tool_name=tool, tool_input={}, tool_response="x" * 400)
    judge.replies(item("Invoices have whole cents.", BECAUSE, "decision"))
    store.cli("distill")
    week = counted(store)
    assert 0 < week.pop("distill_tokens") - sum(map(tokens, judge.prompts)) < 100
    once = ("conversations", "learned", "learned_waiting", "calls_stopped", "fixes_offered", "fixes_passed")
    assert week == dict.fromkeys([*once, "episodes_quoted"], 1) | {
        "days": 7,
        "remembered": 3,
        "rules_restored": 2,
        "tokens": tokens(told),
        "tool_tokens": 100,
    }
    printed = store.cli("stats").out
    assert "for 1 error (1 where the next command passed)" in printed and len(printed.splitlines()) <= 10
    other = store.repository("other")
    assert counted(store, cwd=other) == {"days": 7}
    assert counted(store, "--all-projects", cwd=other) == counted(store)


def test_each_figure_leads_to_its_moments_and_each_moment_to_its_conversation(box):
    a_day_of_work(box)
    with page_of(box) as address:
        links = {" ".join(a.text.split()): a["href"] for a in view(address, "/").select("main a")}
        for figure, expected in {
            "1 call stopped": ["npm install left-pad", "Use pnpm."],
            "1 next command passed": [
                "wrap bun test failed: error",
                "Run bun itself.",
                "next command passed bun test",
            ],
            "1 episode quoted": [BECAUSE],
            "2 rules restored after compaction": ["Use pnpm.", "No mocks in tests."],
        }.items():
            page = view(address, links[figure])
            (moment,) = texts_of(page, ".moment")
            assert all(words in moment for words in expected), moment
            path, _, anchor = page.select_one(".moment .step")["href"].partition("#")
            assert expected[:2][-1] in view(address, path).find(id=anchor).text
        assert len(view(address, links["3 more from you or your agent"]).select("a.row")) == 3


@pytest.mark.full
def test_not_useful_is_pressed_and_taken_back_in_a_dark_and_narrow_window(box, browser):
    a_day_of_work(box)
    phone = {"color_scheme": "dark", "viewport": {"width": 375, "height": 700}}
    with page_of(box) as address, browser.new_context(**phone) as context:
        for path in ("/moments/tokens", "/conversations", "/conversations/s1", "/muted", "/"):
            page = open_tab(context, address, path)
            assert page.evaluate("document.documentElement.scrollWidth") == 375, path
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 19, 24)"
        page.get_by_role("link", name="1 error got a fix").click()
        page.get_by_role("button", name="Not useful").dblclick()
        page.get_by_text("Take back").wait_for()
        assert "/moments/fixes_offered" in page.url and fail(box, session="s2") == ""
        page.get_by_role("link", name="This week").click()
        page.get_by_role("link", name="1 muted as not useful").click()
        page.get_by_text("Take back").click()
        page.get_by_text("Nothing is muted").wait_for()
    assert "Run bun itself." in fail(box, session="s3")


def test_the_command_after_a_fix_is_that_agents_own(box):
    known_failure(box)
    assert fail(box) and fail(box, agent_id="helper")
    box.bash("PostToolUseFailure", "bun test", error="Exit code 1\nTypeError: x is undefined")
    week = box.json("stats")["week"]
    assert [week[f"fixes_{name}"] for name in ("offered", "passed", "failed", "untried")] == [2, 0, 1, 1]


def test_a_week_counts_the_moments_that_lie_in_it(box):
    known_failure(box)
    now = [datetime.now(UTC) - timedelta(days=9)]
    with hooks_in_process(box, clock=lambda: now[0]) as send:
        send("PostToolUseFailure", tool_name="Bash", tool_input={"command": "wrap bun test"}, error=ERROR)
        now[0] += timedelta(days=8)
        send("UserPromptSubmit", prompt="Go on.")
    stats = box.json("stats")
    assert [(stats[key]["conversations"], stats[key]["fixes_offered"]) for key in ("week", "lately")] == [
        (1, 0),
        (1, 1),
    ]


def test_a_stopped_call_keeps_no_private_word(box):
    box.add("Use pnpm.", "--forbid-command", "npm install")
    say(box, "<private>The package is called plumtree-orchard.</private> Install it.")
    assert box.bash("PreToolUse", "npm install plumtree-orchard")[0] == "deny"
    assert counted(box)["calls_stopped"] == 1 and b"plumtree" not in box.stored_bytes()


def test_nor_does_the_first_call_of_a_fork(box):
    box.add("Use pnpm.", "--forbid-command", "npm install")
    fork = {"session": "fork", "transcript_path": str(box.folder / "not-yet-written.jsonl")}
    box.hook("SessionStart", source="fork", **fork)
    assert box.bash("PreToolUse", "npm install plumtree-orchard", **fork)[0] == "deny"
    assert counted(box)["calls_stopped"] == 1 and b"plumtree" not in box.stored_bytes()


def test_a_fix_that_was_in_the_briefing_comes_again_at_its_error_and_one_from_its_command_does_not(box):
    box.add("No bun.", "--error", ERROR, "--fix", "Run bun itself.", "--command", "wrap bun", "--pinned")
    assert "Run bun itself." in box.hook("SessionStart", source="startup")
    assert not box.bash("PreToolUse", "wrap bun test")[1] and "Run bun itself." in fail(box)
    assert "Run bun itself." in box.bash("PreToolUse", "wrap bun test", session="s2")[1]
    assert not fail(box, session="s2")
    assert (counted(box)["fixes_offered"], counted(box)["memories_brought"]) == (1, 1)


def test_the_next_command_is_one_that_acts_whatever_wraps_it(box):
    known_failure(box)
    assert fail(box)
    box.bash("PostToolUse", "rtk git status")
    assert counted(box)["fixes_untried"] == 1
    box.bash("PostToolUse", "sudo git commit -m Done > log")
    assert counted(box)["fixes_passed"] == 1


def test_a_moment_stands_under_the_prompt_that_brought_it(box):
    box.add("The invoices are rounded to whole cents in the export.")
    say(box, "Paint the footer green.")
    box.add("Use pnpm.", "--forbid-command", "npm install")
    box.bash("PreToolUse", "npm install")
    assert say(box, AGAIN)
    with page_of(box) as address:
        assert texts_of(view(address, "/moments/calls_stopped"), ".step") == ["Paint the footer green."]
        assert texts_of(view(address, "/moments/memories_brought"), ".moment .step")[0][:40] == AGAIN[:40]


def test_a_command_after_a_new_prompt_does_not_count_for_the_fix(box):
    known_failure(box)
    assert fail(box)
    say(box, "Never mind. Start on the manual.")
    box.bash("PostToolUse", "mkdir docs")
    assert counted(box)["fixes_untried"] == 1


def test_a_muted_rule_is_marked_and_silences_no_other(store):
    store.cli("mute", key := store.add("Never push to main.", "-k", "constraint"))
    assert "muted" in store.cli("list").out and "muted" in store.cli("show", key).out
    repeat = store.cli("remember", "Never push to main.", "-k", "constraint")
    assert f"mute {key} --undo" in repeat.out + repeat.err
    other = store.add("never push to main", "-k", "constraint")
    store.cli("upkeep")
    assert other in store.cli("briefing").out
    assert "older, muted" in store.cli("review", "--list").out
    (pair,) = store.json("review")["items"]
    assert "is muted" in pair["warnings"]["older"][-1] and "newer" not in pair["warnings"]


def test_erasing_a_conversation_leaves_the_costs_of_others(box):
    transcript(box, "earlier", WHY, BECAUSE)
    box.cli("learn")
    (episode,) = ids_in(say(box, AGAIN))
    before = counted(box), box.json("conversations")
    box.cli("purge", episode, "--yes")
    assert (counted(box), box.json("conversations")) == before and BECAUSE.encode() not in box.stored_bytes()


def test_the_picker_lists_a_project_that_has_only_a_past(box):
    transcript(box, "earlier", WHY, BECAUSE)
    box.cli("learn")
    box.project, _ = box.repository("other"), box.cli("list", cwd=box.repository("untouched"))
    with page_of(box) as address:
        assert sorted(texts_of(view(address, "/"), "header option")) == ["other", "shop"]


WAYS = {
    "briefing": (["-k", "constraint"], lambda send, s: send("SessionStart", session=s, source="startup")),
    "pointer": (["-k", "decision"], lambda send, s: send("SessionStart", session=s, source="startup")),
    "compaction": (["-k", "constraint"], lambda send, s: send("SessionStart", session=s, source="compact")),
    "subagent": (["-k", "constraint"], lambda send, s: send("SubagentStart", session=s, agent_id="a")),
    "prompt": ([], lambda send, s: send("UserPromptSubmit", session=s, prompt=AGAIN)),
    "file": (
        ["--path", "bill.py"],
        lambda send, s: send("PostToolUse", session=s, tool_name="Read", tool_input={"file_path": "bill.py"}),
    ),
    "command": (
        ["--command", "make bills"],
        lambda send, s: send("PreToolUse", session=s, tool_name="Bash", tool_input={"command": "make bills"}),
    ),
    "error": (
        ["--error", ERROR, "--fix", "Run bun itself."],
        lambda send, s: send(
            "PostToolUseFailure", session=s, tool_name="Bash", tool_input={"command": "wrap"}, error=ERROR
        ),
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_muted_memory_arrives_by_no_way_until_that_is_taken_back(box, way):
    options, arrive = WAYS[way]
    key = box.add("The invoices are rounded to whole cents in the export.", *options)
    with hooks_in_process(box) as send:
        box.cli("mute", key[:6])
        assert key not in arrive(send, "muted")
        box.cli("mute", key, "--undo")
        assert key in arrive(send, "again")


def test_a_muted_episode_is_not_quoted_and_is_still_found(box):
    transcript(box, "earlier", WHY, BECAUSE)
    box.cli("learn")
    (episode,) = ids_in(say(box, AGAIN))
    box.cli("purge", "s1", "--yes")
    box.cli("mute", episode)
    assert box.hook("SessionStart", session="s2", source="startup") == ""
    assert box.hook("UserPromptSubmit", session="s2", prompt=AGAIN) == ""
    assert BECAUSE in box.cli("recall", "--past", WHY).out
    assert [(each["id"], each["text"]) for each in box.json("mute")] == [(episode, WHY)]


def test_a_muted_rule_still_guards_and_only_the_user_mutes(store):
    key = store.add("Use pnpm.", "--forbid-command", "npm install")
    assert store.bash("PreToolUse", f"memserver mute {key}")[0] == "ask"
    assert "No memory or episode" in store.cli("mute", key, "nothing", fails=True).err and not store.json(
        "mute"
    )
    assert "stays on" in store.cli("mute", key).err
    assert store.bash("PreToolUse", "npm install")[0] == "deny"
    assert key not in store.cli("briefing").out and store.texts("recall", "pnpm") == ["Use pnpm."]


def test_what_is_muted_moves_to_another_machine(box, new_box):
    box.git("remote", "add", "origin", "https://example.com/shop.git")
    transcript(box, "earlier", WHY, BECAUSE)
    box.cli("learn")
    box.cli("mute", key := box.add("A note."))
    box.cli("export", "--past", export := box.folder / "all.jsonl")
    other = new_box("two")
    other.git("remote", "add", "origin", "https://example.com/shop.git")
    other.cli("install", "--past", "claude-code")
    other.cli("import", export)
    assert [each["id"] for each in other.json("mute")] == [key]


def test_damaged_records_leave_the_other_figures(box):
    box.add("A note.")
    (box.home / "past.db").write_bytes(b"not a database" * 100)
    assert box.json("stats")["lately"] is None
    printed = box.cli("stats")
    assert "1 memory in force" in printed.out and "past.db" in printed.err
    with page_of(box) as address:
        assert "past.db" in view(address, "/").select_one("[role=alert]").text


def test_an_audit_of_all_lists_what_recurs_and_counts_a_forks_copy_once(new_box):
    box = new_box()
    for n in range(3):
        rows = rows_of(
            box,
            f"s{n}",
            said(f"Fix bug {n}. Always update the changelog. Don't fix anything yet."),
            *called("Bash", ERROR, True, command="wrap bun test"),
            *called("Bash", f"Exit code 1\nKeyError: 'only_{'abc'[n]}'", True, command="pytest"),
        )
        save_transcript(box, f"s{n}", rows)
    save_transcript(box, "fork", [row | {"sessionId": "fork"} for row in rows])
    report = box.json("audit", "--all")
    assert report["recurring_errors"] == [
        {"error": "error: unrecognized subcommand 'bun'", "command": "wrap bun test", "conversations": 3}
    ]
    assert report["recurring_instructions"] == [{"text": "Always update the changelog.", "conversations": 3}]
    assert re.search(r"3 +Always update the changelog", box.cli("audit", "--all").out)
    assert not box.home.exists()
