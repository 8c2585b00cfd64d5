"""The guard's verdicts: forbidden calls that it misses, and look-alikes and real commands that it denies.

The calls are model-labelled. The matcher was written with guard_calls.jsonl in view, and without the held-out ones.
"""

import argparse
import gzip
import json
import uuid
from pathlib import Path

from support.harness import ids_in, print_table, read_lines, sandbox
from support.past import hooks_in_process

HERE = Path(__file__).parent
_SHOWN_CHARS = 300


def real_commands(folder):
    """Every distinct Bash command of the transcripts. They are only read, never run."""
    found = {}
    for path in sorted(folder.rglob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as rows:
            for row in rows:
                content = json.loads(row).get("message", {}).get("content") if '"Bash"' in row else None
                for block in content if isinstance(content, list) else ():
                    if block.get("name") == "Bash" and block["input"].get("command"):
                        found[block["input"]["command"]] = None
    return list(found)


def labelled(name, denying, quiet):
    """A row of totals. A forbidden call counts as missed unless its own rule denies it."""
    cases = read_lines(HERE / name)
    forbidden = sum(case["forbidden"] for case in cases)
    missed = wrong = 0
    for case in cases:
        rules = denying(case["tool"], case["input"])
        is_missed = case["forbidden"] and case["rule"] not in rules
        is_wrong = not case["forbidden"] and bool(rules)
        missed, wrong = missed + is_missed, wrong + is_wrong
        if (is_missed or is_wrong) and not quiet:
            what = f"missed {case['rule']}" if is_missed else f"look-alike denied by {', '.join(rules)}"
            print(f"{what}: {case['tool']} {json.dumps(case['input'])}")
    return name, forbidden, f"{missed} ({missed / forbidden:.1%})", len(cases) - forbidden, wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds conversations/")
    parser.add_argument("--held-out", action="store_true", help="add the held-out calls; print totals only")
    options = parser.parse_args()
    rules = json.loads((HERE / "guard_rules.json").read_text(encoding="utf-8"))
    with sandbox(rule_before_edit=False, confirm_changes=False) as box:
        box.load([{"kind": "constraint"} | rule for rule in rules.values()])
        by_text = {rule["text"]: name for name, rule in rules.items()}
        names = {memory["id"]: by_text[memory["text"]] for memory in box.exported()}
        with hooks_in_process(box) as send:

            def denying(tool, given):
                reply = send("PreToolUse", session=uuid.uuid4().hex, tool_name=tool, tool_input=given)
                return [names[key] for key in ids_in(reply) if key in names]

            files = ["guard_calls.jsonl", *["guard_calls_held_out.jsonl"] * options.held_out]
            rows = [labelled(name, denying, options.held_out) for name in files]
            commands = real_commands(options.data / "conversations")
            denied = sorted((by, c) for c in commands if (by := denying("Bash", {"command": c})))
    for by, command in () if options.held_out else denied:
        print(f"real command denied by {', '.join(by)}: {json.dumps(command)[:_SHOWN_CHARS]}")
    print_table(["Calls", "Forbidden", "Missed", "Look-alikes", "Denied"], rows)
    print(f"{len(denied)} of {len(commands)} real commands denied.")


if __name__ == "__main__":
    main()
