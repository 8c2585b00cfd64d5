"""The local page, started as a user starts it."""

import http.client
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

from bs4 import BeautifulSoup


@contextmanager
def page_of(box, *options):
    process = box.spawn("ui", *options, stdout=subprocess.PIPE, text=True)
    try:
        yield process.stdout.readline().strip()
    finally:
        process.terminate()
        process.wait()


def fetch(address, method, path, token=True, body="", **headers):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request(
        method, path + ("&" if "?" in path else "?") + (parts.query if token else ""), body, headers
    )
    response = connection.getresponse()
    return response.status, response.read().decode()


def view(address, path, method="GET", **form):
    return BeautifulSoup(fetch(address, method, path, body=urlencode(form))[1], "html.parser")


def texts_of(page, selector):
    return [" ".join(each.text.split()) for each in page.select(selector)]


def open_tab(context, address, path):
    page = context.new_page()
    page.goto(address.replace("/?", f"{path}?"))
    return page


def fill(page, **fields):
    for summary in page.locator("details:not([open]) summary").element_handles():
        summary.click()
    for name, value in fields.items():
        page.locator(f"[name={name}]").fill(value)
    return page


def press(page, button):
    """Gives the text of the page that follows."""
    # Review loads no new page, but swaps its queue. Either way, the marked element goes.
    page.locator("#queue, main").last.evaluate("shown => shown.dataset.before = ''")
    page.get_by_role("button", name=button, exact=True).first.click()
    page.locator("[data-before]").wait_for(state="detached")
    page.wait_for_load_state()
    return page.locator("main").inner_text()
