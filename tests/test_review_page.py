"""Reviewing on the page: by keyboard, by plain forms, and with every button acting once."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode, urlsplit

import pytest
from support.judge import item, learn
from support.page import fill, open_tab, page_of, press
from test_answers import BUN, conflict, shared_change, typed
from test_web import HOSTILE, fetch, texts_of, view

LEARNED = [
    BUN,
    item("Money is kept in cents.", "all amounts are integer cents", "decision", why="Floats round."),
    item("Leave the generated client alone.", "do not touch the generated client", paths=["gen/**"]),
    item("Staging needs the VPN.", "you need the VPN for staging", "note"),
    item(f"Escape {HOSTILE}", "escape <b>all</b> of the markup", "note"),
]


def form_of(page, button):
    """The path and the body that this button sends."""
    pressed = next(each for each in page.select("form button") if each.text == button)
    form = pressed.find_parent("form")
    fields = {each["name"]: each.get("value", "") for each in form.select("input[type=hidden]")}
    fields |= {pressed["name"]: pressed["value"]} if pressed.get("name") else {}
    return urlsplit(form["action"]).path, urlencode(fields)


@pytest.mark.full
def test_a_learned_memory_stands_beside_its_quotation_and_links_to_its_turn(store):
    key = learn(store, BUN, LEARNED[-1])[0]
    with page_of(store) as address:
        page = view(address, "/review")
        card = next(each for each in page.select(".item") if key in each.text)
        assert texts_of(card, ".lead, q, figcaption b") == [BUN["text"], BUN["quote"], "You"]
        assert texts_of(card, ".arrival") == ["Arrives in every briefing; before npm test"]
        assert not page.select("main img, q b")
        link = card.select_one("figcaption a")["href"]
        assert urlsplit(link).fragment.startswith("turn-")
        turn = view(address, urlsplit(link).path).find(id=urlsplit(link).fragment)
        assert texts_of(turn, "mark") == [BUN["quote"]]
        for _ in ("learned", "accepted"):
            shown = view(address, f"/memory/{key}")
            assert texts_of(shown, "q") == [BUN["quote"]] and shown.select_one("figcaption a")["href"] == link
            path, body = form_of(card, "Accept")
            fetch(address, "POST", path, body=body)
        assert "Accepted and pinned" in texts_of(view(address, "/review"), "#last")[0]
    assert store.json("show", key)["pinned"]


def test_a_quotation_is_marked_across_the_markup_of_its_turn(box):
    learn(box, item("Use bun.", "don't run `npm` & **never** <yarn> here"))
    with page_of(box) as address:
        link = view(address, "/review").select_one("figcaption a")["href"]
        page = view(address, urlsplit(link).path)
    assert "".join(each.text for each in page.select("mark")) == "don't run npm & never <yarn> here"
    assert texts_of(page, "code mark") == ["npm"]


@pytest.mark.full
def test_the_form_for_a_guard_forbids_nothing_by_default(box):
    learn(box, BUN | {"commands": ["bun test"], "paths": ["web/**"]})
    with page_of(box) as address:
        form = view(address, "/review").select_one("input[value=guard]").parent
    assert texts_of(form, "textarea") == ["", ""] and texts_of(form, "code") == ["bun test", "web/**"]


@pytest.mark.full
def test_a_button_that_is_pressed_twice_acts_once_and_a_later_repeat_acts_again(box):
    def double_click(path, button):
        action, body = form_of(view(address, path), button)
        with ThreadPoolExecutor() as pool:
            assert list(pool.map(lambda _: fetch(address, "POST", action, body=body)[0], "12")) == [303, 303]

    conflict(box)
    key = box.add("Port 80.")
    with page_of(box) as address:
        double_click("/review", "Keep the newer")
        double_click("/review", "Undo")
        double_click("/review", "Keep both")
        double_click("/runs", "Undo")
        for button in ("Forget", "Restore", "Forget"):
            double_click(f"/memory/{key}", button)
        rows = texts_of(view(address, "/runs"), "div.row")
    assert rows[0].startswith("Kept both sides of a conflict") and rows[0].endswith("undone")
    assert rows[1].startswith("In a conflict, kept “Always squash commits.” over “Never")
    assert len(rows) == 3 and "1 queued" in rows[2]
    assert box.json("show", key)["status"] == "archived" and len(box.json("review")["items"]) == 1


def test_a_changed_rule_shows_old_beside_new_and_an_unreadable_file_is_named(box):
    shared_change(box)
    box.write(".memory/broken.md", "<<<<<<< HEAD\nNo yarn.")
    with page_of(box) as address:
        assert texts_of(view(address, "/review"), ".changes td") == "npm yarn no yes none main".split()  # noqa: SIM905
        for path in ("/review", "/memories"):
            (said,) = texts_of(view(address, path), ".unreadable")
            assert "broken.md" in said and "conflict markers" in said
        (box.project / ".memory").rename(box.project / "rules")
        (box.project / ".memory").symlink_to("rules")
        assert "symlink" in texts_of(view(address, "/memories"), ".unreadable")[0]


@pytest.mark.full
def test_the_form_has_the_defaults_of_the_command_line(box, visit):
    asking = box.add("No npm.", "--forbid-command", "npm", "--ask")
    assert "Already known" in press(fill(visit("/new"), text="No npm.", forbid_commands="npm"), "Save")
    press(fill(visit("/new"), text="No npm.", forbid_commands="npm", paths="web/**"), "Save")
    assert box.bash("PreToolUse", "npm ci")[0] == "ask" and box.json("show", asking)["ask"]
    page = fill(visit("/new"), text="No yarn.", forbid_commands="yarn")
    page.get_by_label("Do not pin").check()
    press(page, "Save")
    assert [memory["pinned"] for memory in box.json("list")] == [False, False, True]
    page = visit(f"/memory/{asking}/edit")
    page.get_by_label("Pin to every briefing").uncheck()
    press(page, "Save")
    assert not box.json("show", asking)["pinned"]


@pytest.mark.full
def test_the_whole_list_is_reviewed_by_keyboard(store, visit):
    from playwright.sync_api import expect

    learn(store, *LEARNED[::-1])
    page, errors = visit("/review"), []
    page.on("console", lambda message: errors.append(message.text))
    focused, said, keys = page.locator(".item:focus-within .lead"), page.get_by_role("status"), page.keyboard
    expect(focused).to_have_text(BUN["text"])

    keys.type("jjeDraft")
    keys.press("Escape")
    keys.type("kkg")
    expect(page.locator(":focus")).to_have_value("")
    keys.type("npm test")
    keys.press("Control+Enter")
    expect(said).to_contain_text("Pinned and made a guard of the learned memory “Run the tests with bun.”")
    expect(focused).to_have_text(LEARNED[1]["text"])
    assert store.bash("PreToolUse", "npm test")[0] == "deny"

    keys.type("e Always.")
    keys.press("Control+Enter")
    expect(focused).to_have_text("Money is kept in cents. Always.")
    keys.press("s")  # That skips in the terminal, so it is no answer here.
    keys.type("hjf")  # No key waits for the answer before it.
    expect(said).to_contain_text("Forgot the learned memory “Staging needs the VPN.”")
    assert "Always." in next(store.project.glob(".memory/*.md")).read_text()

    keys.press("u")
    expect(focused).to_have_text("Staging needs the VPN.")
    expect(said).to_contain_text("Undone")
    keys.type("ke")
    expect(page.locator(":focus")).to_have_value("Leave the generated client alone.Draft")
    keys.press("Escape")
    keys.type("aaa")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert errors == [] and len(store.texts()) == 5 and store.json("list", "--tag", "learned") == []


@pytest.mark.full
def test_back_from_a_conversation_returns_to_the_card_that_was_left(box, visit):
    from playwright.sync_api import expect

    learn(box, *LEARNED[::-1])
    page = visit("/review")
    focused = page.locator(".item:focus .lead")
    expect(focused).to_have_text(BUN["text"])
    for moves, left in (("jjj", 3), ("kk", 1)):
        page.keyboard.type(f"{moves}c")
        expect(page.locator(":target mark")).to_have_text(LEARNED[left]["quote"])
        page.go_back()
        expect(focused).to_have_text(LEARNED[left]["text"])
        page.keyboard.press("f")
        expect(page.get_by_role("status")).to_contain_text(LEARNED[left]["text"])
        page.locator(".item:focus").wait_for()


@pytest.mark.full
def test_what_was_typed_outlasts_a_refusal_and_a_stopped_server(box, browser):
    from playwright.sync_api import expect

    (key,) = learn(box, BUN)
    with browser.new_context() as context:
        with page_of(box) as address:
            page = open_tab(context, address, "/review")
            page.locator(".item:focus").wait_for()
            page.keyboard.type("e Mine.")
            box.cli("edit", key, "--why", "It is quicker.")
            page.keyboard.press("Control+Enter")
            expect(page.get_by_role("alert")).to_contain_text("it changed after you saw it")
            expect(page.locator(":focus")).to_have_value(f"{BUN['text']} Mine.")
            page.keyboard.press("Control+Enter")
            expect(page.get_by_role("status")).to_contain_text("Edited")
            page.keyboard.type("e More.")
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("alert")).to_contain_text("No answer")
        expect(page.locator(":focus")).to_have_value(f"{BUN['text']} Mine. More.")
    assert [(m["text"], m["why"]) for m in box.json("list")] == [(f"{BUN['text']} Mine.", "It is quicker.")]


@pytest.mark.full
def test_a_double_click_does_not_answer_the_next_item(box, visit):
    learn(box, *LEARNED[1:4])
    page = visit("/review")
    page.get_by_role("button", name="Accept", exact=True).first.click()
    page.get_by_text("2 left").wait_for()
    page.get_by_role("button", name="Accept", exact=True).first.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.keyboard.press("u")
    page.get_by_text("3 left").wait_for()
    assert len([each for each in box.json("history")["runs"] if each["answer"]]) == 1


@pytest.mark.full
def test_plain_forms_do_it_all_on_a_phone_without_scripts(box, browser):
    typed(box)
    learn(box, BUN)
    phone = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark", "java_script_enabled": False}
    with page_of(box) as address, browser.new_context(**phone) as context:
        page = open_tab(context, address, "/review")
        page.get_by_text("Edit", exact=True).first.click()
        page.get_by_label("Statement").first.fill("Update CHANGELOG.md with each change.")
        assert "Accepted the typed rule" in press(page, "Accept in these words")
        page.get_by_text("Make it a guard").click()
        page.get_by_label("Commands to deny").fill(r"npm\s+test")
        page.get_by_label("Ask me").check()
        assert "npm test" in press(page, "Accept as a guard") and page.get_by_label("Ask me").is_checked()
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.get_by_label("Commands to deny").fill("npm test")
        assert "Nothing to review" in press(page, "Accept as a guard")
        assert box.bash("PreToolUse", "npm test")[0] == "ask"
        assert "Undone" in press(page, "Undo") and box.bash("PreToolUse", "npm test")[0] is None
    assert "Update CHANGELOG.md with each change." in box.texts()
