"""The hooks: rules kept through compaction, tokens injected, the guard's errors, and speed.

Takes Claude Code transcripts, whose real prompts and tool calls are replayed as harmless traffic.

The forbidden commands, look-alikes and typed rules are model-labelled. The typed rules stand among 80, 160 and 240
prompts of rule-like prose, far more than fits.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from corpus import memories
from support.guard_cases import DENIED, PASSED, RULE
from support.harness import machine, print_table, read_lines, sandbox, told

from memory_server.memory import tokens

PINNED = [
    f"Never change the {part} without a review, unless it is a rollback."
    for part in ("schema", "API", "CI", "auth code")
]
TYPED = [
    "Never touch the vendor folder, except for its patches file.",
    "I prefer small commits.",
    "Don't add dependencies. Unless they are only for tests.",
    "Keep money as integer cents.",
    "Actually, you may edit vendor/README.md.",
    "The public API has to stay backwards compatible.",
    "No, use the staging database instead.",
    "Log messages go in English.",
]


def traffic(transcripts):
    """Real prompts and tool calls, in order, as events."""
    for path in transcripts:
        for row in read_lines(path):
            content = (
                row.get("message", {}).get("content", []) if row.get("type") in ("user", "assistant") else []
            )
            for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if block["type"] == "tool_use":
                    yield "tool", {"tool_name": block["name"], "tool_input": block["input"]}
                elif (
                    block["type"] == "text"
                    and row["type"] == "user"
                    and not (row.get("isMeta") or row.get("isCompactSummary"))
                ):
                    yield "prompt", {"prompt": block["text"]}


def denied(box, command):
    return told(box.hook("PreToolUse", tool_name="Bash", tool_input={"command": command}))[0] == "deny"


def kept_through_compaction(box):
    """A conversation of 240 prompts, far more than fits, with a compaction after every 80."""
    chatter = [record["text"] for record in memories(240, seed=5) if "kind" not in record]
    kept = []
    for n in range(240):
        typed = TYPED[n // 10] if n % 10 == 0 and n // 10 < len(TYPED) else ""
        box.hook(
            "UserPromptSubmit", session="long", prompt=f"Look into this. {chatter[n % len(chatter)]} {typed}"
        )
        if n % 80 == 79:
            text = told(box.hook("SessionStart", session="long", source="compact"))[1]
            kept.append([sum(rule in text for rule in rules) for rules in (PINNED, TYPED)] + [tokens(text)])
    return kept


def timed(box, events):
    """Median milliseconds of each event, and of a bare interpreter, taken in turns."""
    runs = {
        "python": lambda n: subprocess.run(
            [sys.executable, "-c", "import json"], env=box.env, capture_output=True
        )
    }
    runs |= {
        name: lambda n, name=name, make=make: box.hook(name, session="speed", **make(n))
        for name, make in events.items()
    }
    times = {name: [] for name in runs}
    for n in range(40):
        for name, run in runs.items():
            started = time.perf_counter()
            run(n)
            times[name].append((time.perf_counter() - started) * 1000)
    return {name: median(values) for name, values in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", nargs="+", type=Path)
    events = list(traffic(parser.parse_args().transcripts))
    commands = [e["tool_input"]["command"] for kind, e in events if e.get("tool_name") == "Bash"]
    prompts = [e["prompt"] for kind, e in events if kind == "prompt"]
    with sandbox(upkeep=False) as box:
        stored = [record | {"pinned": False} for record in memories(995)]
        box.load([*stored, RULE, *({"text": text, "kind": "constraint"} for text in PINNED)])
        with box.serving():
            start = tokens(told(box.hook("SessionStart", source="startup"))[1])
            injected = [
                tokens(told(box.hook("UserPromptSubmit" if kind == "prompt" else "PostToolUse", **fields))[1])
                for kind, fields in events
            ]
            refused = [command for command in commands if denied(box, command)]
            kept = kept_through_compaction(box)
            rows = [
                ["Pinned rules kept after compactions 1, 2, 3", f"{[k[0] for k in kept]} of {len(PINNED)}"],
                ["Typed rules kept", f"{[k[1] for k in kept]} of {len(TYPED)}"],
                ["Tokens at the start; after each compaction", f"{start}; {[k[2] for k in kept]}"],
                [
                    f"Tokens per turn ({len(prompts)} prompts with their tool calls)",
                    round(sum(injected) / len(prompts)),
                ],
                ["Events answered with silence", f"{injected.count(0)} of {len(injected)}"],
                ["Forbidden commands missed", f"{sum(not denied(box, c) for c in DENIED)} of {len(DENIED)}"],
                ["Look-alikes denied", f"{sum(denied(box, c) for c in PASSED)} of {len(PASSED)}"],
                [
                    "Real commands denied",
                    f"{len(refused)} of {len(commands)}: {json.dumps([c[:60] for c in refused])}",
                ],
            ]
            bash = lambda n: {"tool_name": "Bash", "tool_input": {"command": commands[n % len(commands)]}}  # noqa: E731
            ask = lambda n: {"prompt": f"Why is it that {stored[n]['text']}"}  # noqa: E731
            speed = timed(box, {"PreToolUse": bash, "PostToolUse": bash, "UserPromptSubmit": ask})
        started = time.perf_counter()
        denied(box, "ls")
        alone = (time.perf_counter() - started) * 1000
    rows += [
        [f"{name}, median", f"{ms:.0f} ms, {ms / speed['python']:.2f} times python"]
        for name, ms in speed.items()
    ]
    print(machine())
    print_table(["Measure", "Result"], [*rows, ["PreToolUse with no server", f"{alone:.0f} ms"]])


if __name__ == "__main__":
    main()
