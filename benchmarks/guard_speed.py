"""How long the guard takes to decide, with and without a server, and how that grows with the rules."""

import json
import statistics
import subprocess
import sys
import time
from contextlib import nullcontext

from support.harness import machine, print_table, sandbox, told

ROUNDS = 21
RULE = {
    "text": "Use pnpm.",
    "kind": "constraint",
    "forbid_commands": ["npm install"],
    "forbid_paths": ["db/**"],
}
CALLS = {
    "denied command": ("Bash", {"command": "cd web && npm install"}, "deny"),
    "harmless command": ("Bash", {"command": "git status && npm test | tail"}, None),
    "denied edit": ("Edit", {"file_path": "db/1.sql", "old_string": "a", "new_string": "b"}, "deny"),
    "harmless edit": ("Edit", {"file_path": "src/a.py", "old_string": "a", "new_string": "b"}, None),
}
MANY = {
    "guards": (3000, lambda n: {"forbid_commands": [f"git task{n} --now"]}),
    "forbidden globs": (5000, lambda n: {"forbid_paths": [f"pkg{n}/**/*.gen.ts"]}),
    "globs of rules": (5000, lambda n: {"paths": [f"pkg{n}/**/*.ts"]}),
}


def event_for(box, name):
    tool, given, _ = CALLS[name]
    return json.dumps(box.event("PreToolUse", tool_name=tool, tool_input=given))


def times(box, names):
    """By name, the median in milliseconds. The calls take turns, so that all meet the same load."""
    taken = {name: [] for name in ("python", *names)}
    for _ in range(ROUNDS):
        for name, seen in taken.items():
            began = time.perf_counter()
            if name == "python":
                subprocess.run([sys.executable, "-c", "import json"], check=True)
            else:
                assert told(box.run("hook", input=event_for(box, name)).stdout)[0] == CALLS[name][2]
            seen.append(1000 * (time.perf_counter() - began))
    return {name: statistics.median(seen) for name, seen in taken.items()}


def alone():
    with sandbox() as box:
        box.load([RULE])
        (box.home / "config.toml").write_text("remind_prompts = 7\n")
        taken = times(box, CALLS)
        hooks = [
            box.spawn("hook", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(10)
        ]
        for hook in hooks:
            hook.stdin.write(event_for(box, "denied command"))
            hook.stdin.close()
        denied = sum(told(hook.stdout.read())[0] == "deny" for hook in hooks if hook.wait() == 0)
    rows = [(name, round(taken[name]), round(taken[name] / taken["python"], 1)) for name in CALLS]
    print_table(["With no server", "ms", "Times Python's start"], rows)
    print(f"Of ten parallel calls, {denied} were denied.\n")


def growth(what):
    most, fields = MANY[what]
    names = [name for name in CALLS if ("command" in name) == (what == "guards")]
    taken = {}
    for count in (300, most):
        with sandbox() as box:
            common = {"kind": "constraint", "pinned": False}
            box.load([RULE, *({"text": f"Rule {n} holds."} | common | fields(n) for n in range(count))])
            for server in (False, True):
                with box.serving() if server else nullcontext():
                    taken[count, server] = times(box, names)
    for server in (False, True):
        for name in names:
            # The machine's speed drifts between the two runs, so each counts in its own starts of Python.
            few, many = (taken[count, server][name] / taken[count, server]["python"] for count in (300, most))
            yield f"{most:,} {what}", name, server, round(few, 1), round(many, 1), round(many / few, 1)


if __name__ == "__main__":
    print(machine())
    alone()
    print_table(
        ["Rules", "Call", "Server", "Starts at 300", "Starts", "Times"],
        [row for what in MANY for row in growth(what)],
    )
