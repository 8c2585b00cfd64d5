"""How well the past answers and arrives, and what it costs.

DATA is a folder that holds:
- past/decisions: transcripts/, and in-conversations.jsonl and in-commits.jsonl with a `prompt` and its `terms`;
- past/locomo-N: transcripts/, and queries.jsonl with a `query` and its `evidence`;
- conversations/PROJECT/*.jsonl.gz: Claude Code's transcripts.
"""

import argparse
import gzip
import json
import random
import re
from datetime import datetime
from pathlib import Path
from statistics import mean

from support.harness import ids_in, machine, print_table, read_lines, sandbox, write_lines
from support.past import add_commits, hooks_in_process

from memory_server.memory import tokens
from memory_server.operations import episodes, learning
from memory_server.operations.caller import Caller


def rows_in(path):
    with gzip.open(path, "rt", encoding="utf-8") as stream:
        return list(map(json.loads, stream))


def blocks(row, kind):
    content = row.get("message", {}).get("content")
    listed = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    return [block for block in listed if block.get("type") == kind]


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


def decisive_words(box, tasks):
    shares = []
    with hooks_in_process(box) as send:
        for n, task in enumerate(tasks):
            injected = send("UserPromptSubmit", session=f"task-{n}", prompt=task["prompt"])
            # Dates and ids hold digits that are no part of the decision.
            quoted = re.sub(r"(?m)^(?:\[\w{10}\]|memory-server:).*", "", injected)
            held = {word[:5] for word in re.findall(r"[a-z0-9]+", quoted.lower())}
            shares.append(len(held.intersection(task["terms"])) / len(task["terms"]))
    return mean(shares), mean(shares[::2]), mean(shares[1::2]), " ".join(f"{share:.1f}" for share in shares)


def decisions(data):
    folder = data / "past" / "decisions"
    yield "Decisive words from", "All", "Odd tasks", "Even tasks", "Each"
    with sandbox() as box:
        box.run("learn", folder / "transcripts")
        yield "Conversations", *decisive_words(box, read_lines(folder / "in-conversations.jsonl"))
    with sandbox() as box:
        tasks = read_lines(folder / "in-commits.jsonl")
        commits = [(message, f"src/other{n % 40}.ts") for n, message in enumerate(commit_messages(data))]
        commits += [(task["commit"], task["path"]) for task in tasks]
        random.Random(1).shuffle(commits)
        add_commits(box, [*commits, *((task["later_commit"], task["path"]) for task in tasks)])
        box.run("learn")
        yield f"Commits, among {len(commits)}", *decisive_words(box, tasks)


def evidence_found(ask, queries):
    shares = []
    for each in queries:
        reply = " ".join(ask(each["query"]).replace("\n  > ", " ").split())
        shares.append(mean(" ".join(text.split()) in reply for text in each["evidence"]))
    return shares


def locomo(data):
    yield "LoCoMo", "Questions", "Evidence in the reply"
    everything = []
    for folder in sorted(data.glob("past/locomo-*")):
        with sandbox() as box:
            box.run("learn", folder / "transcripts")
            with box.agent() as agent:
                queries = read_lines(folder / "queries.jsonl")
                shares = evidence_found(lambda query: agent("recall", query=query, limit=20), queries)
        everything += shares
        yield folder.name, len(shares), mean(shares)
    yield "All", len(everything), mean(everything)


def events_of(rows):
    """The prompts and closing messages that hooks would have been given."""
    closing = None
    for row in rows:
        text = "\n".join(block["text"] for block in blocks(row, "text"))
        if row["type"] == "assistant":
            closing = (row, "Stop", {"last_assistant_message": text}) if text else None
        elif row["type"] == "user" and text and not (row.get("isMeta") or row.get("isCompactSummary")):
            yield from filter(None, [closing, (row, "UserPromptSubmit", {"prompt": text})])
            closing = None
    yield from filter(None, [closing])


def replay_project(folder):
    """For each conversation, its tokens; and each quotation for a prompt, with whether it shares a file."""
    conversations = sorted(
        ((rows_in(p), p) for p in folder.glob("*.gz")), key=lambda each: each[0][0]["timestamp"]
    )
    spent, quotations, now = [], [], [None]
    with sandbox(past="true") as box, hooks_in_process(box, clock=lambda: now[0]) as send:
        for rows, path in conversations:
            session, told = rows[0]["sessionId"], []
            (box.project / ".git" / "HEAD").write_text(f"ref: refs/heads/{rows[0]['gitBranch'] or 'main'}\n")
            box.git("update-ref", "HEAD", "main")
            for row, name, fields in [(rows[0], "SessionStart", {"source": "startup"}), *events_of(rows)]:
                now[0] = datetime.fromisoformat(row["timestamp"])
                told.append((fields.get("prompt"), send(name, session=session, **fields)))
            caller = Caller(send.app, send.app.checkout(box.project), "cli")
            learning.learn(caller, [path])
            own = episodes.episode_named(caller, session)
            edited = set(episodes.show(caller, own.id).files if own else ())
            spent.append(sum(tokens(text) for _, text in told))
            for prompt, text in told:
                # An injection may also hold a memory that was learned from a repeated error.
                keys = [key for key in ids_in(text) if not episodes.names_a_memory(caller, key)]
                quoted = [episodes.show(caller, key) for key in keys]
                if prompt and quoted:
                    shares = [bool(edited.intersection(each.files)) for each in quoted]
                    quotations.append(
                        {"prompt": prompt, "text": text, "shares": shares, "edits": bool(edited)}
                    )
    return spent, quotations


def replay(data, keep=None):
    yield "Project", "Conversations", "Tokens each", "Injections", "With a shared file", "Episodes with one"
    results = {folder.name: replay_project(folder) for folder in sorted((data / "conversations").iterdir())}
    results["All"] = [[item for result in results.values() for item in result[n]] for n in (0, 1)]
    for name, (spent, quotations) in results.items():
        each = [shares for quotation in quotations for shares in quotation["shares"]]
        yield (
            name,
            len(spent),
            round(mean(spent)),
            len(quotations),
            mean(any(q["shares"]) * 1.0 for q in quotations),
            mean(map(float, each)),
        )
    if keep:
        write_lines(keep, results["All"][1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("parts", nargs="+", choices=["decisions", "locomo", "replay"])
    parser.add_argument("--keep", type=Path, help="a file for the replay's injections, to be read")
    options = parser.parse_args()
    print(machine())
    parts = {"decisions": decisions, "locomo": locomo, "replay": lambda data: replay(data, options.keep)}
    for part in options.parts:
        headers, *rows = parts[part](options.data.resolve())
        print_table(headers, rows)
