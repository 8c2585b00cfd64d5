"""How well lasting rules are pointed to, repeats are found, and contradictions are flagged.

DATA is a folder that holds:
- labels/prompts.jsonl and not-lasting.jsonl, with a `repo`, a `conversation`, a `prompt` and perhaps a `label`;
- labels/repeats.jsonl, with a `repo` and each time that an instruction was `typed`;
- rule-files.tar.gz, with one folder of rule files for each repository.
"""

import argparse
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from statistics import mean

from merging import list_items, pairs
from support.harness import machine, print_table, read_lines, sandbox, unpacked
from support.past import hooks_in_process

from memory_server.memories.conflicts import contradiction
from memory_server.memory import Memory
from memory_server.text.instructions import instructions
from memory_server.text.repeats import Typed, find_repeats

#: Nothing was tuned on half of this project's conversations, nor on every second repository of rule files.
HELD_OUT = "entireio/cli"
COMMON_RULES = [
    "No mocks in tests.",
    "Use pnpm, not npm.",
    "Never push to main.",
    "Don't edit generated files.",
    "Always run the tests before committing.",
    "Never use any in TypeScript.",
    "Do not add dependencies without asking.",
    "Never force-push.",
    "No emojis in commit messages.",
    "Don't skip the pre-commit hooks.",
]


def prompts_by_project(data):
    rows = [
        row for name in ("prompts", "not-lasting") for row in read_lines(data / "labels" / f"{name}.jsonl")
    ]
    rows.sort(key=lambda row: (row["repo"], row["conversation"]))
    return {repo: list(group) for repo, group in groupby(rows, key=lambda row: row["repo"])}


def told_for_each(data, rules=(), **settings):
    """Each prompt with what the hook said to it, in two parts. Each project has a store of its own."""
    parts = {"Tuning": [], "Held out": []}
    for repo, rows in prompts_by_project(data).items():
        with sandbox(recall_on_prompt="false", reminders="false", **settings) as box:
            box.run("reindex")
            if rules:
                box.load({"text": text, "kind": "constraint"} for text in rules)
            with hooks_in_process(box) as send:
                told = [
                    (row, send("UserPromptSubmit", session=row["conversation"], prompt=row["prompt"]))
                    for row in rows
                ]
        for row, text in told:
            is_held_out = repo == HELD_OUT and row["conversation"][-1] not in "01234567"
            parts["Held out" if is_held_out else "Tuning"].append((row, text))
    return parts | {"All": [each for part in parts.values() for each in part]}


def hints(data):
    yield "Hints", "Past", "Prompts", "Flagged", "Lasting prompts", "Of those, flagged"
    for past in ("true", "false"):
        for name, told in told_for_each(data, past=past).items():
            lasting = [bool(text) * 1.0 for row, text in told if row.get("label") == "lasting"]
            yield (
                name,
                past,
                len(told),
                mean(bool(text) * 1.0 for _, text in told),
                len(lasting),
                mean(lasting),
            )


def repeats(data):
    """A labelled instruction is found if one repeat holds three of the conversations that it was typed in."""
    yield "Repeats", "Labelled", "Found", "Repeats in all"
    labelled, totals = read_lines(data / "labels" / "repeats.jsonl"), defaultdict(lambda: [0, 0, 0])
    for repo, rows in prompts_by_project(data).items():
        own = [each["typed"] for each in labelled if each["repo"] == repo]
        prompts = {
            (row["conversation"], row["prompt"]) for row in (*rows, *(row for times in own for row in times))
        }
        found = find_repeats(
            Typed(each, key) for key, prompt in sorted(prompts) for each in instructions(prompt)
        )

        def shared(times, repeat):
            pairs = ((row, each) for row in times for each in repeat.times)
            return {row["conversation"] for row, each in pairs if each.instruction.statement in row["prompt"]}

        counts = (
            len(own),
            sum(any(len(shared(times, each)) >= 3 for each in found) for times in own),
            len(found),
        )
        part = totals[HELD_OUT if repo == HELD_OUT else "Tuning"]
        part[:] = map(sum, zip(part, counts, strict=True))
    yield from ((name, *counts) for name, counts in totals.items())


def opposed(one, other):
    return bool(contradiction(*(Memory(id="", kind="constraint", text=text) for text in (one, other))))


def conflicts(data):
    yield "Contradictions", "Of", "Flagged"
    with unpacked(data / "rule-files.tar.gz") as folders:
        edits = defaultdict(list)
        for kind, rule, edited in pairs(folders[0].parent):
            edits[kind].append(opposed(rule, edited))
        for kind in ("negation", "paraphrase"):
            yield f"A real rule and its {kind}", len(edits[kind]), sum(edits[kind])
        for name, part in (("tuning", folders[::2]), ("held out", folders[1::2])):
            groups = [list(dict.fromkeys(list_items(folder))) for folder in part]
            flagged = [
                any(opposed(item, old) for old in items[:n])
                for items in groups
                for n, item in enumerate(items)
            ]
            yield f"A repository's own rules, {name}", len(flagged), sum(flagged)
    for name, told in told_for_each(data, COMMON_RULES, past="false").items():
        yield (
            f"Prompts beside ten common rules: {name}",
            len(told),
            sum("may change" in text for _, text in told),
        )


if __name__ == "__main__":
    parts = {"hints": hints, "repeats": repeats, "conflicts": conflicts}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("parts", nargs="+", choices=parts)
    options = parser.parse_args()
    print(machine())
    for part in options.parts:
        headers, *rows = parts[part](options.data.resolve())
        print_table(headers, rows)
