"""How much of real rule files, decision records and other products' exports arrives through `import`.

List items in a block that another tool generates count as not found, though they are skipped on purpose. So do
templates and indexes among the decision records.
"""

import argparse
import re
import shutil
from pathlib import Path

from support.harness import machine, print_table, sandbox, unpacked


def words(text):
    return " ".join(re.findall(r"\w+", text.lower()))


def list_items(path):
    """The first line of each, found without the parser that the product uses."""
    text = re.sub(r"(?s)\A---\n.*?\n---", "", path.read_text("utf-8"))
    text = re.sub(r"(?ms)^[ \t]*```.*?^[ \t]*```|<!--.*?-->", "", text)
    return [item for item in map(words, re.findall(r"(?m)^[ \t]*(?:[-*+]|\d+[.)]) (.+)", text)) if item]


def rule_files(source):
    found = items = count = queued = again = 0
    with unpacked(source) as repositories:
        for repository in repositories:
            with sandbox() as box:
                shutil.copytree(repository, box.project, symlinks=True, dirs_exist_ok=True)
                box.run("import", ".")
                memories = box.json("list")
                again += box.json("import", ".")["run"] is not None
                held = "\n".join(words(memory["text"]) for memory in memories)
                wanted = [
                    item
                    for path in repository.rglob("*")
                    if path.is_file() and not path.is_symlink()
                    for item in list_items(path)
                ]
                found, items, count = (
                    found + sum(item in held for item in wanted),
                    items + len(wanted),
                    count + len(memories),
                )
                box.run("upkeep")
                queued += len({m["id"] for item in box.json("review")["items"] for m in item["memories"]})
    yield f"List items found, {len(repositories)} repositories", f"{found} of {items} ({found / items:.1%})"
    yield "Memories; of those, queued by upkeep", f"{count}; {queued} ({queued / count:.1%})"
    yield "Second imports that changed something", again


def records(folder):
    with sandbox() as box:
        report = box.json("import", folder.resolve())
        memories = {memory["id"]: memory for memory in box.json("list", "--all")}
    yield (
        "Decision records imported, of Markdown files",
        f"{report['added']} of {len(list(folder.rglob('*.md')))}",
    )
    for memory in memories.values():
        if memory["status"] == "superseded":
            yield (
                f"Superseded: {memory['source']}",
                memories.get(memory["replaced_by"], {}).get("source", "UNRESOLVED"),
            )


def peers(folder):
    for path in sorted(folder.resolve().iterdir()):
        with sandbox() as box:
            yield path.name, box.json("import", path)["added"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("rule_files", "decision_records", "peer_exports"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    print(machine())
    print_table(
        ["Measure", "Result"],
        [*rule_files(options.rule_files), *records(options.decision_records), *peers(options.peer_exports)],
    )
