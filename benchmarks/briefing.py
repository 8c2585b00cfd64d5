"""What the start of a conversation points to, once a real repository's rule files are imported."""

import argparse
import re
import shutil
from collections import Counter
from pathlib import Path

from support.harness import ids_in, machine, print_table, sandbox, told, unpacked

from memory_server.memory import tokens

OWN = [
    ("decision", "Releases are cut from main on Tuesdays, since the on-call shift changes on Mondays."),
    ("decision", "Configuration is read once at start and passed down."),
    ("decision", "The nightly job keeps its results for 14 days."),
    ("failure", "Running the suite in parallel corrupts the shared fixture folder."),
    ("failure", "Upgrading the linter broke the licence header check, and was reverted."),
]


def measure(repository):
    with sandbox() as box:
        shutil.copytree(repository, box.project, symlinks=True, dirs_exist_ok=True)
        own = {box.json("remember", text, "-k", kind)["id"] for kind, text in OWN}
        box.run("import", ".")
        texts = {
            "SessionStart": told(box.hook("SessionStart", source="startup"))[1],
            "briefing": box.run("briefing").stdout,
        }
    for door, text in texts.items():
        shown = set(ids_in(text))
        yield (
            door,
            Counter(
                own=len(shown & own),
                imported=len(shown - own),
                textless=len(re.findall(r"recall it by id\)$", text, re.MULTILINE)),
                tokens=tokens(text),
            ),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rule_files", type=Path)
    totals = {"SessionStart": Counter(), "briefing": Counter()}
    with unpacked(parser.parse_args().rule_files) as repositories:
        for repository in repositories:
            for door, counts in measure(repository):
                totals[door].update(counts)
    print(machine())
    count = len(repositories)
    print_table(
        ["Door", f"Own, of {count * len(OWN)}", "From rule files", "Without text", "Mean tokens"],
        [(door, n["own"], n["imported"], n["textless"], n["tokens"] // count) for door, n in totals.items()],
    )
