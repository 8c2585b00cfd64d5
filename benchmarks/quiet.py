"""Whether what arrives unasked is the right thing, and silence otherwise.

DATA is a folder that holds:
- related/REPOSITORY: transcripts/, and issues.jsonl with a `prompt` and the conversations that are `linked` to it;
- past/decisions: transcripts/, and in-conversations.jsonl and in-commits.jsonl with a `prompt` and its `terms`;
- conversations/PROJECT/*.jsonl.gz: Claude Code's transcripts.

The first, third and further odd entries of each set were tuned on, as were the first four of languages.jsonl, which
is model-written. The others were set aside.

A decisive word counts if the injection holds its first five letters. With `--real`, the last quarter of a project
is replayed after the rest was learned and distilled. A model then reads each conversation, and judges an injected
item useful only if it would have changed or saved some work there. In `languages`, each language is a project of
its own, once with its decisions as conversations and once as memories.
"""

import argparse
import os
import random
import re
import shutil
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from statistics import mean

from replaying import blocks, in_order, replay, rows_in
from support import harness
from support.harness import ids_in, machine, print_table, read_lines, write_lines
from support.past import add_commits, called, hooks_in_process, rows_of, transcript

from memory_server.embedding.transformer import TransformerEmbedder
from memory_server.memory import tokens

PARTS = ("Tuned on", "Set aside")
OTHER_PROMPTS = (
    "Rename the sidebar's heading to Overview.",
    "Bump the copyright year.",
    "Sort the imports in cli.py.",
)
TERSE = "The regression test is red. Find out why and fix it."
#: The settings that `--model` stands for.
MODEL = {}


def sandbox(**settings):
    return harness.sandbox(**settings, **MODEL)


@cache
def chosen_model():
    """Loaded once, since that takes seconds."""
    return TransformerEmbedder(MODEL["model"], lambda: None)


def told(box, *events, session="probe"):
    """All that one conversation is told. It leaves no trace, so that the next one meets the same past."""
    shutil.copytree(box.home, saved := box.folder / "saved")
    with hooks_in_process(box, load_embedder=(lambda _: chosen_model()) if MODEL else None) as send:
        texts = [send(name, session=session, **fields) for name, fields in events]
    shutil.rmtree(box.home)
    saved.rename(box.home)
    return "\n".join(texts).strip()


def prompt(text):
    return "UserPromptSubmit", {"prompt": text}


def related(data):
    yield "Issues", "Count", "Linked one quoted", "Speaks without them", "Quoted that are linked", "Bytes"
    counts = defaultdict(Counter)
    for folder in sorted(data.glob("related/*")):
        with sandbox() as box:
            box.run("learn", "--wait", folder / "transcripts")
            names = {each["id"]: each["conversation"] for each in box.json("list", "--past", "-n", "1000")}
            shutil.copytree(box.home, whole := box.folder / "whole")
            for n, issue in enumerate(read_lines(folder / "issues.jsonl")):
                text = told(box, prompt(issue["prompt"]))
                quoted = [names[key] in issue["linked"] for key in ids_in(text) if key in names]
                box.run("purge", *(key for key in names if names[key] in issue["linked"]), "--yes")
                speaks = bool(told(box, prompt(issue["prompt"])))
                shutil.rmtree(box.home)
                shutil.copytree(whole, box.home)
                counts[PARTS[n % 2]].update(
                    issues=1, hit=any(quoted), speaks=speaks, linked=sum(quoted), quoted=len(quoted)
                )
                counts[PARTS[n % 2]].update(spoke=bool(text), size=len(text.encode()))
    for part, c in counts.items():
        yield (
            part,
            c["issues"],
            c["hit"],
            c["speaks"],
            f"{c['linked']} of {c['quoted']}",
            c["size"] // c["spoke"],
        )


def decisive(tasks, texts):
    """For each part, the mean share of the tasks' terms that the texts hold. Ids and dates do not count."""
    shares = []
    for task, text in zip(tasks, texts, strict=True):
        quoted = re.sub(r"(?m)^(?:\[\w{10}\]|memory-server:).*", "", text)
        held = {word[:5] for word in re.findall(r"[a-z0-9]+", quoted.lower())}
        shares.append(len(held.intersection(task["terms"])) / len(task["terms"]))
    return mean(shares[::2]), mean(shares[1::2])


def by_file(box, path):
    given = {"file_path": str(box.write(path, "pass\n"))}
    edit = given | {"old_string": "pass", "new_string": "return"}
    read = "PostToolUse", {"tool_name": "Read", "tool_input": given}
    return told(box, prompt(TERSE), read, ("PreToolUse", {"tool_name": "Edit", "tool_input": edit}))


def with_edits(box, folder, tasks):
    """A copy of the transcripts in which each deciding conversation edits its task's file before its last row."""
    shutil.copytree(folder, copy := box.folder / "transcripts")
    paths = {key: f"src/module{n}.py" for n, task in enumerate(tasks) for key in task["conversations"]}
    for file in copy.glob("*.jsonl*"):
        rows = rows_in(file) if file.suffix == ".gz" else read_lines(file)
        if path := paths.get(session := rows[0]["sessionId"]):
            start = datetime.fromisoformat(rows[-2]["timestamp"])
            edit = called("Edit", file_path=str(box.project / path), old_string="a", new_string="b")
            last = max(n for n, row in enumerate(rows) if row["type"] == "assistant")
            file.unlink()
            write_lines(
                copy / f"{session}.jsonl",
                [*rows[:last], *rows_of(box, session, *edit, start=start), *rows[last:]],
            )
    return copy


