import http.client
import shutil
from urllib.parse import urlencode, urlsplit

import pytest
from support.page import page_of
from support.transcripts import write_transcript

from memory_server.web import activity_pages, memory_pages, past_pages

HOSTILE = "<img src=x onerror=alert(1)> </textarea> {{ 7 * 7 }}"


def fetch(address, method, path, token=True, body="", **headers):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request(
        method, path + ("&" if "?" in path else "?") + (parts.query if token else ""), body, headers
    )
    response = connection.getresponse()
    return response.status, response.read().decode()


def test_every_route_needs_the_token_the_host_and_the_origin(box):
    with page_of(box) as address:
        assert address.startswith("http://127.0.0.1:")
        for route in (
            *memory_pages.ROUTES,
            *activity_pages.ROUTES,
            *past_pages.ROUTES,
            "GET /static/page.js",
        ):
            method, path = route.split()
            for wrong in (
                {"token": False},
                {"Host": "other.example"},
                {"Origin": "http://other.example"},
                {"Origin": "null"},
            ):
                assert fetch(address, method, path, **wrong)[0] == 403, (route, wrong)
        for path in ("/", "/review", "/runs", "/trends", "/conversations", "/audit"):
            assert 'class="empty"' in fetch(address, "GET", path)[1]


def test_every_page_shows_text_as_text(store):
    key = store.add(f"Always do {HOSTILE}", "--why", HOSTILE, "--tag", "<b>", "--pin")
    store.add(f"Never do {HOSTILE}")
    store.cli("upkeep")
    store.hook("UserPromptSubmit", prompt=HOSTILE)
    write_transcript(store)
    store.add("Elsewhere.", cwd=(other := store.repository("other")))
    with page_of(store) as address:
        for path in (
            "/",
            "/?q=oner&tag=<b>",
            f"/memory/{key}",
            f"/memory/{key}/edit",
            "/review",
            "/runs",
            "/trends",
            "/conversations/s1",
        ):
            status, html = fetch(address, "GET", path)
            assert status == 200 and "onerror" in html and "<img src=x" not in html, path
        assert "Never edit migrations." in fetch(address, "GET", "/audit")[1]
        assert (
            "Elsewhere." in fetch(address, "GET", f"/?project={store.json('stats', cwd=other)['project']}")[1]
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
            mark in fetch(address, "GET", "/")[1] for mark in ("asks", "only on main, dev", "only in web")
        )
        edited = typed | {"ask": "", "only_on": "", "kind": "constraint"}
        assert (
            fetch(address, "POST", f"/memory/{stored['id']}/edit", body=urlencode(edited), **headers)[0]
            == 303
        )
    (stored,) = box.json("list")
    assert (stored["ask"], stored["only_on"], stored["only_in"]) == (False, [], ["web"])
