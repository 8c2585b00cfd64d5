"""What a person sees at 80 columns. RECORD_SCREENS=1 writes tests/fixtures/screens.txt anew."""

import os
import re
import shlex
import sys
from contextlib import suppress

import pytest
import typer
from rich.cells import cell_len
from support.harness import REPOSITORY, write_lines

from memory_server.app import App
from memory_server.cli.main import cli

SCREENS = REPOSITORY / "tests" / "fixtures" / "screens.txt"
ESCAPE = re.compile(r"\x1b\[[\d;]*m")
ORDERS = """## Orders

Orders live in **PostgreSQL**, as [the benchmark](https://example.com/bench) suggested to us last spring.

- Lock the row with `SELECT ... FOR UPDATE` before the stock is counted, and never after the payment.
- Wrap ids in <order> tags.

| Table | Rows |
|---|---|
| orders | 2M |

```sql
SELECT 1;
```"""
RECORD = """# 3. Queue refunds

## Status

Accepted

## Context

The gateway is slow.

## Decision

Refunds go through a queue, as [the runbook](https://example.com/wiki/zanzibar) says.

{}
"""


@pytest.fixture
def screen(box, clock, monkeypatch):
    """Runs a command as on a terminal of 80 columns, with the clock fixed."""
    monkeypatch.setitem(App.__init__.__kwdefaults__, "clock", clock)
    box.env |= {"COLUMNS": "80", "LINES": "1000", "TZ": "UTC"}
    return lambda *arguments, **options: box.cli(*arguments, terminal=True, **options).out


def test_the_main_screens(box, screen, clock):
    shown = [f"$ memserver\n{screen()}"]
    box.write("docs/adr/0003-queue.md", RECORD.format("A worker drains it."))
    box.cli("import", "docs/adr")
    clock.advance(days=3)
    orders = box.add(ORDERS, "-k", "decision", "--why", "Checkout needs row locks.", "--rejected", "MongoDB")
    box.add("注文の合計は税込みで保存する。通貨は円だけで、小数は使わない。丸めは切り捨てとする。")
    box.add(
        "The nightly job, which nobody has touched since it moved to the new cluster, retries each payment twice."
    )
    box.add("No mocks in tests.", "-k", "constraint", "--forbid-content", "mock.patch")
    clock.advance(hours=2)
    box.add("Mocks are fine in tests.", "-k", "constraint")
    box.cli("upkeep")
    box.cli("edit", orders, "--tag", "db")
    box.hook("SessionStart", source="startup")
    box.hook(
        "UserPromptSubmit", prompt="Add refunds to the checkout page, and keep the old receipts as they are."
    )
    clock.advance(minutes=5)
    commands = ["", "list", "recall 'payment retries' -n 1", f"show {orders}", "history", "conversations"]
    commands += ["review --list", "--help", "show --help"]
    shown += [f"$ memserver {each}".rstrip() + f"\n{screen(*shlex.split(each))}" for each in commands]
    # The folder's path wraps if the temporary one is long.
    text = re.sub(r"(?m)^(Project +).*(?:\n +.*)*", r"\1/shop", ESCAPE.sub("", "\n".join(shown)))
    history = box.json("history")
    ids = [each["id"] for each in (*box.json("list"), *box.json("review")["items"], *history["runs"])]
    for key in ids + [change["run"] for change in history["changes"]]:
        text = text.replace(key, "#" * len(key))
    assert max(map(cell_len, text.splitlines())) <= 80
    text = re.sub(r"(?m) +$", "", text)
    if os.environ.get("RECORD_SCREENS"):
        SCREENS.write_text(text, encoding="utf-8")
    assert text == SCREENS.read_text(encoding="utf-8")

    assert re.findall(r"\x1b\[1;33m(\w+)", screen("recall", "payment retries", "-n", 1)) == [
        "retries",
        "payment",
    ]
    for conversation in (screen("conversations", "s1"), box.cli("conversations", "s1").out):
        assert f"[{orders}]" in conversation and "\\[" not in conversation
    assert "No mocks in tests." in screen("review", box.json("review")["items"][0]["id"], "--list")
    assert "Run `memserver install`." in screen("doctor")
    assert max(map(len, ESCAPE.sub("", screen("doctor")).splitlines())) <= 80


