"""The page in a real browser: it says what the command line says, and loses nothing that was typed."""

from urllib.parse import urlsplit

import pytest
from support.page import fill, open_tab, page_of, press
from support.past import transcript, turns_of
from support.transcripts import step, user

pytestmark = pytest.mark.full


def test_an_expired_rule_gets_the_notices_marks_and_similar_entries(box, visit):
    box.add("Never deploy on a Friday.", "-k", "constraint")
    page = fill(
        visit("/new"), text="Never deploy on Fridays.", expires_at="2020-01-01", forbid_commands="deploy"
    )
    page.get_by_label("Pin to every briefing").check()
    text = press(page, "Save")
    assert "neither recalled nor enforced" in text and "Never deploy on a Friday." in text
    assert page.locator("main > .actions .badge").all_inner_texts() == ["constraint", "expired"]


def test_lists_are_split_and_a_rule_is_pinned_as_on_the_command_line(box, visit):
    lists = {"forbid_commands": "git push --force, git reset --hard", "tags": "git, safety"}
    press(fill(visit("/new"), text="Keep history.", forbid_content="a, b", **lists), "Save")
    (stored,) = box.json("list")
    assert (stored["tags"], stored["forbid_content"]) == (["git", "safety"], ["a, b"])
    assert stored["kind"] == "constraint" and stored["pinned"]
    assert box.bash("PreToolUse", "git reset --hard")[0] == "deny"


def test_the_one_note_that_fades_is_found_among_imported_ones(box, visit):
    box.write("CLAUDE.md", "".join(f"- Module {n} is about topic {n}.\n" for n in range(130)))
    box.cli("import", ".")
    box.add("My own note.", "--salience", "0.5")
    assert visit("/fading").locator("a.row .text").all_inner_texts() == ["My own note."]


def test_review_says_beforehand_which_choice_ends_a_guard(box, visit):
    old = box.add("Never squash commits.", "--forbid-command", "git merge --squash")
    box.add("Always squash commits.", "-k", "constraint")
    box.cli("upkeep")
    ends = f"[{old}] loses its guard (forbid_commands: git merge --squash)."
    assert f"If you choose newer: {ends}" in box.cli("review", "--list").out
    page = visit("/review")
    assert page.get_by_role("note").all_inner_texts() == [f"“Keep the newer”: {ends}"]
    assert ends in press(page, "Keep the newer")


def test_a_restored_memory_is_back_in_review_with_its_successor(box, visit):
    old = box.add("The timeout is 30.")
    last = box.add("The timeout is 90.", "--replaces", box.add("The timeout is 60.", "--replaces", old))
    assert f"[{last}] replaced it and is still active" in press(visit(f"/memory/{old}"), "Restore")
    box.cli("upkeep")
    press(visit("/review"), "Keep the older")
    assert box.texts() == ["The timeout is 30."]


def test_an_edit_in_two_tabs_shows_the_conflict_and_keeps_both_texts(box, visit):
    key = box.add("Port 80.")
    first, second, third = (visit(f"/memory/{key}/edit") for _ in range(3))
    press(fill(first, text="Port 81."), "Save")
    assert "Saved." in press(fill(third, why="The proxy."), "Save")
    text = press(fill(second, text="Port 82."), "Save")
    assert "Not saved" in text and "Port 81." in text and box.texts() == ["Port 81."]
    assert second.get_by_label("Statement").input_value() == "Port 82."
    press(second, "Save")
    assert [(m["text"], m["why"]) for m in box.json("list")] == [("Port 82.", "The proxy.")]


def test_what_was_just_replaced_is_not_pinned_and_an_edit_of_it_is_a_conflict(box, visit):
    old = box.add("Port 80.")
    shown, form = visit(f"/memory/{old}"), visit(f"/memory/{old}/edit")
    new = box.add("Port 81.", "--replaces", old)
    assert f"was not pinned. It was replaced by [{new}]" in press(shown, "Pin")
    assert "superseded" in press(fill(form, why="Typed with care."), "Save")
    box.cli("purge", old, "-y")
    assert (
        "No memory" in press(form, "Save") and form.get_by_label("Reason").input_value() == "Typed with care."
    )


def test_a_form_sent_twice_is_stored_once(box, visit):
    page = fill(visit("/new"), text="Only once.")
    page.evaluate(
        "f => fetch(location.href, {method: 'POST', body: new URLSearchParams(new FormData(f))})",
        page.locator("form.fields").element_handle(),
    )
    assert "Stored." in press(page, "Save")
    assert [memory["salience"] for memory in box.json("list")] == [0.4]


@pytest.mark.parametrize("scripts", [True, False])
def test_a_save_after_a_restart_keeps_what_was_typed(box, browser, scripts):
    with browser.new_context(java_script_enabled=scripts) as context:
        with page_of(box) as address:
            page = fill(open_tab(context, address, "/new"), text="Typed with care.")
        with page_of(box, "--port", urlsplit(address).port):
            page.get_by_role("button", name="Save").click()
            page.get_by_text("Not saved" if scripts else "Nothing was saved").wait_for()
            kept = page.get_by_label("Statement").input_value() if scripts else page.content()
    assert "Typed with care." in kept and box.texts() == []


def test_a_pair_that_changed_after_it_was_shown_is_not_settled(box, visit):
    old = box.add("Never squash commits.", "-k", "constraint")
    box.add("Always squash commits.", "-k", "constraint")
    box.cli("upkeep")
    page = visit("/review")
    box.cli("edit", old, "--forbid-command", "git merge --squash")
    text = press(page, "Keep the newer")
    assert "Not settled" in text and "loses its guard" in text and len(box.texts()) == 2


def test_episodes_are_listed_searched_shown_and_erased(box, visit):
    transcript(box, "one", "Round each <b>invoice</b> line.", "Lines round half to even.")
    transcript(box, "two", "Paint the footer green.", "It is green.")
    box.cli("learn")
    page = visit("/past")
    assert page.locator("a.row", has_text="conversation").count() == 2
    page.get_by_label("Search").fill("rounding of invoices")
    page.get_by_text("1 episode", exact=True).wait_for()
    page.locator("a.row").click()
    page.get_by_text("Round each <b>invoice</b> line.").wait_for()
    page.get_by_text("Erase this episode").click()
    page.get_by_role("button", name="Erase for good").click()
    page.get_by_text("Erased for good.").wait_for()
    assert turns_of(box) == ["Paint the footer green.", "It is green."]


def test_on_a_phone_no_figure_breaks_and_no_page_scrolls_sideways(box, visit):
    table = f"| {' | '.join('abcdefghijklmnop')} |\n{'|--:' * 16}|"
    key = box.add(f"{'long' * 60}\n\n{table}", "--path", "src/" + "deep" * 30)
    transcript(box, "large", user("Fix the cart."), *step(400_000, "Read", {"file_path": "a" * 200}, "x"))
    page, errors = visit("/"), []
    page.on("console", lambda message: errors.append(message.text))
    page.set_viewport_size({"width": 375, "height": 700})
    address = page.url
    for path in ("/", f"/memory/{key}", f"/memory/{key}/edit", "/runs", "/fading", "/audit"):
        page.goto(address.replace("/?", f"{path}?"))
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path
    figures = page.locator(".tiles b")
    assert figures.first.inner_text() == "12,000,000,015" and errors == []
    assert figures.evaluate_all(
        "all => all.every(b => b.offsetHeight < 40 && b.scrollWidth <= b.clientWidth)"
    )
