import re
import shutil
import time
from urllib.parse import urlencode, urlsplit

import pytest
from bs4 import BeautifulSoup
from support.page import fetch, page_of, texts_of, view
from support.past import rows_of, save_transcript, transcript
from support.transcripts import write_transcript

from memory_server.web import server
from memory_server.web.differences import edits
from memory_server.web.markdown import markdown, markdown_line

HOSTILE = "<img src=x onerror=alert(1)> </textarea> {{ 7 * 7 }}"


def rows_on_all_pages(address, path):
    """For each page that Next leads to, the ids in its rows."""
    pages = []
    while path:
        page = view(address, path)
        pages.append([urlsplit(row["href"]).path.split("/")[-1] for row in page.select("a.row")])
        path = (link := page.find("a", string="Next")) and link["href"]
    return pages


def wait_for_the_model(address, found_by_meaning):
    """Until it is loaded, the page searches by keywords, which gives another order."""
    deadline = time.monotonic() + 60
    while not view(address, found_by_meaning).select("a.row"):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_every_route_needs_the_token_the_host_and_the_origin(box):
    with page_of(box) as address:
        assert address.startswith("http://127.0.0.1:")
        for route in (*server.ROUTES, "GET /static/page.js"):
            method, path = route.split()
            for wrong in (
                {"token": False},
                {"Host": "other.example"},
                {"Origin": "http://other.example"},
                {"Origin": "null"},
            ):
                assert fetch(address, method, path, **wrong)[0] == 403, (route, wrong)
        for path in ("/", "/memories", "/review", "/runs", "/fading", "/conversations", "/audit"):
            assert 'class="empty"' in fetch(address, "GET", path)[1]


def test_every_page_shows_text_as_text(store):
    key = store.add(f"Always do {HOSTILE}", "--why", HOSTILE, "--tag", "<b>", "--pinned")
    store.add(f"Never do {HOSTILE}")
    store.cli("upkeep")
    store.hook("UserPromptSubmit", prompt=HOSTILE)
    write_transcript(store)
    store.add("Elsewhere.", cwd=(other := store.repository("other")))
    with page_of(store) as address:
        for path in (
            "/moments/remembered",
            "/moments/tokens",
            "/memories",
            "/memories?q=oner&tag=<b>",
            f"/memory/{key}",
            f"/memory/{key}/edit",
            "/review",
            "/runs",
            "/fading",
            "/conversations/s1",
        ):
            status, html = fetch(address, "GET", path)
            assert status == 200 and "onerror" in html and "<img src=x" not in html, path
        assert "Never edit migrations." in fetch(address, "GET", "/audit")[1]
        assert (
            "Elsewhere."
            in fetch(address, "GET", f"/memories?project={store.json('stats', cwd=other)['project']}")[1]
        )
        status, html = fetch(address, "POST", "/new", body="text=Typed+with+care&salience=8")
        assert status == 400 and "from 0 to 1" in html and "Typed with care" in html
    assert not any(memory["last_used_at"] for memory in store.json("list"))


@pytest.mark.full
def test_search_edit_review_and_undo_in_chromium(box):
    from playwright.sync_api import expect, sync_playwright

    texts = [
        "Orders are stored in PostgreSQL.",
        "Use the cache.",
        "use cache",
        "Always squash commits.",
        "Never squash commits.",
    ]
    box.load({"text": text} for text in texts)
    with page_of(box) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), env=box.env)
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(address)

        page.keyboard.press("/")
        expect(page.get_by_label("Search")).to_be_focused()
        page.wait_for_load_state()
        page.keyboard.type("postgr")
        expect(page.locator("a.row")).to_have_count(1)
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Edit").click()
        page.get_by_label("Statement").fill(HOSTILE)
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".lead")).to_have_text(HOSTILE)
        expect(page.locator("del")).to_have_text(texts[0])
        for action, said in (("Pin", "Pinned"), ("Forget", "Archived"), ("Restore", "Restored")):
            page.get_by_role("button", name=action, exact=True).click()
            expect(page.get_by_role("status")).to_contain_text(said)

        page.get_by_role("link", name="History").click()
        page.get_by_role("button", name="Run upkeep now").click()
        expect(page.get_by_role("status")).to_contain_text("1 merged, 1 queued")
        page.get_by_role("button", name="Undo").first.click()
        expect(page.get_by_role("status")).to_contain_text("Undone")
        page.get_by_role("button", name="Run upkeep now").click()
        expect(page.get_by_role("status")).to_contain_text("0 merged, 1 queued")

        page.get_by_role("link", name="Review").click()
        expect(page.locator("mark")).to_have_count(2)
        assert sorted(page.locator("mark").all_inner_texts()) == ["Always", "Never"]
        page.get_by_role("button", name="Keep the newer").click()
        expect(page.get_by_text("Nothing to review")).to_be_visible()

        background = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.locator("#theme").click()
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != background
        browser.close()
    assert errors == [] and {urlsplit(url).netloc for url in requests} == {urlsplit(address).netloc}
    assert len(box.texts()) == 4 and {HOSTILE, "use cache", "Use the cache."} < set(box.texts())


