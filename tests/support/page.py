"""The local page, started as a user starts it."""

import subprocess
from contextlib import contextmanager


@contextmanager
def page_of(box, *options):
    process = box.spawn("ui", *options, stdout=subprocess.PIPE, text=True)
    try:
        yield process.stdout.readline().strip()
    finally:
        process.terminate()
        process.wait()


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
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).first.click()
    return page.locator("main").inner_text()
