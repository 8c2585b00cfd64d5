"""Whether the errors that are called open after a compaction are open.

DATA is a folder with conversations/PROJECT/*.jsonl.gz, which are Claude Code's transcripts. They are sent to the
hooks step by step, and no command in them is run. Real compactions are few, so one is also staged after every step.

Each failure is model-labelled with the step that dealt with it. One project was set aside, and its total was seen
once before the last change.
"""

import argparse
import re
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

from replaying import blocks, rows_in
from support.harness import machine, print_table, sandbox
from support.past import hooks_in_process

from memory_server.clients.claude_code.tool_calls import did_not_run
from memory_server.past.turns import error_in
from memory_server.text.escape import one_line

LABELS = Path(__file__).with_name("open_error_labels.txt")
#: No rule was tuned on this project.
HELD_OUT = "cipher-box"


def read_labels():
    """For each conversation, the step at which each failed step was dealt with."""
    lines = (line.split() for line in LABELS.read_text().splitlines() if not line.startswith("#"))
    return {name: dict(map(int, span.split("-")) for span in spans) for name, *spans in lines}


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or [])


def steps(rows):
    """The row, the event's name and its fields, for each tool call that ran, prompt and compaction."""
    calls = {}
    for row in (row for row in rows if not row.get("isSidechain")):
        calls |= {call["id"]: call for call in blocks(row, "tool_use")}
        if row.get("subtype") == "compact_boundary":
            yield row, "SessionStart", {"source": "compact"}
        for result in (results := blocks(row, "tool_result")):
            call, text = calls.get(result["tool_use_id"], {}), text_of(result.get("content"))
            given = {"tool_name": call.get("name"), "tool_input": call.get("input", {})}
            if not result.get("is_error"):
                yield row, "PostToolUse", given | {"tool_response": {"stdout": text}}
            elif call.get("name") == "Bash" and not did_not_run(text):
                yield row, "PostToolUseFailure", given | {"error": text}
        if row.get("type") == "user" and not (results or row.get("isMeta") or row.get("isCompactSummary")):
            yield row, "UserPromptSubmit", {"prompt": text_of(blocks(row, "text"))}


def called_open(told, headlines):
    """The step that each listed error comes from: the latest that printed it."""
    listed = re.search(r"^(?:memory-server: )?Errors still open.*\n((?:- .*\n?)+)", told, re.MULTILINE)
    return [
        max((step for step, headline in headlines.items() if headline in line), default=-1)
        for line in (listed[1].splitlines() if listed else [])
    ]


def replay(path, ends, send, now):
    """After each step: whether it is a real compaction, the errors that are listed, and those that are open."""
    headlines = {}
    for number, (row, name, fields) in enumerate(steps(rows_in(path))):
        now[0] = datetime.fromisoformat(row["timestamp"])
        send(name, session=path.name, **fields)
        if fields.get("tool_name") == "Bash":
            seen = error_in(fields.get("error") or fields["tool_response"]["stdout"])
            if number in ends or name == "PostToolUseFailure":
                headlines[number] = one_line(seen.headline, 200)[:150] if seen.lines else "without a message"
        listed = called_open(send("SessionStart", session=path.name, source="compact"), headlines)
        yield name == "SessionStart", listed, {step for step, end in ends.items() if step <= number < end}


def measure(folder, labels):
    counts, now = defaultdict(Counter), [None]
    with (
        sandbox(past="false", recall_on_prompt="false") as box,
        hooks_in_process(box, clock=lambda: now[0]) as send,
    ):
        for path in sorted(folder.glob("*.gz")):
            if (ends := labels.get(path.name[:8])) is None:
                continue
            for is_real, listed, still_open in replay(path, ends, send, now):
                for cuts in ("every step", "real")[: 1 + is_real]:
                    counts[cuts].update(
                        cuts=1,
                        listed=len(listed),
                        stale=sum(step not in still_open for step in listed),
                        open=len(still_open),
                        shown=len(still_open.intersection(listed)),
                    )
    name = folder.name + " (held out)" * (folder.name == HELD_OUT)
    return [
        (
            name,
            cuts,
            c["cuts"],
            c["listed"],
            c["stale"],
            c["stale"] / max(c["listed"], 1),
            c["open"],
            c["shown"],
        )
        for cuts, c in sorted(counts.items())
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", metavar="PROJECT", help="default: every project")
    options = parser.parse_args()
    folders = sorted((options.data / "conversations").iterdir())
    chosen = [folder for folder in folders if folder.name in (options.only or [folder.name])]
    print(machine())
    print_table(
        [
            "Project",
            "Compactions",
            "Count",
            "Called open",
            "Dealt with",
            "Share",
            "Really open",
            "Of them shown",
        ],
        [row for folder in chosen for row in measure(folder, read_labels())],
    )
