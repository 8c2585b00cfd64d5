"""Whether an error is known again, and is given what cured it before.

DATA is a folder with labels/errors.jsonl (pairs of outputs `a` and `b`, with `how` they are the same) and with
conversations/PROJECT/*.jsonl.gz, which are Claude Code's transcripts. No command in them is run.

The even pairs and one project were set aside. Two changes were made after a look at them: half of an error's lines
are enough for a match, and a pipe into `grep` is no cure. Before those, 75 of its 117 failures got an offer, and 60
offers were right. An offer that cures only part of the errors in an output does not count as right.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from replaying import in_order, replay
from support.harness import machine, print_table, read_lines, sandbox, write_lines

from memory_server.past.turns import error_in


def pairs(data):
    counts = defaultdict(Counter)
    for number, pair in enumerate(read_lines(data / "labels" / "errors.jsonl"), 1):
        matches = error_in(pair["a"]).matches(error_in(pair["b"]))
        counts[pair["how"] or "different", "odd" if number % 2 else "even"][matches] += 1
    return [(*key, count.total(), count[True]) for key, count in sorted(counts.items())]


def failures_in(folder):
    """Each failing command of a project, with what the agent was told."""
    with sandbox(past="true") as box:
        return [
            {"command": fields["tool_input"].get("command"), "error": fields["error"], "told": told}
            for _, _, name, fields, told in replay(box, in_order(folder))
            if name == "PostToolUseFailure"
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("projects", nargs="*", metavar="PROJECT", help="by default, all")
    parser.add_argument("--keep", type=Path, help="a file for what was offered, to be read")
    options, offers, rows = parser.parse_args(), [], []
    print(machine())
    print_table(["Pairs", "Rows", "Count", "Matched"], pairs(options.data))
    conversations = options.data / "conversations"
    for project in options.projects or sorted(folder.name for folder in conversations.iterdir()):
        failures = failures_in(conversations / project)
        given = [each | {"project": project} for each in failures if "` passed" in each["told"]]
        rows.append((project, len(failures), len(given), len(given) / len(failures)))
        offers += given
    print_table(["Project", "Failing commands", "Given a working one", "Share"], rows)
    if options.keep:
        write_lines(options.keep, offers)