def commit_messages(data):
    """Real ones: those that agents wrote in the conversations."""
    commands = (
        call["input"].get("command", "")
        for path in sorted(data.glob("conversations/*/*.gz"))
        for row in rows_in(path)
        for call in blocks(row, "tool_use")
    )
    found = (
        re.search(r"(?s)git commit.*?<<'?EOF'?\n(.*?)(?:\nEOF|\[cut\]|\Z)", command) for command in commands
    )
    return list(dict.fromkeys(each[1] for each in found if each))


def decisions(data):
    yield "Decisive words", *PARTS
    folder = data / "past" / "decisions"
    with sandbox() as box:
        tasks = read_lines(folder / "in-conversations.jsonl")
        box.run(
            "learn",
            "--wait",
            with_edits(box, folder / "transcripts", tasks),
            data / "conversations" / "cipher-box",
        )
        yield "First prompt", *decisive(tasks, [told(box, prompt(task["prompt"])) for task in tasks])
        others = list(map(prompt, OTHER_PROMPTS))
        yield (
            "Fourth prompt",
            *decisive(tasks, [told(box, *others, prompt(task["prompt"])) for task in tasks]),
        )
        yield (
            "Terse, then the file",
            *decisive(tasks, [by_file(box, f"src/module{n}.py") for n in range(len(tasks))]),
        )
    with sandbox() as box:
        tasks = read_lines(folder / "in-commits.jsonl")
        commits = [(message, f"src/other{n % 40}.ts") for n, message in enumerate(commit_messages(data))]
        commits += [(task["commit"], task["path"]) for task in tasks]
        random.Random(1).shuffle(commits)
        add_commits(box, [*commits, *((task["later_commit"], task["path"]) for task in tasks)])
        box.run("learn", "--wait")
        yield "Commits, first prompt", *decisive(tasks, [told(box, prompt(task["prompt"])) for task in tasks])
        yield "Commits, terse", *decisive(tasks, [by_file(box, task["path"]) for task in tasks])


def languages(data):
    yield "Language", "Held as", "Right one, of 6", "Another", "Unrelated answered, of 10"
    for each in read_lines(Path(__file__).with_name("languages.jsonl")):
        for form in ("conversations", "memories"):
            with sandbox(past="true") as box:
                for n, talk in enumerate(each["conversations"] if form == "conversations" else ()):
                    transcript(
                        box,
                        f"s{n}",
                        talk["prompt"],
                        talk["reply"],
                        start=datetime.now(UTC) - timedelta(9 - n),
                    )
                box.run("learn", "--wait")
                box.load([{"text": talk["memory"]} for talk in each["conversations"] if form == "memories"])
                key = "reply" if form == "conversations" else "memory"
                answers = [
                    (talk[key][:25], told(box, prompt(talk["related"]))) for talk in each["conversations"]
                ]
                right = sum(start in text for start, text in answers)
                noise = sum(bool(told(box, prompt(text))) for text in each["unrelated"])
                yield each["language"], form, right, sum(bool(text) for _, text in answers) - right, noise


def real(folder, replies, keep):
    """The last quarter of a project, after its older three were learned. `replies` is the folder of a run of distill.py."""
    yield "Project", "Conversations", "Tokens each", "At the start", "For prompts", "For tools"
    paths, spent, log = in_order(folder), Counter(), []
    older, later = paths[: len(paths) * 3 // 4], paths[len(paths) * 3 // 4 :]
    with sandbox(past="true") as box:
        box.run("learn", "--wait", *older)
        box.load(each for each in read_lines(replies / "memories.jsonl") if each["quote"])
        for session, _, name, fields, text in replay(box, later):
            spent[name if name in ("SessionStart", "UserPromptSubmit") else "tools"] += tokens(text)
            if text or name in ("UserPromptSubmit", "Stop"):
                log.append(
                    {"conversation": session, "event": name, "fields": str(fields)[:700], "told": text}
                )
    parts = [spent[name] // len(later) for name in ("SessionStart", "UserPromptSubmit", "tools")]
    write_lines(keep, log)
    yield folder.name, len(later), spent.total() // len(later), *parts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("parts", nargs="*", help="related, decisions or languages")
    parser.add_argument(
        "--real", nargs=3, metavar=("PROJECT", "REPLIES", "LOG"), help="see the function `real`"
    )
    parser.add_argument("--model", help="a model for sentence-transformers, in place of the default")
    options = parser.parse_args()
    if options.model:
        MODEL.update(backend="sentence-transformers", model=options.model)
        os.environ["HF_HOME"] = harness.MODEL_CACHE
        chosen_model()
    print(machine())
    data = options.data.resolve()
    if options.real:
        project, replies, log = options.real
        tables = [real(data / "conversations" / project, Path(replies).resolve(), Path(log))]
    else:
        tables = (globals()[part](data) for part in options.parts)
    for headers, *rows in tables:
        print_table(headers, rows)