def test_a_text_stays_text_on_a_terminal_and_whole_in_a_pipe(box, screen):
    kept = [
        "<b>x</b>",
        "<!--hidden-->",
        "[red]x[/red]",
        ":smile:",
        "&#27;[2J",
        "__init__",
        "**/a/**",
        r"C:\_x",
    ]
    kept += [
        "f[i](x)",
        "\n\n[ref]: https://a.example\n\n",
        "|a|\n|-|\n|b|extra|\n\n",
        "> ```sh\n> ls\n> ```\n",
    ]
    text = (
        " ".join(kept) + "\n[safe](https://b.example) \x1b]8;;https://c.example\x07 " + "long " * 60 + "end"
    )
    key = box.add(text)
    assert "\x1b[" in screen("show", key) and "\x1b" not in ESCAPE.sub(
        "", screen("show", key) + screen("list")
    )
    box.env["NO_COLOR"] = "1"
    shown = screen("show", key)
    assert "\x1b" not in shown + screen("list") + screen("--help") and "[safe](https://b.example)" in shown
    # Without the surplus cell nothing would be lost, so the text is rendered.
    rendered = screen("show", box.add(text.replace("extra|", "") + " &#8238; [a](https://d.example)"))
    assert "safe (https://b.example)" in rendered and "&#8238;" in rendered
    assert [word for each in kept[:10] for word in each.split() if word not in rendered] == []
    for literal in ("+ added\n- removed", "1. one\n1. two", '[a](https://d.example "title")', "a\nb"):
        assert literal in re.sub(r"(?m) +$", "", screen("show", box.add(literal)))
    assert [word for each in kept for word in each.split() if word not in shown] == []
    assert "long " * 60 + "end" in box.cli("list").out
    assert "[safe](https://b.example)" in box.cli("show", key).out


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
@pytest.mark.full
def test_only_long_output_on_a_terminal_is_paged(box):
    box.cli("import", write_lines(box.folder / "in.jsonl", ({"text": f"Port {n}."} for n in range(30))))
    marking = shlex.join([sys.executable, "-c", "import sys; print('PAGED', len(sys.stdin.readlines()))"])

    def seen(pager, lines):
        ours, theirs = os.openpty()
        env = box.env | {"PAGER": pager, "MANPAGER": "false", "LINES": lines, "COLUMNS": "80"}
        child, data = box.spawn("list", stdin=theirs, stdout=theirs, env=env), b""
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                data += chunk
        assert child.wait() == 0
        return data.decode()

    assert seen(marking, "24").strip() == "PAGED 31"
    assert seen("", "24").count("Port") == 30
    assert seen(marking, "50").count("Port") == seen("no-such-pager", "24").count("Port") == 30
    box.env |= {"PAGER": marking, "LINES": "24"}
    assert box.cli("list").out.count("Port") == 30


def test_a_bare_command_leads_on_and_creates_no_store(new_box):
    box = new_box()
    assert "none in this folder" in box.cli(cwd=box.user_home).out
    assert "Next: memserver install" in box.cli().out and not box.home.exists()
    box.cli("install", "cursor")
    box.write("AGENTS.md", "- Never edit the ledger.\n")
    assert "Next: memserver learn" in box.cli().out
    box.cli("learn")
    assert "Next: memserver import ." in box.cli().out
    box.cli("pause", "--all")
    assert "Next: memserver resume --all" in box.cli().out
    (box.home / "memory.db").write_bytes(b"not a database" * 100)
    assert "Next: memserver doctor" in box.cli().out


def test_help_has_every_command_in_a_group_and_its_examples_parse(box):
    group, listed = typer.main.get_command(cli), box.cli("--help").out
    assert "\x1b" not in listed and "Commands" not in listed
    assert [name for name in group.commands if f" {name} " not in listed] == []
    assert (
        listed.index("Every day")
        < listed.index(" install ")
        < listed.index("Set up")
        < listed.index("Options")
    )
    helps = "".join(box.cli(name, "--help").out for name in group.commands)
    assert re.findall(r"<(?:str|int|bool|path|list)\b.*", listed + helps) == []
    epilogs = "\n".join(each.epilog or "" for each in (group, *group.commands.values()))
    examples = re.findall(r"(?m)^  memserver (.*)", epilogs)
    assert len(examples) > len(group.commands)
    for example in examples:
        name, *arguments = shlex.split(example)
        group.commands[name].make_context(name, arguments)


def test_a_narrow_terminal_keeps_ids_and_options_whole(box, screen):
    key = box.add(ORDERS, "-k", "constraint", "--forbid-command", "npm")
    box.env["COLUMNS"] = "50"
    for command in (["list"], ["recall", "orders"], ["recall", "orders", "--explain"], ["show", key]):
        shown = ESCAPE.sub("", screen(*command))
        assert key in shown and "Orders" in shown and max(map(cell_len, shown.splitlines())) <= 50
    assert "--forbid-content" in screen("remember", "--help")


def test_an_excerpt_has_no_blank_lines_or_link_targets_and_a_title_stands_apart(box):
    filler = "\n\n".join(f"Step {n} of the worker is logged." for n in range(60))
    box.write("docs/adr/0003-queue.md", RECORD.format(filler))
    box.cli("import", "docs/adr")
    excerpt = box.cli("recall", "refunds queue", "--max-tokens", 100).out
    assert "as the runbook says.\n  Step 0" in excerpt and "excerpt" in excerpt
    assert "wiki/zanzibar" in box.cli("recall", "refunds zanzibar", "--max-tokens", 100).out
    assert (
        "Queue refunds — Refunds go through a queue, as the runbook says."
        in box.cli("briefing", "refunds").out
    )
    assert "zanzibar) says.\n  \n  Step 0" in box.cli("recall", "refunds queue").out
    box.add(rule := "Follow [the guide](https://example.com/guide).", "-k", "constraint", "--no-pinned")
    assert rule in box.cli("briefing", "follow the guide").out