@pytest.mark.full
def test_the_form_sets_and_clears_ask_and_limits(box):
    typed = {
        "text": "No npm.",
        "forbid_commands": "npm",
        "ask": "True",
        "only_on": "main, dev",
        "only_in": "web",
    }
    with page_of(box) as address:
        headers = {
            "Origin": f"http://{urlsplit(address).netloc}",
            "Content-Type": "application/x-www-form-urlencoded",
        }
        assert fetch(address, "POST", "/new", body=urlencode(typed), **headers)[0] == 303
        (stored,) = box.json("list")
        assert (stored["ask"], stored["only_on"], stored["only_in"]) == (True, ["main", "dev"], ["web"])
        assert all(
            mark in fetch(address, "GET", "/memories")[1]
            for mark in ("asks", "only on main, dev", "only in web")
        )
        edited = typed | {"ask": "", "only_on": "", "kind": "constraint"}
        assert (
            fetch(address, "POST", f"/memory/{stored['id']}/edit", body=urlencode(edited), **headers)[0]
            == 303
        )
    (stored,) = box.json("list")
    assert (stored["ask"], stored["only_on"], stored["only_in"]) == (False, [], ["web"])


@pytest.mark.full
def test_search_pages_on_and_finds_the_start_of_an_id_and_a_tag(box):
    records = [
        {"id": f"a{n:09}", "text": f"Invoice {n} has a total.", "tags": ["Billing"] * (n < 60)}
        for n in range(230)
    ]
    box.load([*records, {"id": "zq7k2m9xw4", "text": "Fixed in #4567.", "tags": ["bugs"]}])
    with page_of(box) as address:
        wait_for_the_model(address, "/memories?q=receipt+sum")
        pages = rows_on_all_pages(address, "/memories?q=invoice")
        assert list(map(len, pages)) == [50, 50, 50, 50, 30] and len(set().union(*pages)) == 230
        for query in ("q=%23billing", "q=%23BIL", "q=total+%23billing", "tag=%23billing"):
            assert list(map(len, rows_on_all_pages(address, f"/memories?{query}"))) == [50, 10], query
        for query in ("zq", "zq7k", "[zq7k2m9xw4]", "%23bugs", "%234567"):
            assert rows_on_all_pages(address, f"/memories?q={query}") == [["zq7k2m9xw4"]], query
        assert rows_on_all_pages(address, "/memories?q=%23bugs+%23billing") == [[]]
        assert texts_of(view(address, "/memories?q=invoice&offset=900"), ".actions a")[-1] == "First page"


@pytest.mark.full
def test_a_search_of_the_past_pages_on_and_finds_the_start_of_an_id(box):
    for n in range(35):
        transcript(box, f"talk{n}", f"Round invoice number {n} to cents.", "Done.")
    box.cli("learn")
    with page_of(box) as address:
        first, *others = rows_on_all_pages(address, "/past?q=invoice")
        assert len(set(first).union(*others)) == len(first) + sum(map(len, others)) == 35
        assert rows_on_all_pages(address, f"/past?q={first[3][:6]}")[0][0] == first[3]


def test_a_memory_shows_its_chain_in_order_and_its_history_in_words(box):
    replaced = {"status": "superseded", "replaced_by": "winner", "created_at": "2024-02-02"}
    box.load(
        [
            {"id": "winner", "text": "The timeout is 30 seconds.", "tags": ["a"], "created_at": "2024-01-01"},
            {"id": "loser", "text": "Wait for a minute.", **replaced},
        ]
    )
    box.cli("edit", "winner", "--text", "The timeout is **45** seconds.", "--tag", "b", "--salience", "0.8")
    with page_of(box) as address:
        for action in ("pin", "unpin"):
            fetch(address, "POST", f"/memory/winner/{action}")
        page = view(address, "/memory/winner")
        assert "The latest version is winner" in texts_of(view(address, "/memory/loser"), ".notice")[0]
    chain = ["Wait for a minute.", "↓ replaced by winner", "The timeout is 45 seconds."]
    assert texts_of(page, ".row .text, .arrow") == chain
    assert texts_of(page, "del, ins") == ["30", "**45**"] and texts_of(page, ".lead strong") == ["45"]
    assert texts_of(page, "details pre") == ["The timeout is **45** seconds."]
    assert {
        "Unpinned.",
        "Pinned to every briefing.",
        "Salience changed from 0.4 to 0.8.",
        "Tags: added b",
        "Tags: removed a",
    } < set(texts_of(page, ".row .prose"))


