"""How long the page takes to load in Chromium, in a project with 3,000 conversations of the last two weeks.

The conversations are made up and sent through the hooks. Each has a briefing, a prompt, an edit and a reply, and every
fifth has a denial and an error with a known fix. Each figure is the median of five loads.
"""

import argparse
import shutil
import statistics
import time
from datetime import UTC, datetime, timedelta

from playwright.sync_api import sync_playwright
from support.harness import machine, print_table, sandbox
from support.page import page_of
from support.past import hooks_in_process

ERROR = "Exit code 2\nerror: unrecognized subcommand 'bun'"
PAGES = ("/", "/?all=1", "/moments/tokens", "/conversations", "/conversations/c0", "/review", "/past")
SEARCHES = ("invoice+rounding", "rounding+yesterday", "part_7.py")


def converse(box, count):
    box.run("remember", "Use pnpm.", "--forbid-command", "npm install")
    box.run("remember", "The wrapper knows no bun.", "--error", ERROR, "--fix", "Run bun itself.")
    now = [datetime.now(UTC) - timedelta(days=13)]
    with hooks_in_process(box, clock=lambda: now[0]) as send:
        for n in range(count):
            events = [
                ("SessionStart", {"source": "startup"}),
                ("UserPromptSubmit", {"prompt": f"Fix the rounding of invoice {n} in part {n % 300}."}),
                (
                    "PostToolUse",
                    {"tool_name": "Write", "tool_input": {"file_path": f"src/part_{n % 300}.py"}},
                ),
                ("Stop", {"last_assistant_message": f"Invoice {n} now rounds each line half to even."}),
            ]
            for name, command, more in (
                ("PreToolUse", "npm install", {}),
                ("PostToolUseFailure", "wrap bun test", {"error": ERROR}),
                ("PostToolUse", "bun test", {}),
            ) * (n % 5 == 0):
                events.append((name, {"tool_name": "Bash", "tool_input": {"command": command}, **more}))
            for name, fields in events:
                send(name, session=f"c{n}", **fields)
                now[0] += timedelta(days=13) / (count * 5)


def load_time(page, address, path):
    path, _, query = path.partition("?")
    began = time.perf_counter()
    assert page.goto(f"{address.replace('/?', f'{path}?')}&{query}").ok
    return time.perf_counter() - began


def main(count):
    with sandbox(past="true", recall_on_prompt="false") as box:
        converse(box, count)
        box.run("learn", "--wait")
        with page_of(box) as address, sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            rows = [
                (path, statistics.median(load_time(page, address, path) for _ in range(5)))
                for path in (*PAGES, *(f"/past?q={query}" for query in SEARCHES))
            ]
    print(machine())
    print_table(["Page", "Seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--conversations", type=int, default=3000)
    main(parser.parse_args().conversations)