def test_small_edits_at_both_ends_of_a_long_text_are_shown_by_word():
    middle = "".join(f"Step {n} is one more step of the release.\n" for n in range(600))
    found = edits(f"Größe eins. {middle}端口是八十", f"Größer eins. {middle}端口是九十")
    assert [(was, now) for was, now in found if was != now] == [("Größe", "Größer"), ("八", "九")]
    assert sum(len(now) for _, now in found) < 300


def test_markdown_is_rendered_within_the_policy():
    text = "# Title\n3. *a* `b` [c](https://example.com/d)\n\n| e |\n|--:|\n| f |\n\n> g\n```sh\nh\n```"
    page = BeautifulSoup(markdown(text), "html.parser")
    assert texts_of(page, "h3, li[value='3'] em, code, a[rel], td.right, blockquote") == ["Title", *"abcfgh"]
    assert "https://example.com/d" in page.text and not page.select("[style]")
    assert "<a" not in markdown_line(text, 200) and "<code>b</code>" in markdown_line(text, 200)
    assert "<img" not in markdown("![a](https://example.com/a.png)")


@pytest.mark.parametrize(
    "text",
    [
        HOSTILE,
        "<!-- hidden --> List<T> &amp; &#8238;",
        "[a](javascript:alert(1)) [b](data:text/html,x) <vbscript:c> [d](/runs) [e](//example.com)",
        "[unused]: https://example.com",
        "__init__.py, src/**/*.py and lib/**/*.js, *.test.* or 2*3*4",
        r"C:\.cache \\server\share ^a\.b\*$",
        ">= 3.11\n>>> run()",
        "| a |\n|---|\n| b | surplus |",
        "> " * 30 + "deep",
        "---",
    ],
)
def test_markdown_leaves_text_as_text(text):
    for rendered in (markdown(text), markdown_line(text, 200)):
        page = BeautifulSoup(rendered, "html.parser")
        assert page.text.split() == text.split() and {tag.name for tag in page.find_all()} <= {"p", "br"}


def test_errors_name_the_labels_of_the_form(box):
    with page_of(box) as address:
        for name, value in {"expires_at": "soon", "only_on": "a b", "salience": "8", "ask": "True"}.items():
            page = view(address, "/new", "POST", text="No npm.", **{name: value})
            problem = texts_of(page, "[role=alert]")[0]
            field = page.select_one(f"details[open] [name={name}], form > div [name={name}]")
            assert field.parent.text.strip().startswith(re.match("“(.+?)”", problem)[1])
            assert "_" not in problem and page.select("[aria-invalid]")


def test_audit_passes_over_a_transcript_that_is_cut_off(box):
    write_transcript(box).with_name("cut.jsonl").write_text('{"type": "user", "mess')
    with page_of(box) as address:
        page = view(address, "/audit")
        assert "Never edit migrations." in page.text and "cut off" in texts_of(page, ".notice")[0]
        for name, cause in (("cut", "cut off"), ("gone", "no such transcript")):
            page = view(address, f"/audit?id={name}")
            assert cause in texts_of(page, ".notice")[0] and page.select("option[value=session]")


def test_a_run_offers_undo_only_while_that_would_do_something(box):
    box.load([{"id": "port", "text": "Port 80."}])
    box.cli("edit", "port", "--text", "Port 81.")
    with page_of(box) as address:

        def runs():
            links = view(address, "/memory/port").select("a[href^='/runs/']")
            return [urlsplit(link["href"]).path for link in links]

        def offers_undo(run):
            return "Undo this run" in view(address, run).text

        edit, imported = runs()
        assert offers_undo(edit) and offers_undo(imported)
        fetch(address, "POST", f"{edit}/undo")
        assert not offers_undo(edit)
        fetch(address, "POST", f"{runs()[0]}/undo")
        assert offers_undo(edit)
        fetch(address, "POST", f"{edit}/undo")
        fetch(address, "POST", f"{imported}/undo")
        assert not offers_undo(imported) and "This run was undone." in view(address, imported).text


@pytest.mark.full
def test_a_search_of_all_projects_names_each_and_leads_there(box):
    other = box.repository("billing")
    box.add("Webhooks are retried with jitter.", cwd=other)
    rows = [
        row | {"cwd": str(other)}
        for row in rows_of(box, "theirs", "Retry the webhooks.", "They are retried.")
    ]
    save_transcript(box, "theirs", rows, other)
    box.cli("learn", cwd=other)
    with page_of(box) as address:
        for path in ("/memories", "/past"):
            assert not view(address, f"{path}?q=webhooks").select("a.row")
            (row,) = view(address, f"{path}?q=webhooks&all=1").select("a.row")
            assert "billing" in row.text and "retried" in view(address, row["href"]).text
